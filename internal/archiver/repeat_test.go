package archiver_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/archiver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// restoreKeys writes keys to the source as a restore does, with a keep_for of one day.
func (f *fixture) restoreKeys(keys ...string) {
	var restored []catalog.RestoredObject
	for _, key := range keys {
		restored = append(restored, catalog.RestoredObject{Address: f.policy.Source.Join(key), SHA256: sha256.Sum256(getBody(key))})
	}
	f.requireNoError(f.openCatalog().WriteRestoreMarkers(f.Context(), restored, f.s3.Clock.Now().Add(policy.Day.Std())))
	for _, key := range keys {
		f.logs.PutBytes(key, getBody(key))
	}
}

// countSourceReads counts the requests for source objects from now on.
func (f *fixture) countSourceReads() *atomic.Int64 {
	var readCount atomic.Int64
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Bucket == "logs" && r.Key != "" {
			readCount.Add(1)
		}
		return s3server.Fault{}
	})
	return &readCount
}

// useDirectory makes the source a new directory with a file for each of names, and returns its path.
func (f *fixture) useDirectory(names ...string) string {
	root := f.TempDir()
	for _, name := range names {
		f.requireNoError(os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		f.requireNoError(os.WriteFile(filepath.Join(root, name), getBody(name), 0o644))
	}
	f.policy.Source = address.Address(filepath.ToSlash(root)).Dir()
	return root
}

func TestCopyOnlyRunsReadARestoredObjectOnce(t *testing.T) {
	keys := formatKeys("k%02d", 20)
	f := newFixture(t, keys...)
	f.policy.DeleteSource = false
	f.runArchiver()
	f.s3.Clock.Advance(time.Hour)
	f.restoreKeys(keys...)
	for _, expectedReason := range []string{archiver.ReasonRestoreMarker, archiver.ReasonAlreadyArchived} {
		f.runArchiver()
		readCount := f.countSourceReads()
		if r := f.runArchiver(); r.Skipped[expectedReason] != 20 || readCount.Load() != 0 {
			t.Errorf("%d requests for source objects and %+v, expected none and %q", readCount.Load(), r.Stats, expectedReason)
		}
		f.s3.Clock.Advance(2 * policy.Day.Std())
	}
	// A lost bundle invalidates what earlier runs compared.
	f.archiveBucket.Delete(f.archiveBucket.Keys("a/bundles/")[0])
	if r := f.runArchiver(); r.Archived != 20 {
		t.Errorf("without the bundle: %+v", r.Stats)
	}
}

func TestARestoredObjectIsNotStoredTwiceAfterItsMarkerIsCleared(t *testing.T) {
	f := newFixture(t, "edited", "k")
	f.policy.Select.MinAge = 500 * policy.Day
	f.s3.Clock.Advance(501 * policy.Day.Std())
	f.runArchiver()
	f.s3.Clock.Advance(time.Hour)
	f.restoreKeys("edited", "k")
	f.logs.PutBytes("edited", []byte("THE BODY OF EDITED"))
	f.s3.Clock.Advance(501 * policy.Day.Std())
	f.requireNoError(f.openCatalog().CompactRestoreMarkers(t.Context(), f.s3.Clock.Now()))
	r := f.runArchiver()
	if versions := f.readVersions(); r.Deleted != 2 || len(versions["k"]) != 1 || len(versions["edited"]) != 2 {
		t.Errorf("got %+v", r.outcomes)
	}
}

func TestAChangedCtimeAloneNeitherStoresAFileAgainNorRereadsItTwice(t *testing.T) {
	f := newFixture(t)
	root := f.useDirectory("a", "b")
	f.policy.DeleteSource = false
	f.runArchiver()
	time.Sleep(20 * time.Millisecond) // The kernel's clock for ctime is coarse.
	f.requireNoError(os.Link(filepath.Join(root, "a"), filepath.Join(t.TempDir(), "snapshot")))
	f.requireNoError(os.Chmod(filepath.Join(root, "b"), 0o644))
	for _, expectedReadCount := range []int64{2, 0} {
		r := f.runArchiver()
		if readCount := f.sourceGetCount.Load(); r.Archived != 0 || readCount != expectedReadCount {
			t.Errorf("%d files were read, expected %d: %+v", readCount, expectedReadCount, r.Stats)
		}
	}
	f.policy.DeleteSource = true
	if r := f.runArchiver(); r.Archived != 0 || r.Deleted != 2 {
		t.Errorf("with deletion: %+v", r.Stats)
	}
}

func TestADirectorysChangedModeIsArchivedBeforeItsFilesAreDeleted(t *testing.T) {
	f := newFixture(t)
	root := f.useDirectory("hr/pay.csv")
	f.policy.DeleteSource = false
	f.runArchiver()
	f.requireNoError(os.Chmod(filepath.Join(root, "hr"), 0o700))
	f.policy.DeleteSource = true
	r := f.runArchiver()
	if parents := f.readVersions()["hr/pay.csv"][0].Attributes.File.Parents; r.Deleted != 1 || parents[len(parents)-1].Mode != 0o700 {
		t.Errorf("the newest copy has the directories %+v after %+v", parents, r.Stats)
	}
}

func TestGrowingFilesDoNotRepeatUploads(t *testing.T) {
	f := newFixture(t)
	root := f.useDirectory()
	f.policy.DeleteSource = false
	const stableSize, growingSize = 3 << 20, 9 << 20
	for i := range 4 {
		f.requireNoError(os.WriteFile(filepath.Join(root, fmt.Sprint(i, ".data")), randomBytes(stableSize), 0o644))
		f.requireNoError(os.WriteFile(filepath.Join(root, fmt.Sprint(i, ".log")), randomBytes(growingSize), 0o644))
	}
	f.afterSourceGet = func(key string) {
		if filepath.Ext(key) == ".log" {
			_ = os.Truncate(filepath.Join(root, key), growingSize+1) // On an error the file is archived, which fails the test.
		}
	}
	r := f.runArchiver()
	if uploadedBytes := f.s3.Counts().Total().BytesIn; r.Archived != 4 || r.Skipped[archiver.ReasonChanged] != 4 || uploadedBytes > 5*stableSize {
		t.Errorf("%d bytes were uploaded for %+v", uploadedBytes, r.Stats)
	}
}
