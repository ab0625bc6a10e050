package s3_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
	s3store "github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/s3"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// The server's work is in these figures too: it runs in the same process.
func BenchmarkSmallObjects(b *testing.B) {
	body := storetest.RandomBytes(4096)
	for _, path := range []string{"lean", "SDK"} {
		s := newHTTPFixture(b, opener.Options{})
		if path == "SDK" {
			s3store.WithoutFastPath(s.Store)
		}
		s.bucket.PutBytes("k", body)
		b.Run("get/"+path, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, opened, err := s.Get(b.Context(), store.Ref{Key: "k"})
				storetest.Must(b, err)
				_, err = io.Copy(io.Discard, opened)
				storetest.Must(b, err)
				storetest.Must(b, opened.Close())
			}
		})
		b.Run("put/"+path, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := s.Put(b.Context(), "k", body, store.PutOptions{})
				storetest.Must(b, err)
			}
		})
	}
}

// The responses are canned, so these figures are the client's alone.
func BenchmarkThousandKeys(b *testing.B) {
	var canned atomic.Pointer[string]
	s := newInterceptedFixture(b, func(r *http.Request) *http.Response {
		if response := canned.Load(); response != nil && !r.URL.Query().Has("versioning") {
			return cannedReply(http.StatusOK, *response)
		}
		return nil
	})
	objects, d := s.writeArchivedObjects(1000), storetest.NewDeleter(b, s.Store)
	var listed, deleted strings.Builder
	for _, o := range objects {
		fmt.Fprintf(&listed, "<Contents><Key>%s</Key><LastModified>2026-03-01T00:00:00.000Z</LastModified>"+
			"<ETag>&quot;%s&quot;</ETag><Size>4096</Size><StorageClass>STANDARD</StorageClass></Contents>", o.Key, o.ETag)
		fmt.Fprintf(&deleted, "<Deleted><Key>%s</Key></Deleted>", o.Key)
	}
	b.Run("list", func(b *testing.B) {
		canned.Store(new("<ListBucketResult><EncodingType>url</EncodingType>" + listed.String() + "</ListBucketResult>"))
		b.ReportAllocs()
		for b.Loop() {
			_, err := s.List(b.Context(), store.ListQuery{})
			storetest.Must(b, err)
		}
	})
	b.Run("delete", func(b *testing.B) {
		canned.Store(new("<DeleteResult>" + deleted.String() + "</DeleteResult>"))
		b.ReportAllocs()
		for b.Loop() {
			storetest.AssertDeleted(b, d.Delete(b.Context(), objects))
		}
	})
}
