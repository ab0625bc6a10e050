package archiver_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func TestBundleRowsAreBoundedInBytes(t *testing.T) {
	const objectCount, maxRowBytes = 4000, 28 << 20
	f := newFixture(t)
	f.policy.DeleteSource = false
	for i := range objectCount {
		// S3's limits: a key of 1,024 bytes, 2 KB of metadata and 8 KB of headers in all.
		unique := fmt.Sprintf("%08d", i)
		f.logs.Put(s3server.Object{
			Key: strings.Repeat(unique, 128), Body: []byte("x"), Metadata: map[string]string{"m": strings.Repeat(unique, 250)},
			Headers: map[string]string{"Content-Disposition": strings.Repeat(unique, 700)},
		})
	}
	result := f.runArchiver()
	if result.Archived != objectCount || len(result.bundles) > 3 {
		t.Fatalf("archived %d of %d objects in %d bundles, expected at most 3", result.Archived, objectCount, len(result.bundles))
	}
	view, err := f.openCatalog().OpenView(t.Context())
	f.requireNoError(err)
	for _, b := range result.bundles {
		var heap manifest.HeapCounter
		for row, err := range view.ReadRows(t.Context(), b) {
			f.requireNoError(err)
			heap.Add(&row)
		}
		if heap.ByteCount > maxRowBytes {
			t.Errorf("the %d rows of bundle %s occupy %d bytes, expected at most %d", b.ObjectCount, b.ID, heap.ByteCount, maxRowBytes)
		}
	}
}

func TestProgressAdvancesBeforeTheFirstCommit(t *testing.T) {
	f := newFixture(t, "a", "b", "c")
	f.runBeforeRequest(func(r *s3server.Request) bool {
		return r.Op == s3server.PutObject && strings.Contains(r.Key, "bundles/")
	}, func() {
		objectCount, byteCount := f.archiver.Load().GetProgress()
		if expectedBytes := int64(3 * len(getBody("a"))); objectCount != 3 || byteCount != expectedBytes {
			t.Errorf("progress is %d objects and %d bytes, expected 3 and %d", objectCount, byteCount, expectedBytes)
		}
	})
	f.runArchiver()
}

func TestDirectoriesInKeysCountTowardTheBundleLimit(t *testing.T) {
	const objectCount, directoriesPerKey = 3000, 500
	f := newFixture(t, formatKeys("%05d"+strings.Repeat("/d", directoriesPerKey), objectCount)...)
	f.policy.DeleteSource = false
	if result := f.runArchiver(); result.Archived != objectCount || len(result.bundles) < 2 {
		t.Errorf("archived %d objects in %d bundles, expected %d in several", result.Archived, len(result.bundles), objectCount)
	}
}

func TestRetryDoesNotCountDeletedKeysOfAListAgain(t *testing.T) {
	f := newFixture(t, "a", "b")
	f.s3.CreateBucket("lists").PutBytes("keys", []byte("a\nb\nabsent\n"))
	f.policy.KeyList = "s3://lists/keys"
	f.resumedBundleIDs = []string{f.runArchiver().bundles[0].ID}
	if stats := f.runArchiver().finishedStats; stats.Listed != 1 || stats.Skipped.Total() != 1 {
		t.Errorf("the retry counts %+v, expected only the absent key", stats)
	}
}
