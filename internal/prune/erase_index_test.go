package prune_test

import (
	"bytes"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/erasure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/prune"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

const erasedKey = "0-the-erased-customer"

// indexContains searches the zstd frames of every stored version of the key index for text.
func (f *fixture) indexContains(text string) bool {
	for _, version := range f.bucket.Versions("a/index/") {
		if containsInFrames(version.Body, text) {
			return true
		}
	}
	return false
}

func containsInFrames(data []byte, text string) bool {
	for start := range data {
		if bytes.HasPrefix(data[start:], []byte("\x28\xb5\x2f\xfd")) {
			// The bytes after a frame cause an error, which comes with the frame's content.
			if content, _ := zstd.DecodeTo(nil, data[start:]); containsInFrames(content, text) {
				return true
			}
		}
	}
	return bytes.Contains(data, []byte(text))
}

// commitIndexed stores erasedKey and another key, and indexes their rows.
func (f *fixture) commitIndexed() {
	f.commitBundle(standardClass, newObjects(erasedKey, "kept")...)
	f.requireNoError(f.openCatalog().RebuildIndex(f.Context()))
	if !f.indexContains(erasedKey) {
		f.Fatal("the search does not find a live key in the index")
	}
}

func TestAnErasureIsCompleteOnlyOnceTheKeyIndexHasLostItsKey(t *testing.T) {
	f := newFixture(t)
	f.commitIndexed()
	f.eraseKeys(erasedKey)
	f.advanceClock(16 * day)
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.PutObject && r.Key == "a/index/root" {
			return s3server.Fault{Status: 403, Code: "AccessDenied"}
		}
		return s3server.Fault{}
	})
	_, err := prune.Run(t.Context(), f.openCatalog(), &policy.Policy{}, prune.Options{})
	if record := f.listRecords()[0]; err == nil || record.Phase == erasure.Complete {
		t.Errorf("without access to the index, the prune returns %v and the record is %+v", err, record)
	}
	f.server.SetFaults(nil)
	if f.completeErasures(day); f.indexContains(erasedKey) {
		t.Error("the erasure is complete, and the index contains its key")
	}
	f.assertBodies("kept")
}

func TestAnErasureWaitsForADefaultLockOnTheKeyIndex(t *testing.T) {
	f := newFixture(t)
	f.bucket.Configure(func(c *s3server.BucketConfig) { c.DefaultRetention = 20 * day })
	f.commitIndexed()
	f.eraseKeys(erasedKey)
	// The root of this update is still locked when the bundle's lock ends.
	f.advanceClock(18 * day)
	f.commitBundle(standardClass, newObjects("later")...)
	f.requireNoError(f.openCatalog().RebuildIndex(t.Context()))
	if f.completeErasures(3 * day); f.indexContains(erasedKey) {
		t.Error("the erasure is complete, and the index contains its key")
	}
}
