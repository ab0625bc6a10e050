package prune_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/erasure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/legalhold"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/restore"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/verify"
)

const secret = "the-secret-content"

func TestACompleteErasureLeavesNoDecodedByte(t *testing.T) {
	f := newFixture(t)
	var kept []string
	for _, options := range []catalog.DraftOptions{
		{Format: policy.TarZst, StorageClass: policy.DeepArchive}, {Format: policy.TarGz, StorageClass: policy.Glacier},
		{Format: policy.Zip, StorageClass: policy.GlacierIR}, {Format: policy.Tar}, {Format: policy.TarGz, AutoExtract: true},
	} {
		key := "keep/" + string(rune('a'+len(kept)))
		kept = append(kept, key)
		f.commitBundle(options, object{key: key}, object{key: "user/" + key, body: secret}, object{key: "one", body: secret + key})
	}
	f.commitRaw(policy.Glacier, object{key: "user/large", body: secret})
	f.requireNoError(f.openCatalog().TombstoneBundle(t.Context(), f.commitBundle(inClass(policy.DeepArchive), object{key: "user/expired", body: secret}), "expired"))
	f.abandonDraft(object{key: "user/orphan", body: secret})
	untouched := f.commitBundle(standardClass, object{key: "onex"}, object{key: "user"})
	restores := restore.New(f.openCatalog(), f.stores)
	_, err := restores.Submit(t.Context(), "cli", "forgotten", restore.Request{Objects: []address.Address{root.Join("user/keep/a")}})
	f.requireNoError(err)
	_, err = restores.Advance(t.Context(), "forgotten", restore.Options{})
	f.requireNoError(err)
	if keys := strings.Join(f.findKeysContaining(secret), " "); strings.Count(keys, "bundles/") != 8 || !strings.Contains(keys, "/units/") {
		t.Fatalf("the search finds the content only in %s", keys)
	}

	result := f.eraseKeys("user/*", "one")
	if result.Phase != erasure.Repacking || result.Hidden.ObjectCount != 11 || len(result.Bundles) != 8 {
		t.Errorf("record = %+v", result.Record)
	}
	kept = append(kept, "onex", "user")
	f.assertKeys(kept...)
	if took := f.completeErasures(day); took > 18*day {
		t.Errorf("it took %s", took)
	}
	if record := f.listRecords()[0]; record.CompleteAt.Sub(result.CompleteAt).Abs() > 2*day || record.Hidden.ObjectCount != 11 {
		t.Errorf("it was promised for %s, and the record is %+v", result.CompleteAt, record)
	}
	f.assertNoTrace(secret)
	_, err = verify.Reindex(t.Context(), f.getCatalogConfig(), verify.ReindexOptions{})
	f.requireNoError(err)
	f.assertBodies(kept...)
	if copies := f.listCopies(); copies[5].Bundle.ID != untouched.ID || !copies[4].Bundle.AutoExtract || copies[0].Bundle.StorageClass != policy.DeepArchive {
		t.Errorf("the bundles are now %+v, %+v and %+v", copies[0].Bundle, copies[4].Bundle, copies[5].Bundle)
	}
}

// abandonDraft leaves a stored bundle whose writer could not store its manifest.
func (f *fixture) abandonDraft(all ...object) {
	f.Helper()
	draft := f.beginDraft(standardClass, all...)
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if strings.Contains(r.Key, "manifests/") {
			return s3server.Fault{Status: 403, Code: "AccessDenied"}
		}
		return s3server.Fault{}
	})
	defer f.server.SetFaults(nil)
	if _, err := draft.Commit(f.Context()); err == nil {
		f.Fatal("the commit did not fail")
	}
	f.requireNoError(draft.Close(f.Context()))
}

func TestAnErasureEndsAtItsCutOffAndIsContinuedByTheSameRequest(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(standardClass, object{key: "a", body: secret}, object{key: "b"})
	first := f.eraseKeys("a", "typo")
	if again := f.eraseKeys("typo", "a", "a"); !again.Repeated || again.ID != first.ID || !slices.Equal(first.Unmatched, []address.Address{root + "typo"}) {
		t.Errorf("first = %+v, again = %+v", first, again)
	}
	f.commitBundle(standardClass, object{key: "a", body: "written just after"})
	f.completeErasures(8 * day)
	f.assertBodies("written just after", "b")
	if done := f.eraseKeys("b"); done.Phase != erasure.Waiting {
		t.Errorf("phase = %s", done.Phase)
	}
	if anew := f.eraseKeys("a", "typo"); anew.Repeated || anew.Hidden.ObjectCount != 1 {
		t.Errorf("anew = %+v", anew)
	}
	f.assertKeys()
}

