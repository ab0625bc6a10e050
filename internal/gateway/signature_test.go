package gateway

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func (f *fixture) presignRequest(r testRequest, signedAt time.Time, lifetimeSeconds string) *http.Request {
	r.query = url.Values{"X-Amz-Expires": {lifetimeSeconds}}
	httpRequest := r.toHTTP(f.url)
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	signedURL, _, err := signer.PresignHTTP(f.t.Context(), clientCredentials, httpRequest, unsignedPayload, "s3", "eu-west-1", signedAt)
	f.assertNoError(err)
	httpRequest.URL, err = url.Parse(signedURL)
	f.assertNoError(err)
	return httpRequest
}

func TestInvalidSignaturesGetNothing(t *testing.T) {
	f := newFixture(t)
	f.putObject("a", []byte("confidential"))
	f.putObject("b", []byte("confidential"))
	f.startGateway(allowDelete)
	now := time.Now()
	get := testRequest{key: "a"}
	sign := func(keys aws.Credentials, at time.Time) *http.Request {
		return signRequest(get.toHTTP(f.url), keys, at)
	}
	edit := func(httpRequest *http.Request, change func(*http.Request)) *http.Request {
		change(httpRequest)
		return httpRequest
	}
	changeKey := func(r *http.Request) { r.URL.Path = "/media/b" }
	changeMethod := func(r *http.Request) { r.Method = http.MethodDelete }
	addParameter := func(r *http.Request) { r.URL.RawQuery += "&response-content-type=text%2Fhtml" }
	for _, valid := range []*http.Request{sign(clientCredentials, now), f.presignRequest(get, now.Add(-time.Hour), "7200")} {
		if response := sendHTTP(valid); string(response.body) != "confidential" {
			t.Fatalf("valid request %s: got %d %s", valid.URL, response.status, response.body)
		}
	}

	f.sandbox.S3.ResetCounts()
	const mismatch = "SignatureDoesNotMatch"
	for name, test := range map[string]struct {
		request      *http.Request
		expectedCode string
	}{
		"absent":             {get.toHTTP(f.url), "AccessDenied"},
		"absent in listing":  {testRequest{}.toHTTP(f.url), "AccessDenied"},
		"wrong secret":       {sign(aws.Credentials{AccessKeyID: clientAccessKeyID, SecretAccessKey: "wrong"}, now), mismatch},
		"unknown access key": {sign(aws.Credentials{AccessKeyID: "other"}, now), "InvalidAccessKeyId"},
		"old":                {sign(clientCredentials, now.Add(-16*time.Minute)), "RequestTimeTooSkewed"},
		"future":             {sign(clientCredentials, now.Add(16*time.Minute)), "RequestTimeTooSkewed"},
		"other key":          {edit(sign(clientCredentials, now), changeKey), mismatch},
		"other method":       {edit(sign(clientCredentials, now), changeMethod), mismatch},
		"other host":         {edit(sign(clientCredentials, now), func(r *http.Request) { r.Host = "localhost" }), mismatch},
		"added parameter":    {edit(sign(clientCredentials, now), addParameter), mismatch},
		"unsigned header":    {edit(sign(clientCredentials, now), func(r *http.Request) { r.Header.Set("X-Amz-Checksum-Mode", "ENABLED") }), "AccessDenied"},
		"malformed":          {edit(get.toHTTP(f.url), func(r *http.Request) { r.Header.Set("Authorization", signatureAlgorithm+" x") }), "AuthorizationHeaderMalformed"},
		"version 2":          {edit(get.toHTTP(f.url), func(r *http.Request) { r.Header.Set("Authorization", "AWS application:eA==") }), "InvalidRequest"},

		"presigned, expired":         {f.presignRequest(get, now.Add(-time.Minute), "59"), "AccessDenied"},
		"presigned, future":          {f.presignRequest(get, now.Add(time.Hour), "60"), "RequestTimeTooSkewed"},
		"presigned, over 7 days":     {f.presignRequest(get, now, "604801"), "AuthorizationQueryParametersError"},
		"presigned, other key":       {edit(f.presignRequest(get, now, "60"), changeKey), mismatch},
		"presigned, other method":    {edit(f.presignRequest(get, now, "60"), changeMethod), mismatch},
		"presigned, added parameter": {edit(f.presignRequest(get, now, "60"), addParameter), mismatch},
		"presigned, extended": {edit(f.presignRequest(get, now.Add(-time.Hour), "60"), func(r *http.Request) {
			r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "Expires=60", "Expires=6000", 1)
		}), mismatch},
	} {
		if response := sendHTTP(test.request); response.status/100 != 4 || response.getErrorCode() != test.expectedCode {
			t.Errorf("%s: got %d %s, expected %s", name, response.status, response.body, test.expectedCode)
		}
	}
	if counts := f.sandbox.S3.Counts().Ops; counts[s3server.DeleteObject].Requests > 0 || counts[s3server.GetObject].BytesOut > 0 {
		t.Errorf("rejected requests reached S3: %+v", counts)
	}
}

