package prune_test

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/legalhold"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/prune"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func TestWhatExpires(t *testing.T) {
	all := []object{
		{key: "app/held/old", age: 400 * day}, {key: "app/new"}, {key: "app/old", age: 400 * day},
		{key: "app/old-kept", age: 400 * day, ttl: "never"}, {key: "app/old-typo", age: 400 * day, ttl: "30"},
		{key: "app/short", age: 2 * day, ttl: "1d"}, {key: "web/old", age: 400 * day},
	}
	for name, c := range map[string]struct {
		rules policy.Retention
		left  string
	}{
		"by age":       {policy.Retention{ExpireAfter: toDuration(365)}, "app/held/old app/new app/short web/old"},
		"by tag":       {policy.Retention{TTLTag: "ttl", ExpireAfter: toDuration(365)}, "app/held/old app/new app/old-kept app/old-typo web/old"},
		"by date":      {policy.Retention{ExpireOn: time.Now().Add(day)}, "app/held/old web/old"},
		"by partition": {policy.Retention{ExpirePartitionsAfter: toDuration(2), TTLTag: "ttl"}, "app/held/old web/old"},
		"not yet":      {policy.Retention{ExpirePartitionsAfter: toDuration(3), ExpireOn: time.Now().Add(4 * day)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.commitBundle(catalog.DraftOptions{Policy: "app"}, all...)
			f.commitBundle(catalog.DraftOptions{Policy: "other"}, object{key: "app/theirs", age: 400 * day})
			f.server.Clock.Set(f.listCopies()[0].Bundle.FirstArchivedAt().Truncate(day).Add(3*day + time.Hour))
			c.rules.LegalHolds = []string{"held/"}
			p := &policy.Policy{Name: "app", Source: root + "app", Retention: &c.rules}

			before := f.countVersions("")
			dryRun, err := prune.Run(t.Context(), f.openCatalog(), p, prune.Options{DryRun: true})
			if f.requireNoError(err); f.countVersions("") != before {
				t.Errorf("the dry run left %q", f.bucket.Keys(""))
			}
			report := f.runPrune(p)
			var left []string
			for _, seen := range f.listCopies() {
				if seen.Key != "app/theirs" {
					left = append(left, seen.Key)
				}
			}
			if actual := strings.Join(left, " "); c.left != "" && actual != c.left || c.left == "" && len(left) != len(all) || len(left) != len(f.listCopies())-1 {
				t.Errorf("left %q of %d, expected %q and the other policy's", actual, len(f.listCopies()), c.left)
			}
			if expected := int64(len(all) - len(left)); report.Expired.ObjectCount != expected || dryRun.Expired != report.Expired || f.runPrune(p).Expired.ObjectCount != 0 {
				t.Errorf("expired %+v after a dryRun of %+v, expected %d once", report.Expired, dryRun.Expired, expected)
			}
		})
	}
}

func TestExpiryHidesOnTimeAndDeletesWhenThatIsFree(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(inClass(policy.DeepArchive), newObjects("a", "b")...)
	p := newPolicy(policy.Retention{ExpireAfter: toDuration(10)})
	f.advanceClock(10*day - time.Minute)
	f.runPrune(p)
	f.assertKeys("a", "b")
	f.advanceClock(time.Minute)
	f.runPrune(p)
	f.assertKeys()
	for _, step := range []struct {
		after time.Duration
		waits gc.Wait
	}{{14 * day, gc.WaitPurgeDelay}, {155 * day, gc.WaitMinimumDuration}} {
		f.advanceClock(step.after)
		if report := f.runPrune(p); report.Waiting[step.waits] != 1 || f.countVersions("bundles/") != 1 {
			t.Fatalf("report = %+v, expected a wait for the %s", report, step.waits)
		}
	}
	f.advanceClock(3 * day)
	if f.runPrune(p); f.countVersions("bundles/")+f.countVersions("manifests/")+f.countVersions("tombstones/") != 0 {
		t.Errorf("the purge left %+v", f.bucket.Versions(""))
	}
}

func TestAPurgeWaitsForObjectLock(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(catalog.DraftOptions{Lock: &policy.ObjectLock{Mode: policy.Governance, For: toDuration(40)}}, object{key: "a", age: 2 * day})
	p := newPolicy(policy.Retention{ExpireAfter: toDuration(1)})
	f.runPrune(p)
	f.advanceClock(39 * day)
	if report := f.runPrune(p); report.Waiting[gc.WaitObjectLock] != 1 || f.countVersions("bundles/") != 1 {
		t.Errorf("report = %+v with %d versions", report, f.countVersions("bundles/"))
	}
	f.advanceClock(2 * day)
	if f.runPrune(p); f.countVersions("bundles/") != 0 {
		t.Errorf("the purge left %q", f.bucket.Keys(""))
	}
}

