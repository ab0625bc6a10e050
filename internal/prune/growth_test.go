package prune_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// countIdlePruneRequests builds dayCount days of history, each with a run, an erasure and an expiry, and returns the
// number of requests of a prune with nothing due.
func countIdlePruneRequests(t *testing.T, dayCount int) int64 {
	f := newFixture(t)
	for i := range dayCount {
		f.commitBundle(standardClass, newObjects(fmt.Sprint("erased/", i), fmt.Sprint("kept/", i))...)
		f.eraseKeys(fmt.Sprint("erased/", i))
		f.commitBundle(inClass(policy.DeepArchive), object{key: fmt.Sprint("expired/", i), ttl: "1d"})
		f.advanceClock(day)
	}
	p := newPolicy(policy.Retention{TTLTag: "ttl"})
	for range 2 {
		f.advanceClock(16 * day)
		f.runPrune(p)
	}
	f.advanceClock(day)
	var requestCount atomic.Int64
	f.server.SetFaults(func(*s3server.Request) s3server.Fault {
		requestCount.Add(1)
		return s3server.Fault{}
	})
	if report := f.runPrune(p); report.Waiting[gc.WaitMinimumDuration] != dayCount || len(report.Erasures) > 0 {
		t.Fatalf("report = %+v, expected %d bundles within their minimum storage duration and no open erasure", report, dayCount)
	}
	return requestCount.Load()
}

func TestAnIdlePruneCostsAtMostTwiceTheRequestsAtTenTimesTheHistory(t *testing.T) {
	short := countIdlePruneRequests(t, 3)
	long := countIdlePruneRequests(t, 30)
	t.Logf("%d requests after 3 days, %d after 30", short, long)
	if long > 2*short {
		t.Error("the request count grows with the history")
	}
}

func TestDailyExpiryKeepsFewTombstoneFiles(t *testing.T) {
	const dayCount = 40
	f := newFixture(t)
	var objects []object
	var remainingKeys []string
	for i := range dayCount + 1 {
		objects = append(objects, object{key: fmt.Sprintf("%02d", i), age: time.Duration(100-i) * day})
		remainingKeys = append(remainingKeys, objects[i].key)
	}
	b := f.commitBundle(inClass(policy.DeepArchive), objects...)
	for i := range dayCount {
		listedBefore, err := f.openCatalog().ListTombstones(t.Context())
		f.requireNoError(err)
		if report := f.runPrune(newPolicy(policy.Retention{ExpireAfter: toDuration(100)})); report.Expired.ObjectCount != 1 {
			t.Fatalf("day %d: expired %+v, expected one object", i, report.Expired)
		}
		f.assertKeys(remainingKeys[i+1:]...)
		// listedBefore may name files that the prune has merged and deleted.
		rows, err := listedBefore.FilterLiveRows(t.Context(), b, []manifest.Row{{Key: "00"}})
		if err != nil || i > 0 && len(rows) > 0 {
			t.Fatalf("day %d: tombstones from before the prune leave %v, %v", i, rows, err)
		}
		if fileCount := f.countVersions("tombstones/rows/"); fileCount > 16 {
			t.Fatalf("day %d: %d row tombstone files, expected at most 16", i, fileCount)
		}
		f.advanceClock(day)
	}
}

func TestDailyErasuresFromOneBundleShareRepacks(t *testing.T) {
	const dayCount = 45
	f := newFixture(t)
	objects := newObjects("kept")
	for i := range dayCount {
		objects = append(objects, object{key: fmt.Sprint("user/", i), body: secret})
	}
	f.commitBundle(inClass(policy.Glacier), objects...)
	var copyCount atomic.Int64
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.PutObject && strings.HasPrefix(r.Key, "a/manifests/") {
			copyCount.Add(1)
		}
		return s3server.Fault{}
	})
	promised := map[string]time.Time{}
	for i := range dayCount {
		result := f.eraseKeys(fmt.Sprint("user/", i))
		promised[result.ID] = result.CompleteAt
		f.advanceClock(day)
		f.runPrune(&policy.Policy{})
	}
	f.completeErasures(day)
	t.Logf("%d copies written", copyCount.Load())
	if copyCount.Load() > 6 {
		t.Error("expected at most 6 copies")
	}
	for _, record := range f.listRecords() {
		if record.CompleteAt.Sub(record.UpTo) > 30*day || record.CompleteAt.Sub(promised[record.ID]).Abs() > 3*day {
			t.Errorf("the erasure of %s, promised for %s, was complete at %s", record.UpTo, promised[record.ID], record.CompleteAt)
		}
	}
	f.assertNoTrace(secret)
	f.assertBodies("kept")
}