func TestACopyThatARunCommitsAfterTheErasureIsErasedToo(t *testing.T) {
	f := newFixture(t)
	underWay := f.beginDraft(standardClass, object{key: "a", body: secret}, object{key: "b"})
	f.eraseKeys("a")
	f.advanceClock(5 * time.Minute)
	f.commitDraft(underWay)
	f.assertKeys("b")
	f.advanceClock(16 * day)
	if record := f.runPrune(&policy.Policy{}).Erasures[0]; record.Phase != erasure.Waiting {
		t.Errorf("the recheck gave %+v", record)
	}
	f.completeErasures(16 * day)
	f.assertNoTrace(secret)
	f.assertBodies("b")
}

func TestAnErasureDuringAnotherRepackLosesNothingAndReturnsNothing(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(standardClass, object{key: "a", body: "first-to-go"}, object{key: "b", body: secret}, object{key: "c"}, object{key: "d"})
	var mu sync.Mutex
	interrupted := false
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		mu.Lock()
		defer mu.Unlock()
		if interrupted || r.Op != s3server.PutObject || !strings.Contains(r.Key, "manifests/") {
			return s3server.Fault{}
		}
		interrupted = true
		return s3server.Fault{Before: func() {
			f.advanceClock(2 * lease.Duration) // So that the lease does not keep them apart.
			if _, err := erasure.Erase(t.Context(), f.openCatalog(), newRequest("b"), f.getErasureOptions()); err != nil {
				t.Error(err)
			}
		}}
	})
	f.eraseKeys("a")
	if f.countVersions("manifests/") != 3 {
		t.Fatalf("the two repacks did not both commit: %q", f.bucket.Keys(""))
	}
	f.assertKeys("c", "d")
	f.completeErasures(8 * day)
	f.assertNoTrace(secret)
	f.assertNoTrace("first-to-go")
	f.assertBodies("c", "d")
}

func TestALegalHoldRefusesAnErasureAndKeepsWhatWasHiddenBeforeIt(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(standardClass, newObjects("audit/a", "audit/b", "other")...)
	f.eraseKeys("audit/a")
	f.runPrune(newPolicy(policy.Retention{LegalHolds: []string{"audit/"}}))
	for _, target := range []string{"audit/b", "audit/2026/*", "au*", "*"} {
		if _, err := erasure.Erase(t.Context(), f.openCatalog(), newRequest("other", target), f.getErasureOptions()); !errors.Is(err, erasure.ErrLegalHold) {
			t.Errorf("erasing %s = %v", target, err)
		}
	}
	f.advanceClock(30 * day)
	if report := f.runPrune(&policy.Policy{}); report.Erasures[0].Phase != erasure.Blocked || report.Waiting[gc.WaitLegalHold] != 1 {
		t.Errorf("report = %+v", report)
	}
	f.assertKeys("audit/b", "other")
	f.requireNoError(legalhold.Update(t.Context(), f.openCatalog().State(), func(legalhold.Holds) legalhold.Holds { return nil }))
	if took := f.completeErasures(day); took != 0 {
		t.Errorf("it took %s after the release", took)
	}
}

func TestObjectLockDelaysAnErasureAndIsCarriedOver(t *testing.T) {
	f := newFixture(t)
	until := f.getTime().Add(60 * day)
	locked := catalog.DraftOptions{StorageClass: policy.Glacier, Lock: &policy.ObjectLock{Mode: policy.Compliance, For: toDuration(60)}}
	f.commitBundle(locked, object{key: "a", body: secret}, object{key: "b"})
	for range 2 { // Retrieving, then retired.
		result := f.eraseKeys("a")
		if counts, _ := result.SummarizeDelays(); counts[gc.WaitObjectLock] != 1 || result.CompleteAt.Sub(until).Abs() > time.Minute {
			t.Errorf("record = %+v", result.Record)
		}
		f.advanceClock(day)
	}
	fresh, _ := f.bucket.Get("a/" + f.listCopies()[0].Bundle.Name())
	if fresh.LockMode != "COMPLIANCE" || fresh.LockUntil.Sub(until).Abs() > time.Minute {
		t.Errorf("the new bundle is locked in %q until %s", fresh.LockMode, fresh.LockUntil)
	}
	if took := f.completeErasures(10 * day); took != 60*day {
		t.Errorf("it took %s", took)
	}
	f.assertNoTrace(secret)
}