func TestMaxVersionsKeepsTheNewestAndCountsARepeatOnce(t *testing.T) {
	f := newFixture(t)
	p := newPolicy(policy.Retention{MaxVersions: 2})
	f.commitBundle(standardClass, object{key: "k", body: "one"}, object{key: "only"})
	f.commitBundle(standardClass, object{key: "k", body: "one", age: time.Second})
	f.commitBundle(standardClass, object{key: "k", body: "two"})
	f.commitBundle(standardClass, object{key: "k", body: "two", age: time.Second})
	f.runPrune(p)
	f.assertBodies("two", "one", "only")

	newest := f.commitBundle(standardClass, object{key: "k", body: "three"})
	marker := f.bucket.Versions("a/" + newest.Name())[0]
	f.bucket.Delete(marker.Key)
	if report := f.tryPrune(p); len(report.Problems) != 1 || report.Expired.ObjectCount != 0 {
		t.Errorf("without the newest bundle, report = %+v", report)
	}
	f.bucket.DeleteVersion(marker.Key, f.bucket.Versions(marker.Key)[0].Version)
	f.runPrune(p)
	f.assertBodies("three", "two", "only")
}

func TestAnObjectThatWasArchivedAgainWithATTLDoesNotComeBack(t *testing.T) {
	f := newFixture(t)
	p := newPolicy(policy.Retention{TTLTag: "ttl"})
	f.commitBundle(standardClass, object{key: "k"})
	f.commitBundle(standardClass, object{key: "k", age: time.Second, ttl: "5d"})
	f.advanceClock(6 * day)
	f.runPrune(p)
	f.assertKeys()
}

func TestAManifestIsReadOnlyWhenSomethingInItIsDue(t *testing.T) {
	for name, c := range map[string]struct {
		rules policy.Retention
		// reads are those of the first prune, the second, and one when a bundle is partly due.
		reads [3]int64
	}{
		"by age":      {policy.Retention{ExpireAfter: toDuration(100)}, [3]int64{0, 0, 1}},
		"by tag":      {policy.Retention{ExpireAfter: toDuration(100), TTLTag: "ttl"}, [3]int64{10, 0, 1}},
		"by versions": {policy.Retention{ExpireAfter: toDuration(100), MaxVersions: 1}, [3]int64{20, 0, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			const bundles = 10
			for i := range bundles {
				f.commitBundle(standardClass, object{key: fmt.Sprint(i, "/a"), age: time.Duration(10*i) * day}, object{key: fmt.Sprint(i, "/b")}, object{key: fmt.Sprint(i, "/c")})
			}
			f.requireNoError(f.openCatalog().RebuildIndex(t.Context()))
			var reads atomic.Int64
			f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
				if r.Op == s3server.GetObject && strings.Contains(r.Key, "manifests/") {
					reads.Add(1)
				}
				return s3server.Fault{}
			})
			for i, expected := range c.reads {
				reads.Store(0)
				if f.runPrune(newPolicy(c.rules)); reads.Load() != expected {
					t.Errorf("prune %d read %d manifests, expected %d", i+1, reads.Load(), expected)
				}
				f.advanceClock(6 * day)
			}
		})
	}
}

func TestATransitionWaitsUntilItIsFreeAndKeepsTheRest(t *testing.T) {
	f := newFixture(t)
	p := newPolicy(policy.Retention{Transitions: []policy.Transition{{After: toDuration(30), StorageClass: policy.DeepArchive}}})
	f.commitBundle(inClass(policy.Glacier), object{key: "a"})
	f.commitRaw(policy.Glacier, object{key: "raw", body: "large"})
	before := f.listCopies()
	f.advanceClock(74 * day)
	if report := f.runPrune(p); report.Retrieving.BundleCount != 0 {
		t.Errorf("within the minimum duration, report = %+v", report)
	}
	f.advanceClock(2 * day)
	retrieving := f.runPrune(p).Retrieving
	f.advanceClock(day)
	if report := f.runPrune(p); retrieving.BundleCount != 2 || report.Transitioned.BundleCount != 2 {
		t.Errorf("retrieved %+v, and then report = %+v", retrieving, report)
	}
	for i, c := range f.listCopies() {
		stored, _ := f.bucket.Get("a/" + c.Bundle.Name())
		if c.Bundle.StorageClass != policy.DeepArchive || stored.StorageClass != "DEEP_ARCHIVE" ||
			c.Bundle.ArchivedOn() != before[i].Bundle.ArchivedOn() || !c.ObservedAt.Equal(before[i].ObservedAt) {
			t.Errorf("%+v in %+v became %+v in %+v", before[i].Row, before[i].Bundle, c.Row, c.Bundle)
		}
	}
	f.assertBodies("a", "large")
}

