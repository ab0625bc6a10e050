package gateway

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func (f *fixture) corruptBundles() {
	for _, key := range f.archive.Keys("media/bundles/") {
		f.archive.Update(key, func(o *s3server.Object) {
			o.Body = bytes.Clone(o.Body)
			o.Body[len(o.Body)/2] ^= 1
			// S3's checksum covers what it stores.
			o.Checksum = "CRC64NVME:AAAAAAAAAAA="
		})
	}
}

func TestCorruptBundleNeverGivesACompleteResponse(t *testing.T) {
	for _, format := range []string{"tar.zst", "tar"} {
		for _, size := range []int{100_000, 600_000, 3_000_000} {
			t.Run(fmt.Sprint(format, " ", size), func(t *testing.T) {
				f := newFixture(t)
				content := newRandomBytes(1, size)
				f.putObject("key", content)
				f.archivePrefix("", "--format", format)
				f.startGateway()
				f.assertContent("key", string(content))

				f.corruptBundles()
				f.startGateway()
				function, err := NewFunctionHandler(t.Context(), f.newOptions())
				f.assertNoError(err)
				for _, header := range []http.Header{nil, {"Range": {fmt.Sprintf("bytes=10-%d", size-10)}}} {
					r := testRequest{key: "key", header: header}
					if response := f.sendRequest(r); response.err == nil && response.status != http.StatusInternalServerError {
						t.Errorf("%v: complete response with status %d", header, response.status)
					}
					recorder := httptest.NewRecorder()
					function.ServeHTTP(recorder, r.toHTTP(f.url))
					if recorder.Code != http.StatusInternalServerError {
						t.Errorf("%v: the function responded with status %d", header, recorder.Code)
					}
				}
			})
		}
	}
}

func TestMissingBundleIsAServerError(t *testing.T) {
	f := newFixture(t)
	f.putArchived("key")
	f.archive.Delete(f.archive.Keys("media/bundles/")[0])
	f.startGateway()
	f.assertResponse(testRequest{key: "key"}, http.StatusInternalServerError, "InternalError")
}

func TestVersionsAreReadByID(t *testing.T) {
	f := newFixture(t)
	f.source.Configure(func(config *s3server.BucketConfig) { config.Versioning = s3server.Enabled })
	archived := f.putObject("key", []byte("archived"))
	f.archivePrefix("")
	f.source.DeleteVersion("key", archived.Version)
	f.startGateway()
	if response := f.sendRequest(testRequest{key: "key"}); response.header.Get("X-Amz-Version-Id") != archived.Version {
		t.Errorf("headers = %v, expected version %s", response.header, archived.Version)
	}
	live := f.putObject("key", []byte("live"))
	f.assertContent("key", "live")
	for _, version := range []s3server.Object{archived, live} {
		if response := f.sendRequest(testRequest{key: "key", query: url.Values{"versionId": {version.Version}}}); !bytes.Equal(response.body, version.Body) {
			t.Errorf("version %s = %q, expected %q", version.Version, response.body, version.Body)
		}
	}
	f.assertResponse(testRequest{key: "key", query: url.Values{"versionId": {"other"}}}, http.StatusNotFound, "NoSuchVersion")
}

func TestSDKReadsWithChecksumsPartsAndPresignedURLs(t *testing.T) {
	f := newFixture(t)
	const key = "a b+c/é&.txt"
	f.putArchived(key)
	f.startGateway()
	client := f.newClient()
	input := s3.GetObjectInput{Bucket: aws.String(sourceBucket), Key: aws.String(key), ChecksumMode: types.ChecksumModeEnabled}
	for _, partNumber := range []*int32{nil, aws.Int32(1)} {
		input.PartNumber = partNumber
		output, err := client.GetObject(t.Context(), &input)
		f.assertNoError(err)
		content, err := io.ReadAll(output.Body)
		f.assertNoError(err)
		if string(content) != key || partNumber == nil && output.ChecksumSHA256 == nil {
			t.Errorf("content = %q, checksum = %v", content, output.ChecksumSHA256)
		}
	}

	const disposition = `attachment; filename="a b.txt"`
	presigned, err := s3.NewPresignClient(client).PresignGetObject(t.Context(),
		&s3.GetObjectInput{Bucket: input.Bucket, Key: input.Key, ResponseContentDisposition: aws.String(disposition)})
	f.assertNoError(err)
	httpRequest, err := http.NewRequestWithContext(t.Context(), presigned.Method, presigned.URL, nil)
	f.assertNoError(err)
	if response := sendHTTP(httpRequest); string(response.body) != key || response.header.Get("Content-Disposition") != disposition {
		t.Errorf("presigned GET = %q with %v", response.body, response.header)
	}
	_, err = client.HeadBucket(t.Context(), &s3.HeadBucketInput{Bucket: input.Bucket})
	f.assertNoError(err)
	_, err = client.GetBucketLocation(t.Context(), &s3.GetBucketLocationInput{Bucket: input.Bucket})
	f.assertNoError(err)
}

func TestVirtualHostedRequestNamesItsBucketInTheHost(t *testing.T) {
	f := newFixture(t)
	f.putObject("_health", []byte("an object"))
	f.startGateway(func(options *Options) { options.Domain = "localhost" })
	httpRequest := testRequest{}.toHTTP(f.url)
	httpRequest.Host = "media.localhost:9000"
	httpRequest.URL.Path = "/_health"
	if response := sendHTTP(signRequest(httpRequest, clientCredentials, time.Now())); string(response.body) != "an object" {
		t.Errorf("got %d %q", response.status, response.body)
	}
}

