package s3_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	s3store "github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/s3"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func TestMetadataInEitherRFC2047EncodingIsDecoded(t *testing.T) {
	s := newInProcessFixture(t)
	metadata := map[string]string{"text": "Zoë a_b=c?", "control": "a\x01é", "long": strings.Repeat("日", 300)}
	s.bucket.Put(s3server.Object{Key: "k", Metadata: metadata})
	info, err := s.Head(t.Context(), store.Ref{Key: "k"})
	storetest.Must(t, err)
	storetest.AssertEqual(t, "metadata", info.Attributes.Metadata, metadata)
}

// S3 may apply its limit of 2 KB to the encoded values, and a Q word is up to 2.25 times as long as a B word.
func TestLongMetadataIsSentInTheShorterEncoding(t *testing.T) {
	s := newInProcessFixture(t)
	metadata := map[string]string{"a": strings.Repeat("日", 200), "b": strings.Repeat("本", 200)}
	var sentBytes int
	s.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		sentBytes = len(r.Header.Get("X-Amz-Meta-A") + r.Header.Get("X-Amz-Meta-B"))
		return s3server.Fault{}
	})
	_, err := s.Put(t.Context(), "k", nil, store.PutOptions{Attributes: store.Attributes{Metadata: metadata}})
	storetest.Must(t, err)
	stored, _ := s.bucket.Get("k")
	storetest.AssertEqual(t, "metadata", stored.Metadata, metadata)
	if sentBytes == 0 || sentBytes > 2048 {
		t.Errorf("the encoded values have %d bytes, expected 1 to 2048", sentBytes)
	}
}

func TestConflictWithADeleteIsNotReportedAsAnExistingObject(t *testing.T) {
	s := newInProcessFixture(t)
	s.failNext(s3server.UploadPart, s3server.Fault{Before: func() {
		s.bucket.PutBytes("k", nil)
		s.bucket.Delete("k")
	}})
	_, err := storetest.Upload(t, s, "k", make([]byte, s3store.PartBytes+1), store.PutOptions{IfAbsent: true})
	if err == nil || errors.Is(err, store.ErrPreconditionFailed) {
		t.Errorf("error = %v, expected one that does not say that the key exists", err)
	}
	storetest.AssertEqual(t, "uploads", s.bucket.Uploads(), nil)
}

// S3 answers a repeated CompleteMultipartUpload like the first. MinIO answers NoSuchUpload.
func TestRetryRecognisesItsOwnUploadAfterNoSuchUpload(t *testing.T) {
	s, body := newInProcessFixture(t), storetest.RandomBytes(s3store.PartBytes+1)
	s.failNext(s3server.CompleteMultipartUpload, s3server.Fault{LoseReply: true}, s3server.Fault{Status: http.StatusNotFound, Code: "NoSuchUpload"})
	_, err := storetest.Upload(t, s, "k", body, store.PutOptions{IfAbsent: true})
	storetest.Must(t, err)
	storetest.AssertBody(t, s, "k", body)
}

func TestTagsOfAKeyBehindADeleteMarkerAreNotFound(t *testing.T) {
	s := newInProcessFixture(t)
	s.bucket.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
	s.bucket.PutBytes("k", nil)
	s.bucket.Delete("k")
	_, err := s.Store.(store.Inspector).GetTags(t.Context(), store.Ref{Key: "k"})
	storetest.AssertError(t, err, store.ErrNotFound)
}
