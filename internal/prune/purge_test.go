package prune_test

import (
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/legalhold"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func (f *fixture) placeHold(prefix string) {
	f.Helper()
	f.requireNoError(legalhold.Place(f.Context(), f.openCatalog().State(), legalhold.Holds{{Source: root, Prefix: prefix}}))
}

func (f *fixture) assertStored(b *catalog.Bundle, expected bool) {
	f.Helper()
	if isStored := len(f.bucket.Versions("a/"+b.Name())) > 0; isStored != expected {
		f.Fatalf("bundle %s: stored = %t, expected %t", b.ID, isStored, expected)
	}
}

// writeBundleTombstone stores a tombstone with a literal reason.
func (f *fixture) writeBundleTombstone(b *catalog.Bundle, reason string) {
	f.bucket.PutBytes("a/tombstones/bundles/"+b.ID+".jsonl", []byte(`{"bundle":"`+b.ID+`","reason":"`+reason+`"}`+"\n"))
}

// manifestFaults are the ways in which a manifest becomes unreadable.
var manifestFaults = map[string]func(f *fixture, key string){
	"lost":    func(f *fixture, key string) { f.bucket.Delete(key) },
	"corrupt": func(f *fixture, key string) { f.bucket.PutBytes(key, []byte(strings.Repeat("x", 100))) },
}

func TestALegalHoldKeepsATombstonedBundleWithoutAReadableManifest(t *testing.T) {
	for name, applyFault := range manifestFaults {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			b := f.commitBundle(standardClass, object{key: "audit/a", age: 2 * day})
			f.runPrune(newPolicy(policy.Retention{ExpireAfter: toDuration(1)}))
			f.placeHold("audit/")
			applyFault(f, f.openCatalog().ManifestKey(b.ID))
			f.advanceClock(16 * day)
			if report := f.tryPrune(&policy.Policy{}); report.Waiting[gc.WaitLegalHold] != 1 {
				t.Errorf("Waiting = %v, expected a legal hold", report.Waiting)
			}
			f.assertStored(b, true)
			f.requireNoError(legalhold.Update(t.Context(), f.openCatalog().State(), func(legalhold.Holds) legalhold.Holds { return nil }))
			f.runPrune(&policy.Policy{})
			f.assertStored(b, false)
		})
	}
}

func TestTheLastCopyOfAReplacedBundleIsKept(t *testing.T) {
	for name, applyFault := range map[string]func(f *fixture, old, replacement *catalog.Bundle){
		"replacement and its manifest lost": func(f *fixture, _, replacement *catalog.Bundle) {
			f.bucket.Delete("a/" + replacement.Name())
			f.bucket.Delete(f.openCatalog().ManifestKey(replacement.ID))
		},
		"replacement's manifest lost": func(f *fixture, _, replacement *catalog.Bundle) {
			f.bucket.Delete(f.openCatalog().ManifestKey(replacement.ID))
		},
		"both manifests lost": func(f *fixture, old, replacement *catalog.Bundle) {
			f.bucket.Delete(f.openCatalog().ManifestKey(old.ID))
			f.bucket.Delete(f.openCatalog().ManifestKey(replacement.ID))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			old := f.commitBundle(standardClass, newObjects("a", "b")...)
			f.eraseKeys("a")
			applyFault(f, old, f.listCopies()[0].Bundle)
			f.advanceClock(16 * day)
			report := f.tryPrune(&policy.Policy{})
			if f.assertStored(old, true); len(report.Problems) == 0 {
				t.Error("the report names no problem")
			}
		})
	}
}

func TestABundleThatReindexTombstonedIsPurgedOnlyWhileItsObjectsAreElsewhere(t *testing.T) {
	for _, reason := range []string{"archived again", "archived_again"} {
		for _, isCopyLost := range []bool{false, true} {
			f := newFixture(t)
			old := f.commitBundle(standardClass, newObjects("a")...)
			other := f.commitBundle(standardClass, object{key: "a", age: f.getTime().Sub(old.ModifiedTo)})
			f.writeBundleTombstone(old, reason)
			if isCopyLost {
				f.bucket.Delete("a/" + other.Name())
			}
			f.advanceClock(16 * day)
			f.tryPrune(&policy.Policy{})
			f.assertStored(old, isCopyLost)
		}
	}
}

func TestABundleWithAnUnknownTombstoneReasonIsKept(t *testing.T) {
	f := newFixture(t)
	b := f.commitBundle(standardClass, newObjects("a")...)
	f.writeBundleTombstone(b, "migrated")
	f.advanceClock(16 * day)
	report := f.tryPrune(&policy.Policy{})
	if f.assertStored(b, true); len(report.Problems) != 1 || !strings.Contains(report.Problems[0], `"migrated"`) {
		t.Errorf("Problems = %q", report.Problems)
	}
}