func TestOtherOperationsAndInvalidParametersAreRejected(t *testing.T) {
	f := newFixture(t)
	f.putObject("key", []byte("original"))
	f.startGateway()
	for _, r := range []testRequest{
		{method: "PUT", key: "key", body: "new"}, {method: "PUT"}, {method: "DELETE"}, {method: "DELETE", key: "key"},
		{method: "POST", key: "key", query: url.Values{"uploads": {""}}}, {method: "POST", key: "key", query: url.Values{"restore": {""}}},
		{method: "POST", query: url.Values{"delete": {""}}},
	} {
		f.assertResponse(r, http.StatusForbidden, "AccessDenied")
	}
	f.assertResponse(testRequest{key: "key", query: url.Values{"acl": {""}}}, http.StatusNotImplemented, "NotImplemented")
	f.assertResponse(testRequest{key: "key", query: url.Values{"response-content-type": {"a\r\nSet-Cookie: b"}}}, http.StatusBadRequest, "InvalidArgument")
	f.assertResponse(testRequest{key: strings.Repeat("k", 1025)}, http.StatusBadRequest, "KeyTooLongError")
	f.assertResponse(testRequest{query: url.Values{"max-keys": {"-1"}}}, http.StatusBadRequest, "InvalidArgument")
	f.assertResponse(testRequest{query: url.Values{"list-type": {"2"}, "continuation-token": {"!"}}}, http.StatusBadRequest, "InvalidArgument")

	f.startGateway(allowDelete)
	f.assertResponse(testRequest{method: "DELETE", key: "key", query: url.Values{"tagging": {""}}}, http.StatusForbidden, "AccessDenied")
	f.assertContent("key", "original")
}

func TestListingOfMoreThanOnePageIsComplete(t *testing.T) {
	f := newFixture(t)
	var keys []string
	for i := range 2100 {
		keys = append(keys, fmt.Sprintf("%04d", i))
	}
	f.putArchived(keys[:1500]...)
	for _, key := range keys[1000:] {
		f.putObject(key, nil)
	}
	f.startGateway()
	f.assertListing(s3.ListObjectsV2Input{}, strings.Join(keys, " "))
}

func TestLimitsMetricsAndAccessLog(t *testing.T) {
	f := newFixture(t)
	f.putObject("key\n", []byte("0123456789"))
	var log bytes.Buffer
	var logMutex sync.Mutex
	f.startGateway(func(options *Options) {
		options.MaxResponseBytes = 5
		options.Log = hclog.New(&hclog.LoggerOptions{Output: &log, Mutex: &logMutex})
	})
	f.assertResponse(testRequest{key: "key\n", header: http.Header{"Range": {"bytes=-5"}}}, http.StatusPartialContent, "")
	f.assertResponse(testRequest{key: "key\n"}, http.StatusBadRequest, "EntityTooLarge")
	sendHTTP(f.presignRequest(testRequest{key: "missing"}, time.Now(), "60"))

	recorder := httptest.NewRecorder()
	f.gateway.ServeMetrics(recorder, nil)
	if expected := `archiver_gateway_requests_total{operation="GetObject",origin="live",status="206"} 1`; !strings.Contains(recorder.Body.String(), expected) {
		t.Errorf("the metrics lack %s:\n%s", expected, recorder.Body)
	}
	logMutex.Lock()
	text := log.String()
	logMutex.Unlock()
	if !strings.Contains(text, "status=206 origin=live bytes=5") || strings.Contains(text, "Signature") || strings.Contains(text, "key\n") {
		t.Errorf("unexpected access log:\n%s", text)
	}

	f.startGateway(func(options *Options) { options.MaxRequestsPerSecond = 1 })
	for range 100 {
		if f.sendRequest(testRequest{key: "key\n"}).getErrorCode() == "SlowDown" {
			return
		}
	}
	t.Error("none of 100 consecutive requests exceeded a limit of 1 a second")
}

func TestShutdownCompletesActiveRequests(t *testing.T) {
	f := newFixture(t)
	f.putObject("key", []byte("content"))
	f.startGateway()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	f.assertNoError(err)
	f.url = "http://" + listener.Addr().String()
	ctx, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	f.sandbox.S3.SetFaults(func(*s3server.Request) s3server.Fault {
		shutDown()
		time.Sleep(50 * time.Millisecond)
		return s3server.Fault{}
	})
	serveErr := make(chan error)
	go func() { serveErr <- Serve(ctx, listener, f.gateway, nil, hclog.NewNullLogger()) }()
	f.assertContent("key", "content")
	f.assertNoError(<-serveErr)
}

func TestFunctionServesUnsignedReadsAndNoListing(t *testing.T) {
	f := newFixture(t)
	f.putArchived("site/index.html")
	options := f.newOptions()
	var err error
	options.Config, err = DecodeConfig(`{"archive":{"address":"s3://archive/media/"},"sources":["s3://media/"]}`)
	f.assertNoError(err)
	function, err := NewFunctionHandler(t.Context(), options)
	f.assertNoError(err)
	for target, expected := range map[string]string{"/media/site/index.html?v=1": "site/index.html", "/media/": "AccessDenied"} {
		recorder := httptest.NewRecorder()
		function.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, target, nil))
		if !strings.Contains(recorder.Body.String(), expected) {
			t.Errorf("GET %s = %q, expected %q", target, recorder.Body, expected)
		}
	}
}

func TestSourceMustBeABucketThatExcludesTheArchive(t *testing.T) {
	for source, expected := range map[address.Address]string{
		"s3://archive/": "overlaps", "s3://archive/med": "overlaps", "s3://archive/media/bundles/": "overlaps", "/data/": "local path",
	} {
		config := Config{Sources: []address.Address{source}}
		config.Archive.Address = archiveURL
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("Validate(%s) = %v, expected %q", source, err, expected)
		}
	}
}