func TestBodyMustHaveItsSignedHash(t *testing.T) {
	f := newFixture(t)
	f.putObject("a", nil)
	f.startGateway(allowDelete)
	f.assertResponse(testRequest{
		method: "POST", query: url.Values{"delete": {""}}, body: "<Delete><Object><Key>a</Key></Object></Delete>",
		header: http.Header{payloadHashHeader: {strings.Repeat("0", 64)}},
	}, http.StatusBadRequest, "XAmzContentSHA256Mismatch")
	f.assertContent("a", "")
}

func TestKeysOutsideTheSourcesGetNothing(t *testing.T) {
	f := newFixture(t)
	f.putArchived("private/archived", "public/a/1", "public/b/1", "public/bb", "public/c/1")
	f.putObject("private/live", nil)
	f.putObject("public/a/2", nil)
	f.startGateway(allowDelete, withSources("public/b/", "public/a/", "public/a/1", "empty/"))

	for _, key := range []string{"private/archived", "private/live", "private/missing", "public/bb", "public/a"} {
		f.assertResponse(testRequest{key: key}, http.StatusForbidden, "AccessDenied")
		f.assertResponse(testRequest{key: key, query: url.Values{"tagging": {""}}}, http.StatusForbidden, "AccessDenied")
		f.assertResponse(testRequest{key: key, method: "DELETE"}, http.StatusForbidden, "AccessDenied")
	}
	f.assertResponse(testRequest{key: "public/a/../../private/live"}, http.StatusNotFound, "NoSuchKey")
	f.assertResponse(testRequest{query: url.Values{"prefix": {"private/"}}}, http.StatusForbidden, "AccessDenied")
	f.assertListing(s3.ListObjectsV2Input{}, "public/a/1 public/a/2 public/b/1")
	f.assertListing(s3.ListObjectsV2Input{MaxKeys: aws.Int32(1)}, "public/a/1 public/a/2 public/b/1")
	f.assertListing(s3.ListObjectsV2Input{Delimiter: aws.String("/"), MaxKeys: aws.Int32(1)}, "public/")
	f.assertListing(s3.ListObjectsV2Input{Delimiter: aws.String("/"), Prefix: aws.String("public/"), MaxKeys: aws.Int32(1)}, "public/a/ public/b/")

	client := f.newClient()
	if _, err := client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: aws.String("archive"), Key: aws.String("media/archive.json")}); err == nil ||
		!strings.Contains(err.Error(), "NoSuchBucket") {
		t.Errorf("GetObject in the archive's bucket = %v, expected NoSuchBucket", err)
	}
	buckets, err := client.ListBuckets(t.Context(), nil)
	f.assertNoError(err)
	if len(buckets.Buckets) != 1 || *buckets.Buckets[0].Name != sourceBucket {
		t.Errorf("ListBuckets = %+v, expected only %s", buckets.Buckets, sourceBucket)
	}
	if _, found := f.source.Get("private/live"); !found {
		t.Error("a key outside the sources was deleted")
	}
}
