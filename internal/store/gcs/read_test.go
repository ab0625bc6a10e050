package gcs_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	storage "google.golang.org/api/storage/v1"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// openThroughFilter opens the bucket of f through a server that passes the body of each download to sendBody.
func (f *fixture) openThroughFilter(sendBody func(w http.ResponseWriter, r *http.Request, body []byte)) store.Store {
	target, err := url.Parse(server.Proxy().URL)
	storetest.Must(f.t, err)
	forwarder := cloud.NewForwarder(target)
	filter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := httptest.NewRecorder()
		forwarder.ServeHTTP(reply, r)
		if r.URL.Query().Get("alt") != "media" || reply.Code >= http.StatusBadRequest {
			cloud.CopyReply(w, reply)
			return
		}
		body := reply.Body.Bytes()
		reply.Body = new(bytes.Buffer)
		cloud.CopyReply(w, reply)
		sendBody(w, r, body)
	}))
	f.t.Cleanup(filter.Close)
	opened, err := newService(filter.URL, store.ServiceOptions{StallTimeout: time.Second}).OpenBucket(f.t.Context(), f.name, store.Access{})
	storetest.Must(f.t, err)
	return opened
}

func TestGzipEncodedObjectIsReadAsStored(t *testing.T) {
	f := newFixture(t)
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write(bytes.Repeat([]byte("text "), 1000))
	storetest.Must(t, writer.Close())
	_, err := f.Put(t.Context(), "k", compressed.Bytes(), store.PutOptions{Attributes: store.Attributes{Headers: store.Headers{ContentEncoding: "gzip"}}})
	storetest.Must(t, err)
	storetest.AssertBody(t, f, "k", compressed.Bytes())
	part, err := storetest.GetRange(t, f, "k", 3, 10)
	storetest.Must(t, err)
	storetest.AssertEqual(t, "range", part, compressed.Bytes()[3:13])

	server.Proxy().SetInterceptor(func(_ cloud.Request, raw *http.Request) cloud.Action {
		raw.Header.Del("Accept-Encoding")
		return cloud.Action{}
	})
	_, _, err = f.Get(t.Context(), store.Ref{Key: "k"})
	storetest.AssertError(t, err, nil, `has the encoding "gzip"`)
}

func TestCorruptDownloadFailsReadFull(t *testing.T) {
	for _, kmsKey := range []string{"", "projects/p/locations/l/keyRings/r/cryptoKeys/k"} {
		f := newFixture(t)
		_, err := f.Put(t.Context(), "k", []byte("content"), store.PutOptions{Attributes: store.Attributes{KMSKey: kmsKey}})
		storetest.Must(t, err)
		corrupting := f.openThroughFilter(func(w http.ResponseWriter, _ *http.Request, body []byte) { _, _ = w.Write(bytes.ToUpper(body)) })
		storetest.ListKeys(t, corrupting, store.ListQuery{}) // The listing has no checksum for an object with a KMS key.
		info, body, err := corrupting.Get(t.Context(), store.Ref{Key: "k"})
		storetest.Must(t, err)
		_, err = io.ReadFull(body, make([]byte, info.Size))
		storetest.AssertError(t, err, nil, "CRC32C")
		storetest.Must(t, body.Close())
	}
}

func TestInterruptedDownloadResumesFromTheSameGeneration(t *testing.T) {
	for _, isVersioned := range []bool{false, true} {
		f := newFixture(t, func(b *storage.Bucket) { b.Versioning = &storage.BucketVersioning{Enabled: isVersioned} })
		storetest.Put(t, f, "k", "0123456789")
		var downloadCount atomic.Int64
		flaky := f.openThroughFilter(func(w http.ResponseWriter, r *http.Request, body []byte) {
			_, _ = w.Write(body[:min(4, len(body))])
			if downloadCount.Add(1) == 2 && isVersioned {
				storetest.Must(t, http.NewResponseController(w).Flush())
				<-r.Context().Done() // The body stalls.
			}
		})
		storetest.AssertBody(t, flaky, "k", []byte("0123456789"))

		_, body, err := flaky.Get(t.Context(), store.Ref{Key: "k"})
		storetest.Must(t, err)
		storetest.Put(t, f, "k", "abcdefghij")
		content, err := io.ReadAll(body)
		if isVersioned {
			storetest.AssertEqual(t, "content", string(content), "0123456789")
		} else {
			storetest.AssertError(t, err, store.ErrPreconditionFailed)
		}
		storetest.Must(t, body.Close())
	}
}

