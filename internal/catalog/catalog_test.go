package catalog_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

func TestOpenRefusesWhatIsNoArchiveOfThisVersion(t *testing.T) {
	for content, expected := range map[string]string{
		`{"format":"archiver","version":3}`: "upgrade Archiver",
		`{"name":"something else"}`:         "is not Archiver's",
	} {
		f := newFixture(t, "")
		f.archiveBucket.PutBytes("a/archive.json", []byte(content))
		if _, err := catalog.Open(t.Context(), f.config); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("with %s: %v, expected %q", content, err, expected)
		}
		if stored, _ := f.archiveBucket.Get("a/archive.json"); string(stored.Body) != content {
			t.Errorf("%s was overwritten", content)
		}
	}
}

func TestTheNewestCopyIsTheOneObservedLast(t *testing.T) {
	f := newFixture(t, "")
	c := f.openCatalog()
	slow := f.fillDraft(c, "old", "k")
	f.commitBundle(c, "newer", "k")
	_, err := slow.Commit(t.Context())
	f.requireNoError(err)
	versions := f.lookUpKey(c, "k")
	newest, _ := versions.Pick("", time.Time{})
	earlier, _ := versions.Pick("", newest.LastModified.Add(-time.Second))
	if newest.Size != 5 || earlier.Size != 3 {
		t.Errorf("the newest has %d bytes and the one before %d, expected 5 and 3", newest.Size, earlier.Size)
	}
	if _, found := versions.Pick("", earlier.LastModified.Add(-time.Second)); found {
		t.Error("a version was found before the first was written")
	}
}

func TestACommitThatMissedTheTableIsSeenAndReplayed(t *testing.T) {
	f := newFixture(t, "index")
	c := f.openWithCompleteTable()
	d := f.fillDraft(c, "1", "a")
	f.table.Around = func(context.Context, func() error) error { return errors.New("cut off") }
	if _, err := d.Commit(t.Context()); err == nil {
		t.Fatal("the commit succeeded")
	}
	f.requireNoError(d.Close(t.Context()))
	f.table.Around = nil
	f.assertScan(c, "a 1")

	c = f.openCatalog()
	f.requireNoError(gc.ReplayPending(t.Context(), c, nil))
	if left := f.archiveBucket.Keys("a/state/pending/"); len(left) > 0 {
		t.Errorf("still pending: %q", left)
	}
	f.assertScan(c, "a 1")
}

func TestReplayLeavesALivingWriterAloneAndAbortsADeadOne(t *testing.T) {
	f := newFixture(t, "")
	d := f.fillDraft(f.openCatalog(), strings.Repeat("x", 12<<20), "a", "b", "c")
	for len(f.archiveBucket.Uploads()) == 0 {
		time.Sleep(time.Millisecond)
	}
	f.config.Owner.Job = "another"
	f.requireNoError(gc.ReplayPending(t.Context(), f.openCatalog(), nil))
	if len(f.archiveBucket.Uploads()) != 1 {
		t.Fatal("a living writer's upload was aborted")
	}
	f.s3.Clock.Advance(lease.Duration + time.Minute)
	f.requireNoError(gc.ReplayPending(t.Context(), f.openCatalog(), nil))
	if len(f.archiveBucket.Uploads()) != 0 || len(f.archiveBucket.Keys("a/state/")) != 0 {
		t.Fatal("a silent writer's upload or record is left")
	}
	if _, err := d.Commit(t.Context()); err == nil {
		t.Error("the aborted bundle was committed")
	}
}

func TestAnUncommittedBundleStaysUntilNoWriterMayCommitIt(t *testing.T) {
	f := newFixture(t, "")
	d, late := f.fillDraft(f.openCatalog(), "1", "a"), f.fillDraft(f.openCatalog(), "2", "b")
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		return s3server.Fault{Drop: strings.Contains(r.Key, "manifests/")}
	})
	if _, err := d.Commit(t.Context()); err == nil {
		t.Fatal("the commit succeeded")
	}
	f.s3.SetFaults(nil)
	f.s3.Clock.Advance(8 * policy.Day.Std())
	c := f.openCatalog()
	f.requireNoError(gc.ReplayPending(t.Context(), c, nil))
	if len(f.archiveBucket.Keys("a/bundles/")) != 1 {
		t.Fatal("the bundle was removed within its grace period")
	}
	f.s3.Clock.Advance(catalog.PurgeDelay)
	f.requireNoError(gc.ReplayPending(t.Context(), c, nil))
	if left := slices.DeleteFunc(f.archiveBucket.Keys("a/"), func(key string) bool { return strings.HasPrefix(key, "a/journal/") }); len(left) != 1 {
		t.Errorf("left: %q, expected archive.json alone", left)
	}
	if _, err := late.Commit(t.Context()); err == nil {
		t.Error("a bundle was committed after it could have been removed")
	}
}

