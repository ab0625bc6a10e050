package catalog

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"golang.org/x/sync/errgroup"
)

func TestThrottlingOfManyTableReadsIsRetriedBeyondTheSDKQuota(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, body := http.StatusOK, "{}"
		if strings.Contains(r.Header.Get("Amz-Sdk-Request"), "attempt=1;") {
			status, body = http.StatusBadRequest, `{"__type":"ThrottlingException"}`
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // A failed write fails the client's request.
	}))
	defer server.Close()
	table := newDynamoTableOpener(aws.Config{
		Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("testing", "testing123", ""),
	})("bundles", "")
	var reads errgroup.Group
	for range 300 {
		reads.Go(func() error {
			_, err := table.Header(t.Context(), "partition")
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		t.Error(err)
	}
}