func TestNothingMovesToAClassWhoseMinimumItWouldNotLiveToUse(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(standardClass, object{key: "a", body: generateRandomText(4 << 20)})
	f.advanceClock(31 * day)
	rules := policy.Retention{ExpireAfter: toDuration(35), Transitions: []policy.Transition{{After: toDuration(30), StorageClass: policy.GlacierIR}}}
	if report := f.runPrune(newPolicy(rules)); report.Transitioned.BundleCount != 0 {
		t.Errorf("report = %+v", report)
	}
	rules.ExpireAfter = toDuration(1000)
	if report := f.runPrune(newPolicy(rules)); report.Transitioned.BundleCount != 1 {
		t.Errorf("with years to live, report = %+v", report)
	}
}

func TestASparseBundleIsRepackedOnlyIfThatPays(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(standardClass, object{key: "a", body: generateRandomText(2 << 20), ttl: "1d"}, object{key: "b"})
	f.commitBundle(standardClass, object{key: "c", body: generateRandomText(2 << 20), ttl: "1d"}, object{key: "d", ttl: "10d"})
	f.commitBundle(standardClass, object{key: "e", body: generateRandomText(2 << 10), ttl: "1d"}, object{key: "f"})
	f.advanceClock(2 * day)
	if report := f.runPrune(newPolicy(policy.Retention{TTLTag: "ttl"})); report.Repacked.BundleCount != 1 || len(f.listCopies()[0].Bundle.Supersedes) != 1 {
		t.Errorf("report = %+v", report)
	}
	f.assertBodies("b", "d", "f")
}

func TestTinyBundlesAreMergedWithinTheirGroupAndPartitionIfThatPays(t *testing.T) {
	f := newFixture(t)
	f.server.Clock.Set(f.getTime().Truncate(day).Add(day))
	var expected []string
	add := func(class policy.StorageClass, prefix string) {
		for i := range 8 {
			expected = append(expected, fmt.Sprint(prefix, i))
			f.commitBundle(inClass(class), object{key: expected[len(expected)-1]})
		}
	}
	add(policy.StandardIA, "a/")
	add(policy.StandardIA, "b/")
	add(policy.DeepArchive, "c/")
	f.advanceClock(day)
	add(policy.StandardIA, "b/next-day-")
	f.advanceClock(200 * day)
	p := policy.Policy{Source: root, Bundle: policy.Bundle{GroupBy: "prefix:1"}}.WithDefaults()
	report := f.runPrune(&p)
	bundles := map[string]bool{}
	for _, c := range f.listCopies() {
		bundles[c.Bundle.ID] = true
	}
	if report.Repacked.BundleCount != 24 || report.Retrieving.BundleCount != 0 || len(bundles) != 3+8 || len(f.listCopies()) != len(expected) {
		t.Errorf("%d bundles are left, and report = %+v", len(bundles), report)
	}
}

var expiryCacheKey = regexp.MustCompile(`state/prune/[0-9a-f]{32}\.json$`)

func TestAHoldThatIsPlacedDuringAPruneBindsIt(t *testing.T) {
	f := newFixture(t)
	p := newPolicy(policy.Retention{ExpireAfter: toDuration(365)})
	f.commitBundle(standardClass, object{key: "audit/retired", age: 400 * day})
	f.runPrune(p)
	f.advanceClock(16 * day)
	f.commitBundle(standardClass, object{key: "audit/whole", age: 400 * day})
	f.commitBundle(standardClass, object{key: "audit/row", age: 400 * day}, object{key: "audit/young"})
	var once sync.Once
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.GetObject && expiryCacheKey.MatchString(r.Key) { // The expirer has read the holds by now.
			once.Do(func() {
				f.requireNoError(legalhold.Place(t.Context(), f.openCatalog().State(), legalhold.Holds{{Source: root, Prefix: "audit/"}}))
			})
		}
		return s3server.Fault{}
	})
	if r := f.runPrune(p); r.Purged.BundleCount > 0 || len(f.findKeysContaining("audit/retired")) == 0 {
		t.Errorf("purged %+v", r.Purged)
	}
	f.assertKeys("audit/row", "audit/whole", "audit/young")
}