func TestTombstonesHideFromEveryReader(t *testing.T) {
	f := newFixture(t, "index")
	f.archiveBucket.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
	c, ctx := f.openWithCompleteTable(), t.Context()
	mixed := f.commitBundle(c, "1", "a", "ab", "p/1", "p/2", "x", "y")
	whole := f.commitBundle(c, "2", "z")
	now := f.s3.Clock.Now()
	f.requireNoError(c.Erase(ctx, catalog.NewID(now), []catalog.Erasure{{Address: root + "a", UpTo: now}, {Address: root + "p/", Prefix: true, UpTo: now}}))
	f.requireNoError(c.ExpireRows(ctx, mixed, []store.Object{{Key: "x"}}))
	f.requireNoError(c.TombstoneBundle(ctx, whole, "expired"))
	f.commitBundle(c, "written since", "p/2")
	f.assertScan(f.openWithCompleteTable(), "ab 1", "p/2 1", "y 1")
	if len(f.lookUpKey(c, "a"))+len(f.lookUpKey(c, "x"))+len(f.lookUpKey(c, "z")) > 0 {
		t.Error("a lookup found what was hidden")
	}

	if result, err := gc.NewPurger(c, gc.Options{}).Purge(ctx, whole.ID, true); err != nil || result.For != gc.WaitPurgeDelay {
		t.Fatalf("within the grace period, Purge = %+v, %v", result, err)
	}
	f.s3.Clock.Advance(catalog.PurgeDelay + time.Minute)
	for _, id := range []string{mixed.ID, whole.ID} {
		_, err := gc.NewPurger(c, gc.Options{}).Purge(ctx, id, true)
		f.requireNoError(err)
	}
	f.requireNoError(c.UpdateIndex(ctx))
	for _, version := range f.archiveBucket.Versions("a/") {
		if strings.Contains(version.Key, whole.ID) {
			t.Errorf("%s is left", version.Key)
		}
	}
	f.assertScan(c, "ab 1", "p/2 1", "y 1")
}

func TestConcurrentUpdatesAreNotLost(t *testing.T) {
	f := newFixture(t, "")
	folder := f.config
	folder.Archive.Address = address.Address(t.TempDir())
	for _, config := range []catalog.Config{f.config, folder} {
		c, err := catalog.Open(t.Context(), config)
		f.requireNoError(err)
		var writers sync.WaitGroup
		for range 16 {
			writers.Go(func() {
				_, err := c.State().UpdateJSON(t.Context(), "count.json", func(n *int, _ state.Revision) error { *n++; return nil })
				if err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		if count, _, err := c.State().ReadJSON[int](t.Context(), "count.json"); count != 16 || err != nil {
			t.Errorf("%s: the count is %d (%v), expected 16", config.Archive.Address, count, err)
		}
	}
}

func TestLifecycleConflicts(t *testing.T) {
	cold := []policy.StorageClass{policy.DeepArchive}
	for expected, rules := range map[string][]store.LifecycleRule{
		"expire bundles":         {{Expires: true}, {Prefix: "a/bundles/2026", Expires: true}},
		"expire manifests":       {{Prefix: "a/man", Expires: true}},
		"move manifests offline": {{Prefix: "a", Transitions: cold}},
		"archive.json":           {{Prefix: "a/archive", Expires: true}},
		"expire state/":          {{Prefix: "a/state/", Expires: true}, {Prefix: "a/state/legal", Expires: true}, {Prefix: "a/state/erasures/", Expires: true}},
		"": {
			{Prefix: "b/", Expires: true}, {Prefix: "a/bundles/", Transitions: cold}, {Tags: map[string]string{"k": "v"}, Expires: true},
			{Transitions: []policy.StorageClass{policy.StandardIA}}, {Prefix: "a/state/outcomes/", Expires: true},
		},
	} {
		for _, rule := range rules {
			actual := strings.Join(catalog.FindLifecycleConflicts("s3://archive/a", []store.LifecycleRule{rule}), "")
			if (actual == "") != (expected == "") || !strings.Contains(actual, expected) {
				t.Errorf("%+v: got %q, expected %q", rule, actual, expected)
			}
		}
	}
}
