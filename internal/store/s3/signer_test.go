package s3

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"testing"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/http1"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func TestSignatureEqualsTheSDKs(t *testing.T) {
	const host = "things.s3.eu-west-1.amazonaws.com"
	now := time.Date(2026, 3, 1, 23, 59, 59, 0, time.UTC)
	for _, c := range []struct{ method, key, query, body, token, metadata string }{
		{method: http.MethodGet, key: "a"},
		{method: http.MethodHead, key: "a b+c%2B?#/../東京//~", query: "versionId=a%2Bb", token: "session/token="},
		{method: http.MethodGet, key: "k", query: "annotation=&max-annotation-results=1&versionId=null"},
		{method: http.MethodPut, key: "k", body: "content", metadata: " a   b\tc, d "},
	} {
		provider := credentials.NewStaticCredentialsProvider("id", "secret", c.token)
		path := "/" + httpbinding.EscapePath(c.key, false)
		request := http1.Request{Method: c.method, Body: []byte(c.body), Fields: []http1.Field{{Name: "x-amz-meta-a", Value: c.metadata}, {Name: "host", Value: host}}}
		signer := signer{region: "eu-west-1", credentials: provider}
		storetest.Must(t, signer.signRequest(t.Context(), &request, path, c.query, now))

		expected, err := http.NewRequest(c.method, "https://"+host+path+"?"+c.query, nil)
		storetest.Must(t, err)
		payloadHash := fmt.Sprintf("%x", sha256.Sum256(request.Body))
		expected.Header.Set("X-Amz-Meta-A", c.metadata)
		expected.Header.Set("X-Amz-Content-Sha256", payloadHash)
		sdkSigner := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
		storetest.Must(t, sdkSigner.SignHTTP(t.Context(), provider.Value, expected, payloadHash, "s3", "eu-west-1", now))
		storetest.AssertEqual(t, c.key, http1.Response{Fields: request.Fields}.Field("authorization"), expected.Header.Get("Authorization"))
	}
}
