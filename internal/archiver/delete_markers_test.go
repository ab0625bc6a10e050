package archiver_test

import (
	"crypto/sha256"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/accesslog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/archiver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

func TestAsOfLeavesOutAKeyAfterItsOwnersDeleteMarker(t *testing.T) {
	f := newFixture(t)
	f.logs.Configure(enableVersioning)
	f.policy.NoncurrentVersions = true
	f.logs.PutBytes("k", []byte("1"))
	f.s3.Clock.Advance(time.Hour)
	beforeDelete := f.s3.Clock.Now()
	f.s3.Clock.Advance(time.Hour)
	f.logs.Delete("k")
	f.s3.Clock.Advance(time.Hour)
	f.runArchiver()
	versions := f.readVersions()["k"]
	if _, found := versions.Pick("", beforeDelete); !found {
		t.Error("the key is missing as of a time before its delete marker")
	}
	if _, found := versions.Pick("", f.s3.Clock.Now()); found {
		t.Error("the key is picked as of a time after its delete marker")
	}
	if _, found := versions.Pick("", time.Time{}); !found {
		t.Error("the key cannot be restored by name")
	}
}

// assertVisibleKeys checks the keys that a restore without a version or a time would return.
func (f *fixture) assertVisibleKeys(expected ...string) {
	f.Helper()
	var actual []string
	for key, versions := range f.readVersions() {
		if _, found := versions.Pick("", time.Time{}); found {
			actual = append(actual, key)
		}
	}
	slices.Sort(actual)
	if !slices.Equal(actual, expected) {
		f.Fatalf("the visible keys are %q, expected %q", actual, expected)
	}
}

func newVersionedFixture(t *testing.T, keys ...string) *fixture {
	f := newFixture(t)
	f.logs.Configure(enableVersioning)
	for _, key := range keys {
		f.logs.PutBytes(key, getBody(key))
	}
	return f
}

func TestAnOwnersDeleteMarkerHidesAnArchivedKey(t *testing.T) {
	for name, deleteAfter := range map[string]policy.Duration{"source deleted": 0, "source kept for delete_after": policy.Day} {
		t.Run(name, func(t *testing.T) {
			f := newVersionedFixture(t, "deleted", "kept")
			f.policy.DeleteAfter = deleteAfter
			f.policy.NoncurrentVersions = deleteAfter > 0
			f.runArchiver()
			f.s3.Clock.Advance(time.Hour)
			beforeDelete := f.s3.Clock.Now()
			f.s3.Clock.Advance(48 * time.Hour)
			f.logs.Delete("deleted")
			f.logs.Delete("never archived")
			for range 2 {
				f.runArchiver()
				f.assertVisibleKeys("kept")
			}
			if _, found := f.readVersions()["deleted"].Pick("", beforeDelete); !found {
				t.Error("the key is missing as of a time before its delete")
			}
			if markerFiles := f.archiveBucket.Keys("a/tombstones/markers/"); len(markerFiles) != 1 {
				t.Errorf("the marker files are %q, expected one", markerFiles)
			}
			f.logs.PutBytes("deleted", []byte("again"))
			f.runArchiver()
			f.assertVisibleKeys("deleted", "kept")
		})
	}
}

func TestArchiversOwnDeleteMarkersHideNothing(t *testing.T) {
	// The older version is not archived, so Archiver's marker stays above it.
	f := newVersionedFixture(t, "k", "k")
	f.runArchiver()
	f.runArchiver()
	f.assertVisibleKeys("k")
	// A lifecycle rule for noncurrent versions leaves the marker alone.
	for _, version := range f.logs.Versions("k") {
		if !version.DeleteMarker {
			f.logs.DeleteVersion("k", version.Version)
		}
	}
	f.runArchiver()
	f.assertVisibleKeys("k")
	f.s3.Clock.Advance(time.Minute)
	f.logs.Delete("k")
	f.runArchiver()
	f.assertVisibleKeys()
}

func TestOwnDeleteMarkerDatedAfterTheDateHeaderHidesNothing(t *testing.T) {
	const clockSkew = 2 * time.Second
	f := newVersionedFixture(t, "k", "k")
	f.s3.Clock.Advance(time.Minute)
	// The server that dates the marker is clockSkew ahead of the servers that answer the later requests.
	var advanceClock, rewindClock sync.Once
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if len(f.logs.Keys("k")) == 0 {
			rewindClock.Do(func() { f.s3.Clock.Advance(-clockSkew) })
		} else if r.Op == s3server.ListObjectVersions && len(f.archiveBucket.Keys("a/manifests/")) > 0 {
			advanceClock.Do(func() { f.s3.Clock.Advance(clockSkew) })
		}
		return s3server.Fault{}
	})
	f.runArchiver()
	f.s3.SetFaults(nil)
	f.s3.Clock.Advance(time.Minute)
	f.runArchiver()
	f.assertVisibleKeys("k")
}

