package gateway

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

const (
	sourceBucket      = "media"
	archiveURL        = "s3://archive/media/"
	clientAccessKeyID = "application"
	clientSecretKey   = "application-secret"
)

var clientCredentials = aws.Credentials{AccessKeyID: clientAccessKeyID, SecretAccessKey: clientSecretKey}

// fixture has a gateway in this process, and runs the real runner for everything that changes the archive.
type fixture struct {
	t               *testing.T
	sandbox         *sandbox.Sandbox
	source, archive *s3server.Bucket
	gateway         *Gateway
	url             string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	sb := sandbox.S3(t)
	return &fixture{t: t, sandbox: sb, source: sb.S3.CreateBucket(sourceBucket), archive: sb.S3.CreateBucket("archive")}
}

func (f *fixture) assertNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) newOptions() Options {
	config := f.sandbox.S3.Config()
	return Options{
		Archive: policy.Archive{Address: archiveURL}, Sources: []address.Address{address.S3(sourceBucket, "")}, AllowList: true,
		Catalog:    catalog.Config{AWS: config, Stores: opener.New(config, opener.Options{})},
		SecretKeys: map[string]string{clientAccessKeyID: clientSecretKey},
	}
}

// startGateway replaces f.gateway and f.url. Earlier gateways keep running.
func (f *fixture) startGateway(edits ...func(*Options)) {
	f.t.Helper()
	options := f.newOptions()
	for _, edit := range edits {
		edit(&options)
	}
	g, err := New(f.t.Context(), options)
	f.assertNoError(err)
	server := httptest.NewServer(g)
	f.t.Cleanup(server.Close)
	f.gateway = g
	f.url = server.URL
}

func allowDelete(options *Options) { options.AllowDelete = true }

func withSources(prefixes ...string) func(*Options) {
	return func(options *Options) {
		options.Sources = nil
		for _, prefix := range prefixes {
			options.Sources = append(options.Sources, address.S3(sourceBucket, prefix))
		}
	}
}

func (f *fixture) runArchiver(arguments ...string) {
	f.t.Helper()
	cmd := exec.CommandContext(f.t.Context(), sandbox.Runner(f.t), arguments...)
	cmd.Env = f.sandbox.Env()
	if output, err := cmd.CombinedOutput(); err != nil {
		f.t.Fatalf("archiver %s: %v\n%s", strings.Join(arguments, " "), err, output)
	}
}

// archivePrefix moves the objects under prefix into bundles in GLACIER_IR, unless flags name another class.
func (f *fixture) archivePrefix(prefix string, flags ...string) {
	f.t.Helper()
	if !slices.Contains(flags, "--storage-class") {
		flags = append(flags, "--storage-class", "GLACIER_IR")
	}
	f.runArchiver(append([]string{"archive", "s3://media/" + prefix, archiveURL, "--delete-source"}, flags...)...)
}

// putObject stores an object that is old enough to archive.
func (f *fixture) putObject(key string, body []byte) s3server.Object {
	return f.source.Put(s3server.Object{Key: key, Body: body, LastModified: time.Now().Add(-48 * time.Hour)})
}

// putArchived archives objects whose content is their key.
func (f *fixture) putArchived(keys ...string) {
	f.t.Helper()
	for _, key := range keys {
		f.putObject(key, []byte(key))
	}
	f.archivePrefix("")
	if remaining := f.source.Keys(""); len(remaining) > 0 {
		f.t.Fatalf("keys %q were not archived", remaining)
	}
}

func newRandomBytes(seed uint64, size int) []byte {
	data := make([]byte, size)
	var key [32]byte
	copy(key[:], fmt.Sprint(seed))
	_, _ = rand.NewChaCha8(key).Read(data) // It never fails.
	return data
}

