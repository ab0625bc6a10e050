package s3server_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/google/go-cmp/cmp"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

var (
	bucket = aws.String("bucket")
	key    = aws.String("key")
)

type fixture struct {
	*testing.T
	server *s3server.Server
	bucket *s3server.Bucket
	client *s3.Client
}

// newFixture has a client that does not retry.
func newFixture(t *testing.T, options ...func(*s3.Options)) fixture {
	server := s3server.New()
	options = append(options, func(o *s3.Options) { o.Retryer = aws.NopRetryer{} })
	return fixture{t, server, server.CreateBucket(*bucket), s3.NewFromConfig(server.Config(), options...)}
}

// runOnEachTransport runs a test in process, over HTTP and over TLS: the SDK sends bodies differently on them.
func runOnEachTransport(t *testing.T, test func(f fixture)) {
	t.Run("in process", func(t *testing.T) { test(newFixture(t)) })
	for name, transport := range map[string]struct {
		start func(http.Handler) *httptest.Server
		own   bool
	}{
		"http": {httptest.NewServer, false}, "http, own connections": {httptest.NewServer, true},
		"tls": {httptest.NewTLSServer, false}, "tls, own connections": {httptest.NewTLSServer, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.server.Configure(func(o *s3server.Options) { o.OwnConnections = transport.own })
			listener := transport.start(f.server)
			defer listener.Close()
			f.client = s3.New(f.client.Options(), func(o *s3.Options) { o.BaseEndpoint, o.HTTPClient = &listener.URL, listener.Client() })
			test(f)
		})
	}
}

type result[T any] struct {
	value T
	err   error
}

func newResult[T any](value T, err error) result[T] { return result[T]{value, err} }

func (r result[T]) assertSuccess(f fixture) T {
	f.Helper()
	if r.err != nil {
		f.Fatal(r.err)
	}
	return r.value
}

func (r result[T]) assertErrorCode(f fixture, code string) {
	f.Helper()
	if refusal, ok := errors.AsType[smithy.APIError](r.err); !ok || refusal.ErrorCode() != code {
		f.Fatalf("got error %v, expected %s", r.err, code)
	}
}

func assertEqual[T any](f fixture, got, expected T) {
	f.Helper()
	if diff := cmp.Diff(expected, got); diff != "" {
		f.Fatalf("(-expected +got)\n%s", diff)
	}
}

func (f fixture) putObject(in s3.PutObjectInput, body string) result[*s3.PutObjectOutput] {
	in.Bucket, in.Body = bucket, strings.NewReader(body)
	if in.Key == nil {
		in.Key = key
	}
	return newResult(f.client.PutObject(f.Context(), &in))
}

func (f fixture) getObject(in s3.GetObjectInput) result[string] {
	in.Bucket = bucket
	if in.Key == nil {
		in.Key = key
	}
	out, err := f.client.GetObject(f.Context(), &in)
	if err != nil {
		return newResult("", err)
	}
	body, err := io.ReadAll(out.Body)
	return newResult(string(body), errors.Join(err, out.Body.Close()))
}

func (f fixture) headObject() result[*s3.HeadObjectOutput] {
	return newResult(f.client.HeadObject(f.Context(), &s3.HeadObjectInput{Bucket: bucket, Key: key}))
}

func (f fixture) deleteObject(in s3.DeleteObjectInput) result[*s3.DeleteObjectOutput] {
	in.Bucket, in.Key = bucket, key
	return newResult(f.client.DeleteObject(f.Context(), &in))
}

func (f fixture) setVersioning(state s3server.Versioning) {
	f.bucket.Configure(func(c *s3server.BucketConfig) { c.Versioning = state })
}
