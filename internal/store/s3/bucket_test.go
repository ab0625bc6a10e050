package s3_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
	s3store "github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/s3"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func TestOpenExplainsABadSetUp(t *testing.T) {
	server := s3server.New()
	server.CreateBucket(bucketName)
	closed := httptest.NewServer(server)
	closed.Close()
	for name, c := range map[string]struct {
		bucket   string
		change   func(*aws.Config)
		kind     error
		mentions []string
	}{
		"missing bucket":   {bucket: "absent", kind: store.ErrNoBucket, mentions: []string{"s3://absent/", "create"}},
		"directory bucket": {bucket: "a--use1-az4--x-s3", kind: store.ErrUnsupported},
		"no region": {
			change:   func(c *aws.Config) { c.Region, c.BaseEndpoint = "", nil },
			mentions: []string{"AWS_REGION"},
		},
		"no credentials": {
			change: func(c *aws.Config) {
				c.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
					return aws.Credentials{}, errors.New("none found")
				})
			},
			mentions: []string{"AWS_PROFILE", "none found"},
		},
		"not HTTPS": {
			change: func(c *aws.Config) {
				plain := httptest.NewServer(server)
				t.Cleanup(plain.Close)
				c.BaseEndpoint, c.HTTPClient = new("https://"+plain.Listener.Addr().String()), nil
			},
			mentions: []string{"does not speak HTTPS", "http://"},
		},
		"unreachable": {
			change:   func(c *aws.Config) { c.BaseEndpoint, c.HTTPClient = &closed.URL, nil },
			mentions: []string{"cannot reach " + closed.Listener.Addr().String(), "AWS_ENDPOINT_URL"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, bucket := server.Config(), c.bucket
			if c.change != nil {
				c.change(&cfg)
				bucket = bucketName
			}
			stores := opener.New(cfg, opener.Options{})
			_, _, err := stores.Open(t.Context(), address.S3(bucket, "p/"), store.Access{})
			storetest.AssertError(t, err, c.kind, c.mentions...)
			if tries := stores.Requests().Head; tries > 3 {
				t.Errorf("it took %d tries", tries)
			}
		})
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	s := newInProcessFixture(t)
	s.writeVersions("k\x1b", "v")
	s.bucket.Put(s3server.Object{Key: "secret", CustomerKeyMD5: "md5"})
	_, err := s.Head(t.Context(), store.Ref{Key: "secret"})
	storetest.AssertError(t, err, store.ErrCustomerKey)
	s.denyAction("s3:GetObject")
	_, _, err = s.Get(t.Context(), store.Ref{Key: "k\x1b"})
	storetest.AssertError(t, err, store.ErrAccessDenied, `"s3://things/k\x1b"`, "allow s3:GetObject")

	s.config.Credentials = credentials.NewStaticCredentialsProvider(s3server.AccessKey, "wrong", "")
	_, err = openStore(t, opener.New(s.config, opener.Options{}), s.Root()).List(t.Context(), store.ListQuery{})
	storetest.AssertError(t, err, nil, "credentials were refused")
}

func TestBucketOfAnotherRegionAndOwner(t *testing.T) {
	s := newInProcessFixture(t)
	const owner = "210987654321"
	s.server.CreateBucket("theirs").Configure(func(c *s3server.BucketConfig) {
		c.Region = "eu-west-1"
		c.Owner = owner
		c.RequesterPays = true
	})
	for access, allowed := range map[store.Access]bool{
		{RequesterPays: true, ExpectedBucketOwner: owner}:            true,
		{RequesterPays: true, ExpectedBucketOwner: s3server.Account}: false,
		{}: false,
	} {
		theirs, key, err := s.stores.Open(t.Context(), "s3://theirs/p/", access)
		storetest.Must(t, err)
		storetest.AssertEqual(t, "key", key, "p/")
		if allowed {
			storetest.CheckStreams(t, theirs)
			storetest.AssertDeleted(t, storetest.NewDeleter(t, theirs).Delete(t.Context(), storetest.ReadArchived(t, theirs, "100")))
		} else {
			_, err := theirs.Put(t.Context(), "k", nil, store.PutOptions{})
			storetest.AssertError(t, err, store.ErrAccessDenied)
		}
	}
}

// The requests stay in this process: the configured client hands them to the sandbox.
func TestAWSIsAddressedByHostAndNotProbed(t *testing.T) {
	server := s3server.New()
	server.CreateBucket(bucketName).Configure(func(c *s3server.BucketConfig) { c.Region = "eu-west-1" })
	var last string
	cfg := server.Config()
	cfg.BaseEndpoint = nil
	cfg.Credentials = credentials.NewStaticCredentialsProvider("trusted", "secret", "token")
	cfg.HTTPClient = clientFunc(func(r *http.Request) (*http.Response, error) {
		last = r.Header.Get("X-Amz-Security-Token") + " " + r.URL.String()
		r = r.Clone(r.Context())
		r.URL.Host = "127.0.0.1:0"
		r.Host = ""
		r.URL.Path = "/" + bucketName + r.URL.Path
		r.URL.RawPath = ""
		return server.RoundTrip(r)
	})
	s := openFixture(t, server, cfg, opener.Options{})
	storetest.Put(t, s, "a b", "v")
	storetest.AssertEqual(t, "request", last, "token https://things.s3.eu-west-1.amazonaws.com/a%20b")
	storetest.AssertDeleted(t, storetest.NewDeleter(t, s.Store).Delete(t.Context(), storetest.ReadArchived(t, s, "a b")))
	storetest.AssertEqual(t, "writes", s.countRequests(s3server.PutObject), 1)
}