func (f *fixture) newClient() *s3.Client {
	return s3.New(s3.Options{
		Region: sandbox.Region, BaseEndpoint: &f.url, UsePathStyle: true, Retryer: aws.NopRetryer{},
		Credentials: credentials.StaticCredentialsProvider{Value: clientCredentials},
	})
}

// testRequest is a request to the source bucket. The zero method is GET.
type testRequest struct {
	method, key string
	query       url.Values
	header      http.Header
	body        string
}

type testResponse struct {
	status int
	header http.Header
	body   []byte
	// err is set if the response is incomplete.
	err error
}

func (r testResponse) getErrorCode() string {
	_, rest, _ := bytes.Cut(r.body, []byte("<Code>"))
	code, _, _ := bytes.Cut(rest, []byte("</Code>"))
	return string(code)
}

func (r testRequest) toHTTP(endpoint string) *http.Request {
	target := endpoint + "/" + sourceBucket + "/" + httpbinding.EscapePath(r.key, false) + "?" + r.query.Encode()
	httpRequest := httptest.NewRequest(cmp.Or(r.method, http.MethodGet), target, strings.NewReader(r.body))
	httpRequest.RequestURI = ""
	if r.body == "" {
		httpRequest.Body = nil
	}
	if r.header != nil {
		httpRequest.Header = r.header.Clone()
	}
	return httpRequest
}

// signRequest uses the SDK's signer, which is independent of the gateway's.
func signRequest(httpRequest *http.Request, keys aws.Credentials, at time.Time) *http.Request {
	payloadHash := cmp.Or(httpRequest.Header.Get(payloadHashHeader), unsignedPayload)
	httpRequest.Header.Set(payloadHashHeader, payloadHash)
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	if err := signer.SignHTTP(context.Background(), keys, httpRequest, payloadHash, "s3", sandbox.Region, at); err != nil {
		panic(err)
	}
	return httpRequest
}

var httpClient = &http.Client{Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 16}}

func sendHTTP(httpRequest *http.Request) testResponse {
	response, err := httpClient.Do(httpRequest)
	if err != nil {
		return testResponse{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return testResponse{response.StatusCode, response.Header, body, err}
}

func (f *fixture) sendRequest(r testRequest) testResponse {
	return sendHTTP(signRequest(r.toHTTP(f.url), clientCredentials, time.Now()))
}

func (f *fixture) assertResponse(r testRequest, expectedStatus int, expectedCode string) testResponse {
	f.t.Helper()
	response := f.sendRequest(r)
	if response.err != nil || response.status != expectedStatus || response.getErrorCode() != expectedCode {
		f.t.Errorf("%+v: got %d %.300q (%v), expected %d %s", r, response.status, response.body, response.err, expectedStatus, expectedCode)
	}
	return response
}

func (f *fixture) assertContent(key, expected string) {
	f.t.Helper()
	if response := f.assertResponse(testRequest{key: key}, http.StatusOK, ""); string(response.body) != expected {
		f.t.Errorf("GET %s = %.100q, expected %.100q", key, response.body, expected)
	}
}

// listKeys returns the keys and then the common prefixes of each page.
func (f *fixture) listKeys(input s3.ListObjectsV2Input) (keys []string, err error) {
	input.Bucket = aws.String(sourceBucket)
	for pages := s3.NewListObjectsV2Paginator(f.newClient(), &input); pages.HasMorePages(); {
		page, err := pages.NextPage(f.t.Context())
		if err != nil {
			return nil, err
		}
		for _, listed := range page.Contents {
			keys = append(keys, *listed.Key)
		}
		for _, listed := range page.CommonPrefixes {
			keys = append(keys, *listed.Prefix)
		}
	}
	return keys, nil
}

func (f *fixture) assertListing(input s3.ListObjectsV2Input, expected string) {
	f.t.Helper()
	keys, err := f.listKeys(input)
	if actual := strings.Join(keys, " "); err != nil || actual != expected {
		f.t.Errorf("listing = %q (%v), expected %q", actual, err, expected)
	}
}