func TestAnExpiredReplacementOutlastsTheBundleThatItSuperseded(t *testing.T) {
	f := newFixture(t)
	old := f.commitBundle(standardClass, newObjects("a", "b")...)
	f.eraseKeys("a")
	replacement := f.listCopies()[0].Bundle
	f.bucket.Update("a/"+old.Name(), func(o *s3server.Object) { o.LockMode, o.LockUntil = "GOVERNANCE", f.getTime().Add(40*day) })
	f.advanceClock(2 * day)
	f.runPrune(newPolicy(policy.Retention{ExpireAfter: toDuration(1)}))
	f.advanceClock(20 * day)
	f.runPrune(&policy.Policy{})
	f.assertStored(replacement, true)
	f.advanceClock(20 * day)
	if f.runPrune(&policy.Policy{}); f.countVersions("bundles/") != 0 {
		t.Errorf("the purge left %q", f.bucket.Keys("a/bundles/"))
	}
}

func TestAnOrphanThatOnceHadAManifestIsKept(t *testing.T) {
	f := newFixture(t)
	b := f.commitBundle(standardClass, newObjects("a")...)
	// The writer hasCrashed between storing the manifest and marking its pending record as committed.
	f.bucket.PutBytes("a/state/pending/"+b.ID+".json", []byte(`{"format":"tar","owner":{"job":"dead"}}`))
	f.bucket.Delete(f.openCatalog().ManifestKey(b.ID))
	f.advanceClock(16 * day)
	f.tryPrune(&policy.Policy{})
	f.assertStored(b, true)
}

func TestRetentionAppliesToBundlesOfPreviousNames(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(catalog.DraftOptions{Policy: "before"}, object{key: "a", age: 2 * day})
	f.commitBundle(catalog.DraftOptions{Policy: "other"}, object{key: "b", age: 2 * day})
	p := newPolicy(policy.Retention{ExpireAfter: toDuration(1)})
	p.Name, p.PreviousNames = "after", []string{"before"}
	f.runPrune(p)
	f.assertKeys("b")
}

func TestAStoredRecordHasCodesAndAFormat1RecordIsRead(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(standardClass, newObjects("a", "b")...)
	key := "a/state/erasures/" + f.eraseKeys("a").ID + ".json"
	stored, _ := f.bucket.Get(key)
	if !strings.Contains(string(stored.Body), `"waits_for":"grace_period"`) {
		t.Errorf("stored record = %s", stored.Body)
	}
	for _, value := range []string{"grace_period", "grace period"} {
		f.bucket.PutBytes(key, []byte(strings.ReplaceAll(string(stored.Body), "grace_period", value)))
		if counts, _ := f.listRecords()[0].SummarizeDelays(); counts[gc.WaitPurgeDelay] != 1 {
			t.Errorf("waits_for %q is read as %v", value, counts)
		}
	}
}

// A repack's input gets the reason "expired" if a concurrent prune writes its tombstone first.
func TestBundlesThatOverlapEachOthersExpiredInputsArePurged(t *testing.T) {
	f := newFixture(t)
	modifiedAt := f.getTime()
	commitCopy := func(supersedes ...string) *catalog.Bundle {
		return f.commitBundle(catalog.DraftOptions{Supersedes: supersedes}, object{key: "a", age: f.getTime().Sub(modifiedAt)})
	}
	for range 2 {
		input := commitCopy()
		f.writeBundleTombstone(input, "expired")
		f.writeBundleTombstone(commitCopy(input.ID), "archived_again")
	}
	f.advanceClock(16 * day)
	f.runPrune(&policy.Policy{}) // It deadlocks if two purges wait for each other.
	if f.countVersions("bundles/") != 0 {
		t.Errorf("the purge left %q", f.bucket.Keys("a/bundles/"))
	}
}

func TestALastCopyCheckFollowsARepackDuringThePrune(t *testing.T) {
	f := newFixture(t)
	expired := f.commitBundle(standardClass, newObjects("z")...)
	original := f.commitBundle(standardClass, newObjects("a")...)
	commitCopy := func(supersedes ...string) *catalog.Bundle {
		return f.commitBundle(catalog.DraftOptions{Supersedes: supersedes}, object{key: "a", age: f.getTime().Sub(original.ModifiedTo)})
	}
	second := commitCopy()
	f.writeBundleTombstone(expired, "expired")
	f.writeBundleTombstone(original, "archived_again")
	f.advanceClock(16 * day)
	purger := gc.NewPurger(f.openCatalog(), gc.Options{})
	_, err := purger.Purge(t.Context(), expired.ID, false) // This loads the inventory.
	f.requireNoError(err)
	commitCopy(second.ID)
	f.requireNoError(f.openCatalog().TombstoneBundle(t.Context(), second, catalog.Replaced))
	_, err = purger.Purge(t.Context(), original.ID, false)
	f.requireNoError(err)
	f.assertStored(original, false)
}
