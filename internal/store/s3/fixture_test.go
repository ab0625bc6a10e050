package s3_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/apimodel"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

const bucketName = "things"

// fixture is a bucket of the sandbox's S3, and the store that uses it.
type fixture struct {
	store.Store
	t      testing.TB
	server *s3server.Server
	bucket *s3server.Bucket
	config aws.Config
	stores *opener.Opener
}

// newInProcessFixture has no sockets, so the fast path goes through the configured HTTP client.
func newInProcessFixture(t testing.TB) *fixture {
	t.Helper()
	server := s3server.New()
	return openFixture(t, server, server.Config(), opener.Options{})
}

// newHTTPFixture has the fast path use connections of its own, as it does in production.
func newHTTPFixture(t testing.TB, options opener.Options) *fixture {
	t.Helper()
	server := s3server.New()
	listener := httptest.NewServer(server)
	t.Cleanup(listener.Close)
	config := server.Config()
	config.BaseEndpoint = &listener.URL
	config.HTTPClient = nil
	return openFixture(t, server, config, options)
}

func openFixture(t testing.TB, server *s3server.Server, config aws.Config, options opener.Options) *fixture {
	t.Helper()
	if _, isBenchmark := t.(*testing.B); !isBenchmark {
		server.Configure(func(o *s3server.Options) { o.Validate = apimodel.NewChecker(t).CheckS3Request })
	}
	s := &fixture{t: t, server: server, bucket: server.CreateBucket(bucketName), config: config}
	s.stores = opener.New(config, options)
	s.Store = openStore(t, s.stores, address.S3(bucketName, ""))
	server.ResetCounts()
	return s
}

func (s *fixture) enableVersioning() *fixture {
	s.bucket.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
	return s
}

func (s *fixture) countRequests(op s3server.Op) int64 { return s.server.Counts().Ops[op].Requests }

// failNext gives the next requests of one kind the faults in turn. The test fails unless all of them fire.
func (s *fixture) failNext(op s3server.Op, faults ...s3server.Fault) {
	var seen atomic.Int64
	s.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == op {
			if n := int(seen.Add(1)); n <= len(faults) {
				return faults[n-1]
			}
		}
		return s3server.Fault{}
	})
	s.t.Cleanup(func() {
		if int(seen.Load()) < len(faults) {
			s.t.Errorf("%d of %d faults of %s fired", seen.Load(), len(faults), op)
		}
	})
}

func (s *fixture) denyAction(action string) {
	s.server.Configure(func(o *s3server.Options) {
		o.Authorize = func(a s3server.Access) bool { return a.Action != action }
	})
}

func openStore(t testing.TB, stores *opener.Opener, at address.Address) store.Store {
	t.Helper()
	s, _, err := stores.Open(t.Context(), at, store.Access{})
	storetest.Must(t, err)
	return s
}

type clientFunc func(*http.Request) (*http.Response, error)

func (f clientFunc) Do(r *http.Request) (*http.Response, error) { return f(r) }

// newInterceptedFixture shows every request to answer first. The server gets those for which it returns nil.
func newInterceptedFixture(t testing.TB, answer func(*http.Request) *http.Response) *fixture {
	t.Helper()
	server := s3server.New()
	config := server.Config()
	config.HTTPClient = clientFunc(func(r *http.Request) (*http.Response, error) {
		if response := answer(r); response != nil {
			return response, nil
		}
		return server.RoundTrip(r)
	})
	return openFixture(t, server, config, opener.Options{})
}

func cannedReply(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body)), ContentLength: -1}
}