func TestADryRunPricesAnErasureAndWritesNothing(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(inClass(policy.DeepArchive), object{key: "a"}, object{key: "b", body: generateRandomText(1 << 20)})
	before := f.countVersions("")
	result, err := erasure.Erase(t.Context(), f.openCatalog(), newRequest("a"), erasure.Options{DryRun: true})
	f.requireNoError(err)
	if price := result.Price; price.Retrieval <= 0 || price.Rewrite <= 0 || price.EarlyDeletion <= 0 || result.CompleteAt.Sub(f.getTime()).Round(day) != 17*day {
		t.Errorf("price = %+v, record = %+v", price, result.Record)
	}
	if f.countVersions("") != before || f.server.Counts().Ops[s3server.RestoreObject].Requests > 0 {
		t.Errorf("the dry run left %q", f.bucket.Keys(""))
	}
}

func TestDamageBlocksAnErasureRatherThanLosingALiveObject(t *testing.T) {
	f := newFixture(t)
	b := f.commitBundle(standardClass, object{key: "a", body: secret}, object{key: "b", body: "rotten"}, object{key: "c"})
	f.bucket.Update("a/"+b.Name(), func(o *s3server.Object) { o.Body = []byte(strings.Replace(string(o.Body), "rotten", "ROTTEN", 1)) })
	if result := f.eraseKeys("a"); result.Phase != erasure.Blocked || !strings.Contains(result.Problems[0], "s3://logs/b") {
		t.Errorf("record = %+v", result.Record)
	}
	f.assertKeys("b", "c")
	f.eraseKeys("b")
	f.completeErasures(8 * day)
	f.assertNoTrace(secret)
	f.assertBodies("c")
}

func TestALostManifestBlocksAnErasureUntilItIsRebuilt(t *testing.T) {
	f := newFixture(t)
	b := f.commitBundle(standardClass, object{key: "a", body: secret}, object{key: "b"})
	f.bucket.Delete(f.openCatalog().ManifestKey(b.ID))
	if result := f.eraseKeys("a"); result.Phase != erasure.Blocked || !strings.Contains(result.Problems[0], "reindex") {
		t.Errorf("record = %+v", result.Record)
	}
	_, err := verify.Reindex(t.Context(), f.getCatalogConfig(), verify.ReindexOptions{})
	f.requireNoError(err)
	f.assertKeys("b")
	f.completeErasures(8 * day)
	f.assertNoTrace(secret)
}

func TestAnOldBundleStaysWhileItsReplacementIsMissing(t *testing.T) {
	f := newFixture(t)
	old := f.commitBundle(standardClass, newObjects("a", "b")...)
	f.eraseKeys("a")
	f.bucket.Delete("a/" + f.listCopies()[0].Bundle.Name())
	f.advanceClock(30 * day)
	report := f.tryPrune(&policy.Policy{})
	if _, kept := f.bucket.Get("a/" + old.Name()); !kept || len(report.Problems) != 1 {
		t.Errorf("kept = %t, report = %+v", kept, report)
	}
}

func TestNeitherAnEarlierRestoreNorALaterRunBringsAnErasedObjectBack(t *testing.T) {
	f := newFixture(t)
	source, back := f.server.CreateBucket(root.Bucket()), f.server.CreateBucket("back")
	source.PutBytes("a", []byte(secret))
	source.PutBytes("b", []byte("b"))
	archive := func() {
		f.advanceClock(time.Hour)
		job := policy.Job{Archive: f.getCatalogConfig().Archive, Policy: new(policy.Policy{Source: root}.WithDefaults())}
		runner := coordinator.New(coordinator.Config{AWS: f.server.Config(), Stores: f.stores, Job: job, Prices: pricing.DefaultPrices()})
		defer runner.Close()
		_, err := runner.RunLocally(t.Context())
		f.requireNoError(err)
	}
	archive()
	restores := restore.New(f.openCatalog(), f.stores)
	_, err := restores.Submit(t.Context(), "cli", "early", restore.Request{Prefixes: []address.Address{root}, To: "s3://back/"})
	f.requireNoError(err)
	for step := range 4 { // It is pinned, and then follows b into its new bundle.
		_, err = restores.Advance(t.Context(), "early", restore.Options{})
		if f.requireNoError(err); step == 0 {
			f.advanceClock(6 * time.Hour)
			f.eraseKeys("a")
		}
		f.advanceClock(6 * time.Hour)
	}
	if actual := back.Keys(""); !slices.Equal(actual, []string{"b"}) {
		t.Errorf("the restore wrote %q", actual)
	}
	f.completeErasures(8 * day)
	archive()
	f.assertNoTrace(secret)
	f.assertBodies("b")
}