func TestListedObjectCostsOneRequestAndIsNeverStale(t *testing.T) {
	f := newFixture(t)
	for _, key := range []string{"same", "updated", "replaced", "deleted"} {
		storetest.Put(t, f, key, "old")
	}
	storetest.ListKeys(t, f, store.ListQuery{})
	f.updateObject("updated", func(o *storage.Object) { o.Metadata = map[string]string{"Name": "value"} })
	storetest.Put(t, f, "replaced", "new content")
	storetest.Must(t, store.DeleteAsOwner(t.Context(), f.Store, "deleted"))

	server.Proxy().TakeCounts()
	storetest.AssertBody(t, f, "same", []byte("old"))
	storetest.AssertEqual(t, "requests", server.Proxy().TakeCounts(), map[cloud.Operation]int{cloud.OperationGet: 1})
	info, _ := storetest.Get(t, f, store.Ref{Key: "updated"})
	storetest.AssertEqual(t, "metadata", info.Attributes.Metadata, map[string]string{"Name": "value"})
	storetest.AssertBody(t, f, "replaced", []byte("new content"))
	_, _, err := f.Get(t.Context(), store.Ref{Key: "deleted"})
	storetest.AssertError(t, err, store.ErrNotFound)
}

func TestReadReportsWhatKeepsASource(t *testing.T) {
	past, future := "2001-01-01T00:00:00Z", "2099-01-01T00:00:00Z"
	isLocked := func(info store.Info) bool { return info.Locked }
	for name, c := range map[string]struct {
		change func(*storage.Object)
		check  func(store.Info) bool
	}{
		"temporary hold":   {func(o *storage.Object) { o.TemporaryHold = true }, isLocked},
		"event-based hold": {func(o *storage.Object) { o.EventBasedHold = true }, isLocked},
		"bucket retention": {func(o *storage.Object) { o.RetentionExpirationTime = future }, isLocked},
		"invalid time":     {func(o *storage.Object) { o.RetentionExpirationTime = "soon" }, isLocked},
		"object retention": {
			func(o *storage.Object) {
				o.Retention = &storage.ObjectRetention{Mode: "Unlocked", RetainUntilTime: future}
			},
			func(info store.Info) bool { return info.Locked && info.LockMode == policy.Governance },
		},
		"ended retention": {func(o *storage.Object) { o.RetentionExpirationTime = past }, func(info store.Info) bool { return !info.Locked }},
		"withheld ACL":    {func(o *storage.Object) { o.Acl = nil }, func(info store.Info) bool { return info.IsACLUnreadable }},
		"extended context": {
			func(o *storage.Object) {
				o.Contexts = &storage.ObjectContexts{Custom: map[string]storage.ObjectCustomContextPayload{"a": {Value: "b", ExtendedDataTypeUrl: "type"}}}
			},
			func(info store.Info) bool { return info.HasUnsupportedAttributes },
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, enableACLs)
			storetest.Put(t, f, "a", "plain")
			storetest.Put(t, f, "b", "special")
			f.updateObject("b", c.change)
			storetest.ListKeys(t, f, store.ListQuery{})
			plain, _ := storetest.Get(t, f, store.Ref{Key: "a"})
			special, _ := storetest.Get(t, f, store.Ref{Key: "b"})
			if !c.check(special) || !c.check(f.headObject("b")) || plain.Locked || plain.IsACLUnreadable || plain.HasUnsupportedAttributes {
				t.Errorf("Get() = %+v for the special object, and %+v for the plain one", special, plain)
			}
		})
	}
}

func TestCustomerSuppliedKeyIsReported(t *testing.T) {
	f := newFixture(t)
	storetest.Put(t, f, "k", "secret")
	f.updateObject("k", func(o *storage.Object) {
		o.CustomerEncryption = &storage.ObjectCustomerEncryption{EncryptionAlgorithm: "AES256"}
	})
	storetest.ListKeys(t, f, store.ListQuery{})
	_, _, err := f.Get(t.Context(), store.Ref{Key: "k"})
	storetest.AssertError(t, err, store.ErrCustomerKey)
	_, err = f.Head(t.Context(), store.Ref{Key: "k"})
	storetest.AssertError(t, err, store.ErrCustomerKey)
	_, err = storetest.GetRange(t, f, "k", 0, 1)
	storetest.AssertError(t, err, store.ErrCustomerKey)
}

func TestVersionListingIsNewestFirstAndNeverSplitsAKey(t *testing.T) {
	f := newFixture(t, enableVersioning)
	for _, key := range []string{"a", "b", "c"} {
		for size := range 4 {
			storetest.Put(t, f, key, "xxx"[:size])
		}
	}
	storetest.Must(t, store.DeleteAsOwner(t.Context(), f.Store, "b"))
	var descriptions []string
	for query := (store.ListQuery{Versions: true, Limit: 2}); ; {
		page, err := f.List(t.Context(), query)
		storetest.Must(t, err)
		storetest.AssertEqual(t, "versions of split keys", len(page.Objects)%4, 0)
		for _, object := range page.Objects {
			description := object.Key + strconv.FormatInt(object.Size, 10)
			if object.DeletedAt != 0 {
				description += " deleted"
			} else if !object.Noncurrent {
				description += " live"
			}
			descriptions = append(descriptions, description)
			_, content := storetest.Get(t, f, object.Ref())
			storetest.AssertEqual(t, "size of "+description, int64(len(content)), object.Size)
		}
		if query.After = page.Next; page.Next == "" {
			break
		}
	}
	storetest.AssertEqual(t, "versions", descriptions, []string{"a3 live", "a2", "a1", "a0", "b3 deleted", "b2", "b1", "b0", "c3 live", "c2", "c1", "c0"})
}