func TestPrunesThatAreFarApartRetrieveForLongEnough(t *testing.T) {
	p := newPolicy(policy.Retention{Transitions: []policy.Transition{{After: toDuration(100), StorageClass: policy.DeepArchive}}})
	for _, apart := range []time.Duration{4 * day, 7 * day, 91 * day} {
		f := newFixture(t)
		f.commitBundle(inClass(policy.Glacier), newObjects("a")...)
		for start := f.getTime(); f.getTime().Sub(start) < 100*day+3*apart; f.advanceClock(apart) {
			f.runPrune(p)
		}
		if class, retrievals := f.listCopies()[0].Bundle.StorageClass, f.server.Counts().Ops[s3server.RestoreObject].Requests; class != policy.DeepArchive || retrievals != 1 {
			t.Errorf("prunes %s apart: the bundle is in %s after %d retrievals", apart, class, retrievals)
		}
	}
}

func TestPrunesThatAreFarApartCompleteAnErasure(t *testing.T) {
	for _, apart := range []time.Duration{4 * day, 7 * day, 30 * day} {
		f := newFixture(t)
		f.commitBundle(inClass(policy.DeepArchive), newObjects("erased", "kept")...)
		f.eraseKeys("erased")
		f.completeErasures(apart)
		// Only the retrieval that the erasure itself asks for is too short.
		if retrievals := f.server.Counts().Ops[s3server.RestoreObject].Requests; retrievals > 2 {
			t.Errorf("prunes %s apart: %d retrievals", apart, retrievals)
		}
	}
}

func TestOneLongPauseDoesNotMakeLaterTransitionsTooExpensive(t *testing.T) {
	f := newFixture(t)
	p := newPolicy(policy.Retention{ExpireAfter: toDuration(1000), Transitions: []policy.Transition{{After: toDuration(100), StorageClass: policy.DeepArchive}}})
	f.commitBundle(inClass(policy.Glacier), object{key: "a", body: generateRandomText(60 << 20)})
	for _, wait := range []time.Duration{101 * day, 120 * day, day, day} {
		f.advanceClock(wait)
		f.runPrune(p)
	}
	if class := f.listCopies()[0].Bundle.StorageClass; class != policy.DeepArchive {
		t.Errorf("the bundle is in %s", class)
	}
}

func TestAnExpiredBundleOutlastsTheBundleThatWasArchivedAgainInIt(t *testing.T) {
	f := newFixture(t)
	original := f.commitBundle(standardClass, newObjects("audit/a")...)
	second := f.commitBundle(standardClass, object{key: "audit/a", age: f.getTime().Sub(original.ModifiedTo)})
	f.requireNoError(f.openCatalog().TombstoneBundle(t.Context(), second, catalog.Expired))
	f.advanceClock(10 * day)
	f.requireNoError(f.openCatalog().TombstoneBundle(t.Context(), original, catalog.ArchivedAgain))
	f.advanceClock(10 * day)
	if r := f.runPrune(&policy.Policy{}); r.Purged.BundleCount != 0 {
		t.Fatalf("purged %d bundles within the original's purge delay, expected 0", r.Purged.BundleCount)
	}
	f.advanceClock(10 * day)
	if r := f.runPrune(&policy.Policy{}); r.Purged.BundleCount != 2 {
		t.Errorf("purged %d bundles, expected 2; waiting: %v", r.Purged.BundleCount, r.Waiting)
	}
}

func TestABundleThatWasArchivedAgainHoldsNoLastCopy(t *testing.T) {
	f := newFixture(t)
	lost := f.commitBundle(standardClass, newObjects("audit/a")...)
	f.commitBundle(standardClass, object{key: "audit/a", age: f.getTime().Sub(lost.ModifiedTo)})
	f.requireNoError(f.openCatalog().TombstoneBundle(t.Context(), lost, catalog.ArchivedAgain))
	f.requireNoError(legalhold.Place(t.Context(), f.openCatalog().State(), legalhold.Holds{{Source: root, Prefix: "audit/"}}))
	f.advanceClock(40 * day)
	if r := f.runPrune(&policy.Policy{}); r.Purged.BundleCount != 1 {
		t.Errorf("it waits for %v", r.Waiting)
	}
}