func TestTLSTrustsOnlyTheConfiguredAuthority(t *testing.T) {
	server := s3server.New()
	listener := httptest.NewUnstartedServer(server)
	listener.Config.ErrorLog = log.New(io.Discard, "", 0)
	listener.StartTLS()
	defer listener.Close()
	cfg := server.Config()
	cfg.BaseEndpoint = &listener.URL
	cfg.HTTPClient = nil
	_, _, err := opener.New(cfg, opener.Options{}).Open(t.Context(), "s3://things/", store.Access{})
	storetest.AssertError(t, err, nil, "AWS_CA_BUNDLE")

	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listener.Certificate().Raw})
	loaded, err := config.LoadDefaultConfig(t.Context(),
		config.WithCustomCABundle(strings.NewReader(string(authority))), config.WithCredentialsProvider(cfg.Credentials),
		config.WithSharedConfigFiles([]string{}), config.WithSharedCredentialsFiles([]string{}))
	storetest.Must(t, err)
	cfg.HTTPClient = loaded.HTTPClient
	s := openFixture(t, server, cfg, opener.Options{})
	storetest.CheckRoundTrips(t, s)
	storetest.AssertEqual(t, "requests sent", s.stores.Requests().Get, s.countRequests(s3server.GetObject))
	storetest.CheckStreams(t, s)
}

func TestProxyCarriesEveryRequest(t *testing.T) {
	server := s3server.New()
	var proxied atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxied.Add(1)
		r.RequestURI = r.URL.RequestURI()
		server.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	proxyURL, err := url.Parse(proxy.URL)
	storetest.Must(t, err)
	cfg := server.Config()
	cfg.BaseEndpoint = aws.String("http://127.0.0.1:0")
	cfg.HTTPClient = awshttp.NewBuildableClient().WithTransportOptions(func(tr *http.Transport) { tr.Proxy = http.ProxyURL(proxyURL) })
	s := openFixture(t, server, cfg, opener.Options{})
	storetest.Put(t, s, "k", "v")
	storetest.AssertBody(t, s, "k", []byte("v"))
	storetest.AssertEqual(t, "proxied", proxied.Load(), 3)
	storetest.AssertEqual(t, "sent", s.stores.Requests(), store.RequestCounts{Head: 1, Put: 1, Get: 1, BytesRead: 1, BytesWritten: 1})
}

func TestTimeIsTheServers(t *testing.T) {
	s := newInProcessFixture(t)
	s.writeVersions("k", "v")
	for _, jump := range []time.Duration{0, 40 * 24 * time.Hour, -time.Hour} {
		s.server.Clock.Advance(jump)
		before := s.server.Clock.Now().Truncate(time.Second)
		now, err := s.Now(t.Context())
		storetest.Must(t, err)
		first, _ := storetest.Get(t, s, store.Ref{Key: "k"})
		second, _ := storetest.Get(t, s, store.Ref{Key: "k"})
		if now.Before(before) || now.After(s.server.Clock.Now().Add(time.Second)) || !second.ObservedAt.After(first.ObservedAt) {
			t.Errorf("at %v: now %v, observed %v and %v", before, now, first.ObservedAt, second.ObservedAt)
		}
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, empty := range map[string]func(*testing.T) store.Store{
		"own connections": func(t *testing.T) store.Store { return newHTTPFixture(t, opener.Options{}).Store },
		"versioned":       func(t *testing.T) store.Store { return newInProcessFixture(t).enableVersioning().Store },
		"SDK only":        func(t *testing.T) store.Store { return s3store.WithoutFastPath(newInProcessFixture(t).Store) },
	} {
		t.Run(name, func(t *testing.T) {
			storetest.RunConformance(t, empty)
		})
	}
}

func TestReadSucceedsWhenAServerStopsOfferingTheHybridKeyExchange(t *testing.T) {
	server := s3server.New()
	var isClassical atomic.Bool
	listener := httptest.NewUnstartedServer(server)
	listener.Config.ErrorLog = log.New(io.Discard, "", 0)
	listener.Config.SetKeepAlivesEnabled(false)
	listener.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if !isClassical.Load() {
			return nil, nil
		}
		return &tls.Config{Certificates: listener.TLS.Certificates, CurvePreferences: []tls.CurveID{tls.CurveP384}}, nil
	}}
	listener.StartTLS()
	defer listener.Close()
	cfg := server.Config()
	cfg.BaseEndpoint = &listener.URL
	cfg.HTTPClient = awshttp.NewBuildableClient().WithTransportOptions(func(transport *http.Transport) {
		transport.TLSClientConfig = listener.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	})
	s := openFixture(t, server, cfg, opener.Options{})
	s.writeVersions("k", "v")
	for i := range 4 {
		isClassical.Store(i >= 2)
		storetest.AssertBody(t, s, "k", []byte("v"))
	}
	storetest.AssertEqual(t, "attempts, with one failed handshake", s.stores.Requests().Get, 5)
}
