package s3_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
	s3store "github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/s3"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func TestFastPathEqualsTheSDK(t *testing.T) {
	type outcome struct {
		Requests []string
		Infos    []store.Info
		Errors   []string
	}
	keys := []string{"x//y", "/lead", "a/../b", ".", "dir/", "a b+c%2B?#", "x\x10y", "東京", "missing", "cold", "secret"}
	run := func(s *fixture) (o outcome) {
		s.server.Clock.Set(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC))
		s.server.Clock.Freeze()
		_, err := s.Now(t.Context())
		storetest.Must(t, err)
		s.bucket.Put(s3server.Object{Key: "cold", StorageClass: "GLACIER"})
		s.bucket.Put(s3server.Object{Key: "secret", CustomerKeyMD5: "md5"})
		s.server.SetFaults(func(r *s3server.Request) s3server.Fault {
			header := r.Header.Clone()
			for _, own := range []string{"Authorization", "X-Amz-Date", "Amz-Sdk-Request", "Amz-Sdk-Invocation-Id", "User-Agent"} {
				header.Del(own)
			}
			o.Requests = append(o.Requests, fmt.Sprint(r.Op, r.Key, r.Version, header, string(r.Body),
				strings.Contains(r.Header.Get("User-Agent"), "app/archiver")))
			return s3server.Fault{}
		})
		for i, key := range keys {
			if i < slices.Index(keys, "missing") {
				_, err := s.Put(t.Context(), key, []byte(key)[:i%2], store.PutOptions{IfAbsent: true, Attributes: store.Attributes{
					Headers:  store.Headers{ContentEncoding: "gzip", Expires: "never"},
					Metadata: map[string]string{"key": key, "empty": ""}, Tags: map[string]string{"a": "b"},
				}})
				storetest.Must(t, err)
			}
			head, headErr := s.Head(t.Context(), store.Ref{Key: key})
			info, body, getErr := s.Get(t.Context(), head.Ref())
			if headErr != nil {
				info, body, getErr = s.Get(t.Context(), store.Ref{Key: key})
			}
			if getErr == nil {
				storetest.Must(t, body.Close())
			}
			_, rangeErr := storetest.GetRange(t, s, key, 0, 1)
			head.ObservedAt = head.ObservedAt.Truncate(time.Second)
			info.ObservedAt = info.ObservedAt.Truncate(time.Second)
			o.Infos = append(o.Infos, head, info)
			o.Errors = append(o.Errors, fmt.Sprint(headErr, getErr, rangeErr))
		}
		return o
	}
	sdk := newHTTPFixture(t, opener.Options{})
	s3store.WithoutFastPath(sdk.Store)
	got := run(newHTTPFixture(t, opener.Options{}))
	storetest.AssertEqual(t, "the fast path against the SDK", got, run(sdk))
	if !strings.HasSuffix(got.Requests[0], "true") {
		t.Error("the user agent does not name the program")
	}
}

func TestReadsSurviveBadConnections(t *testing.T) {
	t.Parallel()
	body := storetest.RandomBytes(100 << 10)
	for _, fastPath := range []bool{true, false} {
		s := newHTTPFixture(t, opener.Options{StallTimeout: time.Second})
		if !fastPath {
			s3store.WithoutFastPath(s.Store)
		}
		s.bucket.PutBytes("k", body)
		answer := make(chan struct{})
		defer close(answer)
		faults := slices.Repeat([]s3server.Fault{{Status: http.StatusServiceUnavailable, Code: "SlowDown"}}, 20)
		s.failNext(s3server.GetObject, append(faults,
			s3server.Fault{CutBody: true, BodyBytes: 5000},
			s3server.Fault{Drop: true},
			s3server.Fault{StallBody: true, BodyBytes: 5000},
			s3server.Fault{Before: func() { <-answer }},
			s3server.Fault{CutBody: true})...)
		storetest.AssertBody(t, s, "k", body)
		storetest.AssertEqual(t, "throttled", s.stores.Requests().Throttled, 20)
		storetest.AssertEqual(t, "bytes read", s.stores.Requests().BytesRead, int64(len(body)))
	}
}

