package prune_test

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/erasure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/prune"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// crashAtRequest makes the nth request from now the last that takes effect; its reply is lost, and so is all that follows.
func (f *fixture) crashAtRequest(n int64) (hasCrashed func() bool) {
	var count atomic.Int64
	f.server.SetFaults(func(*s3server.Request) s3server.Fault {
		if at := count.Add(1); at >= n {
			return s3server.Fault{Status: 400, Code: "InvalidRequest", Apply: at == n}
		}
		return s3server.Fault{}
	})
	return func() bool {
		f.server.SetFaults(nil)
		return count.Load() >= n
	}
}

// crashAtEveryRequest runs a history once for each of its requests, until it ends before its crash.
func crashAtEveryRequest(t *testing.T, atLeast int64, history func(f *fixture, crashAt int64) (crashed bool)) {
	t.Parallel()
	n := int64(1)
	defer func() {
		if t.Failed() {
			t.Logf("with a crash at request %d", n)
		}
	}()
	for history(newFixture(t), n) {
		n++
	}
	if n < atLeast {
		t.Errorf("the history had only %d requests", n)
	}
}

func TestAnErasureSurvivesACrashAtEveryRequest(t *testing.T) {
	crashAtEveryRequest(t, 80, func(f *fixture, crashAt int64) bool {
		f.commitBundle(standardClass, object{key: "a", body: secret}, object{key: "b"})
		first, second := f.openCatalog(), f.openCatalog()
		hasCrashed := f.crashAtRequest(crashAt)
		result, err := erasure.Erase(t.Context(), first, newRequest("a"), f.getErasureOptions())
		if err == nil {
			f.advanceClock(16 * day)
			_, _ = erasure.Advance(t.Context(), second, f.getErasureOptions())
		}
		crashed := hasCrashed()
		if hidden := f.countVersions("tombstones/erasures/") > 0; !hidden && result == nil {
			f.assertKeys("a", "b")
			return crashed
		}
		f.assertKeys("b")
		f.advanceClock(2 * lease.Duration)
		f.completeErasures(16 * day)
		f.assertNoTrace(secret)
		f.assertBodies("b")
		return crashed
	})
}

func TestAPruneSurvivesACrashAtEveryRequest(t *testing.T) {
	p := newPolicy(policy.Retention{ExpireAfter: toDuration(3000), Transitions: []policy.Transition{{After: toDuration(1), StorageClass: policy.GlacierIR}}})
	crashAtEveryRequest(t, 30, func(f *fixture, crashAt int64) bool {
		large := generateRandomText(200 << 10)
		f.commitBundle(standardClass, object{key: "a", body: secret, age: 4000 * day}, object{key: "b", body: large})
		f.advanceClock(2 * day)
		c := f.openCatalog()
		hasCrashed := f.crashAtRequest(crashAt)
		_, _ = prune.Run(t.Context(), c, p, prune.Options{})
		crashed := hasCrashed()
		if !slices.ContainsFunc(f.listCopies(), func(c catalog.Copy) bool { return c.Key == "b" }) {
			t.Fatal("a live object is hidden")
		}
		for range 2 {
			f.advanceClock(16 * day)
			f.runPrune(p)
		}
		f.assertNoTrace(secret)
		f.assertBodies(large)
		if bundles := f.bucket.Versions("a/bundles/"); len(bundles) != 1 || bundles[0].StorageClass != "GLACIER_IR" {
			t.Fatalf("the archive holds %q", f.bucket.Keys(""))
		}
		return crashed
	})
}

// Each expired bundle's manifest is the only proof that an older bundle has no last copy.
func TestAPurgeOfDependentBundlesSurvivesACrashAtEveryRequest(t *testing.T) {
	crashAtEveryRequest(t, 60, func(f *fixture, crashAt int64) bool {
		archivedAgain := f.commitBundle(standardClass, newObjects("a")...)
		replaced := f.commitBundle(standardClass, newObjects("b")...)
		successor := f.commitBundle(catalog.DraftOptions{Supersedes: []string{replaced.ID}},
			object{key: "a", age: f.getTime().Sub(archivedAgain.ModifiedTo)}, object{key: "b", age: f.getTime().Sub(replaced.ModifiedTo)})
		c := f.openCatalog()
		f.requireNoError(c.ExpireRows(t.Context(), successor, []store.Object{{Key: secret}}))
		f.requireNoError(c.TombstoneBundle(t.Context(), archivedAgain, catalog.ArchivedAgain))
		f.requireNoError(c.TombstoneBundle(t.Context(), replaced, catalog.Replaced))
		f.requireNoError(c.TombstoneBundle(t.Context(), successor, catalog.Expired))
		f.advanceClock(16 * day)
		purger := gc.NewPurger(f.openCatalog(), gc.Options{})
		hasCrashed := f.crashAtRequest(crashAt)
		_, err := purger.Purge(t.Context(), successor.ID, false)
		crashed := hasCrashed()
		if !crashed && (err != nil || f.countVersions("bundles/") > 0) {
			t.Fatalf("the purge returned %v and left %q", err, f.bucket.Keys("a/bundles/"))
		}
		f.runPrune(&policy.Policy{})
		if f.countVersions("bundles/")+f.countVersions("manifests/")+len(f.bucket.Keys("a/tombstones/")) > 0 {
			t.Fatalf("the next prune left %q", f.bucket.Keys(""))
		}
		f.assertNoTrace(secret) // A row tombstone contains a key.
		return crashed
	})
}

func TestAPruneCompletesAnInterruptedRemovalOfState(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(standardClass, newObjects("a")...)
	documents := f.openCatalog().State()
	// A prune's role may not delete the last of these, and the second is written again.
	const removed, rewritten, protected = layout.PendingCommits + "1.deletion.json", layout.PendingCommits + "2.deletion.json", layout.OwnMarkers + "1"
	for name, content := range map[string]string{removed: secret, rewritten: "", protected: ""} {
		f.requireNoError(documents.WriteJSON(t.Context(), name, content))
		hasCrashed := f.crashAtRequest(2)
		if err := documents.Remove(t.Context(), name); !hasCrashed() || err == nil {
			t.Fatalf("Remove(%q) returned %v, expected a crash", name, err)
		}
	}
	f.requireNoError(documents.WriteJSON(t.Context(), rewritten, ""))
	f.runPrune(&policy.Policy{})
	f.assertNoTrace(secret)
	if len(f.bucket.Keys("a/state/"+rewritten)) != 1 || len(f.bucket.Versions("a/state/"+protected)) != 2 {
		t.Errorf("the prune changed %q or %q", rewritten, protected)
	}
}