func TestMarkersFromBeforeTheRecordsOfOwnMarkersHideNothing(t *testing.T) {
	f := newVersionedFixture(t, "k", "k")
	f.runArchiver()
	// Format 1 has no such records.
	for _, key := range f.archiveBucket.Keys("a/state/") {
		f.archiveBucket.Delete(key)
	}
	f.runArchiver()
	f.runArchiver()
	f.assertVisibleKeys("k")
}

func TestTheMarkersOfAnUnfinishedDeletionHideNothing(t *testing.T) {
	f := newVersionedFixture(t, "k", "k")
	f.s3.Clock.Advance(time.Minute)
	// Every listing after the marker fails, as if the process had stopped there.
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.ListObjectVersions && len(f.logs.Keys("k")) == 0 {
			return s3server.Fault{Status: http.StatusBadRequest, Code: "ProcessStopped"}
		}
		return s3server.Fault{}
	})
	f.runArchiver()
	f.s3.SetFaults(nil)
	_, err := f.tryRun(t.Context(), "concurrent job")
	f.requireNoError(err)
	f.assertVisibleKeys("k")
	f.runArchiver()
	f.assertNothingPending()
	f.assertVisibleKeys("k")
}

func TestAMarkerThatLifecycleMayHaveMadeLeavesTheKeyRestorable(t *testing.T) {
	f := newVersionedFixture(t, "expiring/k", "other/k")
	f.policy.DeleteSource = false
	f.logs.Configure(func(c *s3server.BucketConfig) {
		c.LifecycleXML = "<LifecycleConfiguration><Rule><Status>Enabled</Status><Filter><Prefix>expiring/</Prefix></Filter>" +
			"<Expiration><Days>1</Days></Expiration></Rule></LifecycleConfiguration>"
	})
	f.runArchiver()
	f.s3.Clock.Advance(48 * time.Hour)
	f.logs.Delete("expiring/k")
	f.logs.Delete("other/k")
	f.runArchiver()
	f.assertVisibleKeys("expiring/k")
	if _, found := f.readVersions()["expiring/k"].Pick("", f.s3.Clock.Now()); found {
		t.Error("the key is picked as of a time after its delete marker")
	}
}

func TestARoleThatCannotListVersionsStillArchives(t *testing.T) {
	f := newVersionedFixture(t, "k")
	f.policy.DeleteSource = false
	f.denyRequests(func(a s3server.Access) bool { return a.Action == "s3:ListBucketVersions" })
	f.runArchiver()
	f.assertArchived("k")
}

func TestRemovingTheOwnersDeleteMarkerMakesAKeptKeyVisibleAgain(t *testing.T) {
	for name, deleteAfter := range map[string]policy.Duration{"copy only": 0, "source kept for delete_after": policy.Day} {
		t.Run(name, func(t *testing.T) {
			f := newVersionedFixture(t, "k", "other")
			f.policy.DeleteSource, f.policy.DeleteAfter = deleteAfter > 0, deleteAfter
			f.runArchiver()
			f.s3.Clock.Advance(time.Hour)
			f.logs.Delete("k")
			f.runArchiver()
			f.assertVisibleKeys("other")
			for _, version := range f.logs.Versions("k") {
				if version.DeleteMarker {
					f.logs.DeleteVersion("k", version.Version)
				}
			}
			for _, expectedCount := range []int64{1, 0} {
				if r := f.runArchiver(); r.Archived != expectedCount {
					t.Errorf("%d objects were archived, expected %d", r.Archived, expectedCount)
				}
				f.assertVisibleKeys("k", "other")
			}
			f.assertArchived("k", "other")
		})
	}
}