func TestBodyNeverEndsShortOrMixed(t *testing.T) {
	s := newInProcessFixture(t)
	s.writeVersions("k", "0123456789")
	s.failNext(s3server.GetObject, s3server.Fault{CutBody: true, BodyBytes: 4}, s3server.Fault{Before: func() { s.writeVersions("k", "abcdefghij") }})
	_, body, err := s.Get(t.Context(), store.Ref{Key: "k"})
	storetest.Must(t, err)
	_, err = io.ReadAll(body)
	storetest.AssertError(t, err, store.ErrPreconditionFailed)

	s.server.SetFaults(func(*s3server.Request) s3server.Fault { return s3server.Fault{CutBody: true} })
	_, err = storetest.GetRange(t, s, "k", 0, 10)
	storetest.AssertError(t, err, nil, "s3://things/k", "keeps failing")
}

func TestCancellingEndsAStalledRead(t *testing.T) {
	s := newHTTPFixture(t, opener.Options{})
	s.writeVersions("k", "0123456789")
	s.failNext(s3server.GetObject, s3server.Fault{StallBody: true, BodyBytes: 4})
	ctx, cancel := context.WithCancel(t.Context())
	_, body, err := s.Get(ctx, store.Ref{Key: "k"})
	storetest.Must(t, err)
	cancel()
	_, err = io.ReadAll(body)
	storetest.AssertError(t, err, context.Canceled)
}

func TestLargeObjectsAreReadInParallel(t *testing.T) {
	s := newInProcessFixture(t)
	body := storetest.RandomBytes(6*s3store.PartBytes + 7)
	s.bucket.PutBytes("k", body)
	// More bodies than the shared buffers can serve: the last ones stream.
	var bodies []io.ReadCloser
	for range 3 {
		_, opened, err := s.Get(t.Context(), store.Ref{Key: "k"})
		storetest.Must(t, err)
		_, err = opened.Read(make([]byte, 1))
		storetest.Must(t, err)
		bodies = append(bodies, opened)
	}
	got := make([]byte, len(body)-1)
	for _, opened := range []io.ReadCloser{bodies[2], bodies[0]} {
		clear(got)
		_, err := io.ReadFull(opened, got)
		storetest.Must(t, err)
		if !bytes.Equal(got, body[1:]) {
			t.Fatal("the bytes differ")
		}
	}
	s.writeVersions("k", "replaced")
	_, err := io.Copy(io.Discard, bodies[1])
	storetest.AssertError(t, err, store.ErrPreconditionFailed)
	for _, opened := range bodies {
		storetest.Must(t, opened.Close())
	}
}

func TestPagesKeepVersionsTogether(t *testing.T) {
	s := newInProcessFixture(t)
	s.writeVersions("a", "1")
	page, err := s.List(t.Context(), store.ListQuery{Versions: true})
	storetest.Must(t, err)
	storetest.AssertEqual(t, "version without versioning", page.Objects[0].Version, "")

	s.enableVersioning().writeVersions("b", "1", "22")
	s.bucket.Delete("b")
	s.writeVersions("b", "333", "4444")
	s.writeVersions("c", "1")
	var pages []string
	for query := (store.ListQuery{Versions: true, Limit: 2}); ; {
		page, err := s.List(t.Context(), query)
		storetest.Must(t, err)
		var versions []string
		for _, o := range page.Objects {
			versions = append(versions, fmt.Sprint(o.Key, o.Size, o.Noncurrent, o.DeleteMarker))
		}
		pages = append(pages, strings.Join(versions, ","))
		query.After = page.Next
		if page.Next == "" {
			break
		}
	}
	storetest.AssertEqual(t, "pages", pages, []string{
		"a1 false false", "b4 false false,b3 true false,b0 true true,b2 true false,b1 true false,c1 false false",
	})
}

