package provision

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

// The SDK's quota allows 100 retries of throttled requests at once.
func TestThrottlingOfALargeRefreshIsRetriedBeyondTheSDKQuota(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, body := http.StatusNotFound, "<ErrorResponse><Error><Code>NoSuchEntity</Code></Error></ErrorResponse>"
		switch {
		case r.FormValue("Action") == "GetCallerIdentity":
			status, body = http.StatusOK, "<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>arn:aws:iam::111122223333:root</Arn>"+
				"</GetCallerIdentityResult></GetCallerIdentityResponse>"
		case strings.Contains(r.Header.Get("Amz-Sdk-Request"), "attempt=1;"):
			status, body = http.StatusBadRequest, strings.Replace(body, "NoSuchEntity", "Throttling", 1)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // A failed write fails the client's request.
	}))
	defer server.Close()
	client, err := Connect(t.Context(), aws.Config{
		Region: "us-east-1", BaseEndpoint: &server.URL, Credentials: credentials.NewStaticCredentialsProvider("testing", "testing123", ""),
	})
	if err != nil {
		t.Fatal(err)
	}
	stack := make(Stack, 300)
	for i := range stack {
		stack[i] = Role{Name: "role"}
	}
	if _, gone, err := stack.DetectDrift(t.Context(), client); err != nil || !gone {
		t.Errorf("DetectDrift() = %t, %v, expected that no role exists", gone, err)
	}
}