func TestALoggedDeleteDoesNotHideAVersionWrittenInTheSameSecond(t *testing.T) {
	f := newVersionedFixture(t, "k")
	f.policy.NoncurrentVersions = true
	f.s3.Clock.Freeze()
	f.runArchiver()
	deleteTime := f.s3.Clock.Now().Truncate(time.Second).Add(time.Minute)
	f.s3.Clock.Set(deleteTime)
	f.logs.Delete("k")
	f.logs.PutBytes("k", []byte("noncurrent"))
	f.logs.PutBytes("k", []byte("current"))
	_, err := f.tryRun(t.Context(), "job")
	f.requireNoError(err)
	_, err = archiver.RecordLoggedDeletes(t.Context(), f.openCatalog(), f.policy.Source, []accesslog.Delete{{PossibleKeys: []string{"k"}, Time: deleteTime}})
	f.requireNoError(err)
	var unmarkedBodies []string
	for _, archived := range f.readVersions()["k"] {
		if archived.Marker == nil {
			unmarkedBodies = append(unmarkedBodies, f.readCopy(archived))
		}
	}
	if expected := []string{"current", "noncurrent"}; !slices.Equal(unmarkedBodies, expected) {
		t.Errorf("the copies without a marker are %q, expected %q", unmarkedBodies, expected)
	}
}

// recordDelete writes delete markers for key as a gateway or another run does.
func (f *fixture) recordDelete(key string, deletedAt time.Time) {
	_, err := f.openCatalog().RecordDeletes(f.Context(), []catalog.OwnerDelete{{Address: f.policy.Source.Join(key), DeletedAt: deletedAt}})
	if err != nil {
		f.Error(err)
	}
}

func TestASourceStaysIfAnotherProcessMarksItsCopyDuringTheRun(t *testing.T) {
	for name, scenario := range map[string]struct {
		prepare func(*fixture)
		// requestOp is the request for the source before which the marker is written.
		requestOp s3server.Op
	}{
		"restored over its delete": {requestOp: s3server.GetObject, prepare: func(f *fixture) {
			restored := []catalog.RestoredObject{{Address: "s3://logs/k", SHA256: sha256.Sum256(getBody("k"))}}
			f.requireNoError(f.openCatalog().WriteRestoreMarkers(f.Context(), restored, f.s3.Clock.Now()))
			f.logs.PutBytes("k", getBody("k"))
		}},
		// A log line does not always identify one key.
		"never deleted": {requestOp: s3server.HeadObject, prepare: func(*fixture) {}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "k")
			f.policy.DeleteSource = false
			f.runArchiver()
			f.s3.Clock.Advance(time.Minute)
			deletedAt := f.s3.Clock.Now()
			f.s3.Clock.Advance(time.Minute)
			scenario.prepare(f)
			f.policy.DeleteSource = true
			f.runBeforeRequest(func(r *s3server.Request) bool { return r.Op == scenario.requestOp && r.Key == "k" }, func() { f.recordDelete("k", deletedAt) })
			f.runArchiver()
			f.assertSources("k")
			f.runArchiver()
			f.assertSources()
			f.assertVisibleKeys("k")
		})
	}
}

func TestASourceStaysIfItsRowExpiresDuringTheRun(t *testing.T) {
	f := newFixture(t, "expired", "live")
	f.policy.DeleteSource = false
	committed := f.runArchiver().bundles[0]
	expired := f.readVersions()["expired"][0].Object
	f.policy.DeleteSource = true
	f.runBeforeRequest(func(r *s3server.Request) bool { return r.Op == s3server.HeadObject && r.Key == "expired" }, func() {
		if err := f.openCatalog().ExpireRows(t.Context(), committed, []store.Object{expired}); err != nil {
			t.Error(err)
		}
	})
	f.runArchiver()
	f.assertSources("expired")
}