func TestCutListingIsAskedAgain(t *testing.T) {
	s := newInProcessFixture(t)
	s.writeArchivedObjects(10)
	s.failNext(s3server.ListObjectsV2,
		s3server.Fault{CutBody: true, BodyBytes: 900}, s3server.Fault{Status: http.StatusOK, Code: "InternalError"})
	storetest.AssertEqual(t, "keys", storetest.ListKeys(t, s, store.ListQuery{}), s.bucket.Keys(""))
}

func TestRetrieval(t *testing.T) {
	s := newInProcessFixture(t)
	s.server.Configure(func(o *s3server.Options) { o.NoExpedited = true })
	for _, object := range []s3server.Object{
		{Key: "flexible", StorageClass: "GLACIER"},
		{Key: "deep", StorageClass: "DEEP_ARCHIVE"},
		{Key: "tiered", StorageClass: "INTELLIGENT_TIERING", ArchiveStatus: "ARCHIVE_ACCESS"},
	} {
		object.Body = []byte("ice")
		s.bucket.Put(object)
		readiness := func() store.Availability {
			info, err := s.Head(t.Context(), store.Ref{Key: object.Key})
			storetest.Must(t, err)
			expires := info.Availability == store.Online && info.StorageClass.NeedsRetrieval()
			storetest.AssertEqual(t, "has an expiry", info.RetrievedUntil.After(info.ObservedAt), expires)
			return info.Availability
		}
		storetest.AssertEqual(t, object.Key, readiness(), store.Offline)
		_, _, err := s.Get(t.Context(), store.Ref{Key: object.Key})
		storetest.AssertError(t, err, store.ErrOffline)
		for range 2 {
			storetest.Must(t, store.RequestRetrieval(t.Context(), s.Store, object.Key, policy.TierExpedited, 2))
			storetest.AssertEqual(t, object.Key, readiness(), store.Retrieving)
		}
		s.server.Clock.Advance(13 * time.Hour)
		storetest.AssertEqual(t, object.Key, readiness(), store.Online)
		storetest.AssertBody(t, s, object.Key, object.Body)
	}
}

func TestAnnotationsAreUnsupportedAttributes(t *testing.T) {
	s := newInProcessFixture(t)
	s.bucket.Put(s3server.Object{Key: "noted", Annotations: map[string][]byte{"a": nil}})
	for range 2 {
		what, err := store.FindUnsupportedAttributes(t.Context(), s.Store, store.Ref{Key: "noted"})
		storetest.Must(t, err)
		storetest.AssertEqual(t, "uncarried", what, "annotations")
	}
	storetest.AssertEqual(t, "requests", s.server.Counts().Total().Requests, 2)
	s.denyAction("s3:ListObjectAnnotations")
	_, err := store.FindUnsupportedAttributes(t.Context(), s.Store, store.Ref{Key: "noted"})
	storetest.AssertError(t, err, store.ErrAccessDenied, "s3:ListObjectAnnotations")
	s.denyAction("s3:ListObjectVersionAnnotations")
	_, err = store.FindUnsupportedAttributes(t.Context(), s.Store, store.Ref{Key: "noted", Version: "null"})
	storetest.AssertError(t, err, store.ErrAccessDenied, "allow s3:ListObjectVersionAnnotations")
}

func TestACL(t *testing.T) {
	s := newInProcessFixture(t)
	s.bucket.Configure(func(c *s3server.BucketConfig) { c.Ownership = "" })
	s.bucket.Put(s3server.Object{Key: "shared", Grants: []s3server.Grant{{Grantee: "someone", Permission: "READ"}}})
	s.writeVersions("private", "")
	owner := s3server.CanonicalID(s3server.Account)
	shared := store.NewACL(owner, []store.Grant{
		{GranteeType: store.GranteeID, Grantee: owner, Permission: store.FullControl},
		{GranteeType: store.GranteeID, Grantee: "someone", Permission: "READ"},
	})
	for key, expected := range map[string]store.ACL{"shared": shared, "private": {}} {
		acl, err := store.GetACL(t.Context(), s.Store, store.Ref{Key: key})
		storetest.Must(t, err)
		storetest.AssertEqual(t, key, acl, expected)
	}
	s.denyAction("s3:GetObjectAcl")
	_, err := store.GetACL(t.Context(), s.Store, store.Ref{Key: "private"})
	storetest.AssertError(t, err, store.ErrAccessDenied, "s3:GetObjectAcl")
}

