package s3_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// These tests pin what the store relies on, or works around, in the SDK.

type sentRequest struct {
	header http.Header
	body   string
}

func recordingClient(endpoint string, sent *sentRequest) *s3.Client {
	config := s3server.New().Config()
	config.BaseEndpoint = &endpoint
	config.HTTPClient = clientFunc(func(r *http.Request) (*http.Response, error) {
		var body []byte
		if r.Body != nil {
			body, _ = io.ReadAll(r.Body)
		}
		*sent = sentRequest{header: r.Header, body: string(body)}
		return cannedReply(http.StatusOK, "<Result/>"), nil
	})
	return s3.NewFromConfig(config)
}

func TestSDKSendsATrailerOnlyOverTLSAndOnlyWithoutAGivenChecksum(t *testing.T) {
	for _, c := range []struct {
		endpoint string
		checksum *string
		trailer  bool
	}{
		{endpoint: "https://127.0.0.1:0", trailer: true},
		{endpoint: "http://127.0.0.1:0"},
		{endpoint: "https://127.0.0.1:0", checksum: aws.String("AAAAAAAAAAA=")},
	} {
		var sent sentRequest
		_, err := recordingClient(c.endpoint, &sent).PutObject(t.Context(), &s3.PutObjectInput{
			Bucket: aws.String(bucketName), Key: aws.String("k"), Body: bytes.NewReader([]byte("v")), ChecksumCRC64NVME: c.checksum,
		})
		storetest.Must(t, err)
		storetest.AssertEqual(t, "trailer", sent.header.Get("X-Amz-Trailer") != "", c.trailer)
		storetest.AssertEqual(t, "default type", sent.header.Get("Content-Type"), "application/octet-stream")
	}
}

func TestSDKAsksForStoredBytes(t *testing.T) {
	var sent sentRequest
	_, err := recordingClient("http://127.0.0.1:0", &sent).GetObject(t.Context(),
		&s3.GetObjectInput{Bucket: aws.String(bucketName), Key: aws.String("k")})
	storetest.Must(t, err)
	storetest.AssertEqual(t, "Accept-Encoding", sent.header.Get("Accept-Encoding"), "identity")
}

func TestSDKSendsCharactersThatXMLForbidsUnescaped(t *testing.T) {
	var sent sentRequest
	_, err := recordingClient("http://127.0.0.1:0", &sent).DeleteObjects(t.Context(), &s3.DeleteObjectsInput{
		Bucket: aws.String(bucketName), Delete: &types.Delete{Objects: []types.ObjectIdentifier{{Key: aws.String("x\x10y")}}},
	})
	storetest.Must(t, err)
	if !strings.Contains(sent.body, "<Key>x\x10y</Key>") {
		t.Errorf("the batch is %q", sent.body)
	}
}