func TestMissingFeaturesHoldNothing(t *testing.T) {
	s := newInProcessFixture(t)
	s.server.Configure(func(o *s3server.Options) {
		o.NotImplemented = []s3server.Op{
			s3server.GetBucketOwnershipControls, s3server.GetObjectACL, s3server.ListObjectAnnotations, s3server.GetObjectTagging,
			s3server.GetBucketLifecycleConfiguration, s3server.GetBucketEncryption, s3server.GetBucketVersioning,
		}
	})
	storetest.CheckDefaultAttributes(t, s.Store)
	storetest.AssertDeleted(t, storetest.NewDeleter(t, s.Store).Delete(t.Context(), storetest.ReadArchived(t, s, "full")))
}

func TestSettings(t *testing.T) {
	s := newInProcessFixture(t)
	s.bucket.Configure(func(c *s3server.BucketConfig) {
		c.KMSKey = "key"
		c.BucketKey = true
		c.LifecycleXML = `<LifecycleConfiguration>
			<Rule><ID>off</ID><Status>Disabled</Status><Expiration><Days>1</Days></Expiration></Rule>
			<Rule><ID>old</ID><Status>Enabled</Status><Prefix>a/</Prefix><Expiration><Date>2030-01-01T00:00:00Z</Date></Expiration></Rule>
			<Rule><ID>markers</ID><Status>Enabled</Status><Filter/><Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration></Rule>
			<Rule><ID>both</ID><Status>Enabled</Status><Expiration><Days>9</Days></Expiration>
				<Filter><And><Prefix>b/</Prefix><Tag><Key>k</Key><Value>v</Value></Tag><ObjectSizeGreaterThan>5</ObjectSizeGreaterThan></And></Filter>
				<Transition><Days>1</Days><StorageClass>GLACIER</StorageClass></Transition></Rule>
		</LifecycleConfiguration>`
	})
	settings, err := store.GetSettings(t.Context(), s.Store)
	storetest.Must(t, err)
	storetest.AssertEqual(t, "settings", settings, store.Settings{KMSKey: "key", BucketKey: true, Lifecycle: []store.LifecycleRule{
		{ID: "old", Prefix: "a/", Expires: true},
		{ID: "markers"},
		{
			ID: "both", Prefix: "b/", Tags: map[string]string{"k": "v"}, LargerThan: 5, Expires: true, ExpireDays: 9,
			Transitions: []policy.StorageClass{policy.Glacier}, TransitionTimes: []store.TransitionTime{{Days: 1}},
		},
	}})
	s.denyAction("s3:GetLifecycleConfiguration")
	_, err = store.GetSettings(t.Context(), s.Store)
	storetest.AssertError(t, err, store.ErrAccessDenied, "s3:GetLifecycleConfiguration")
}

func TestPresignedURLNamesTheVersionAndNeedsNoHeader(t *testing.T) {
	s := newInProcessFixture(t)
	link, err := store.PresignGet(t.Context(), s.Store, store.Ref{Key: "a b", Version: "v1", ETag: "etag"}, time.Minute)
	storetest.Must(t, err)
	for _, expected := range []string{"/things/a%20b?", "versionId=v1", "X-Amz-Expires=60&", "disposition=attachment", "SignedHeaders=host&"} {
		if !strings.Contains(link, expected) {
			t.Errorf("%s lacks %q", link, expected)
		}
	}
}
