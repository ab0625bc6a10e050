package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/must"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
)

const day = 24 * time.Hour

// failOnce has one Advance fail, by denying the requests that match.
func (f *fixture) failOnce(matches func(*s3server.Request) bool) {
	f.t.Helper()
	f.s3.SetFaults(func(r *s3server.Request) (fault s3server.Fault) {
		if matches(r) {
			fault.Status, fault.Code = 403, "AccessDenied"
		}
		return fault
	})
	defer f.s3.SetFaults(nil)
	if _, err := f.Advance(f.t.Context(), testID, Options{}); err == nil {
		f.t.Fatal("the fault did not fire")
	}
}

func TestOnlyTheNeededBundlesAreRetrievedAndOnlyOnce(t *testing.T) {
	f := newFixture(t)
	for i := range 10 {
		f.addBundle(policy.Glacier, newObjects(fmt.Sprint(i, "/"), 3)...)
	}
	f.submitRequest(newRequestForKeys("2/000000", "2/000002", "7/000001"))
	for range 2 {
		if status := f.advanceTo(Retrieving); status.RetrievingBundleCount != 2 || status.Counts.Remaining != 3 {
			t.Fatalf("the status is %+v", status)
		}
	}
	f.submitRequest(newRequestForKeys("2/000000", "2/000002", "7/000001"))
	f.advanceTo(Retrieving)
	f.s3.Clock.Advance(6 * time.Hour)
	f.finishRequest(Counts{Restored: 3})
	f.runRestore(newRequestForKeys("2/000001"), Counts{Restored: 1})
	// The second request tries once to upgrade each retrieval, because S3 does not report their tier.
	if f.countRetrievals() != 2+2 {
		t.Errorf("%d RestoreObject calls, expected 2 retrievals and 2 refused upgrades", f.countRetrievals())
	}
}

func TestAnExpiredRetrievalIsRequestedAgain(t *testing.T) {
	f := newFixture(t)
	f.addBundle(policy.Glacier, newObjects("k", 2)...)
	f.submitRequest(newRequestForSource())
	f.advanceTo(Retrieving)
	f.s3.Clock.Advance((DefaultDays + 2) * day)
	f.advanceTo(Retrieving)

	f.s3.Clock.Advance(6 * time.Hour)
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.GetObject && strings.Contains(r.Key, "/bundles/") {
			f.s3.Clock.Advance((DefaultDays + 2) * day)
		}
		return s3server.Fault{}
	})
	f.advanceTo(Retrieving)
	f.s3.SetFaults(nil)
	f.s3.Clock.Advance(6 * time.Hour)
	f.finishRequest(Counts{Restored: 2})
	if f.countRetrievals() != 3 {
		t.Errorf("%d retrievals, expected one at first, one after an expiry, and one after an expiry under the read", f.countRetrievals())
	}
}

func TestAnIntelligentTieringArchiveIsRetrieved(t *testing.T) {
	f := newFixture(t)
	b := f.addBundle(policy.IntelligentTiering, newObjects("k", 1)...)
	f.archiveBucket.Update(f.archive.BundleKey(b), func(o *s3server.Object) { o.ArchiveStatus = "ARCHIVE_ACCESS" })
	f.submitRequest(newRequestForSource())
	f.advanceTo(Retrieving)
	f.s3.Clock.Advance(day)
	f.finishRequest(Counts{Restored: 1})
}

func TestVersionsStayResolvedButErasuresApply(t *testing.T) {
	f := newFixture(t)
	kept := object{key: "kept", body: "pinned", age: time.Hour}
	f.addBundle(policy.Glacier, kept, object{key: "secret", body: "x"})
	f.submitRequest(newRequestForSource())
	f.advanceTo(Retrieving)
	f.addBundle(policy.Standard, object{key: "kept", body: "later"}, object{key: "new", body: "later"})
	must.GetOrFail(0, f.archive.Erase(t.Context(), "e1", []catalog.Erasure{{Address: sourceRoot.Join("secret"), UpTo: f.s3.Clock.Now()}}))(t)
	f.s3.Clock.Advance(day)
	assertReason(t, f.finishRequest(Counts{Restored: 1, Missing: 1})["secret"], Missing, "erased")
	f.assertSourceObjects(kept)
}

func TestARepackedBundleIsFollowed(t *testing.T) {
	f := newFixture(t)
	all := newObjects("k", 3)
	old := f.addBundle(policy.Glacier, all...)
	f.submitRequest(newRequestForSource())
	f.advanceTo(Retrieving)
	f.addBundleWithOptions(catalog.DraftOptions{Root: sourceRoot, Format: policy.Zip, StorageClass: policy.Glacier, Supersedes: []string{old.ID}}, all[1:]...)
	must.GetOrFail(0, f.archive.TombstoneBundle(t.Context(), old, "repacked"))(t)
	f.archiveBucket.Delete(f.archive.BundleKey(old))
	f.advanceTo(Retrieving)
	f.s3.Clock.Advance(day)
	f.finishRequest(Counts{Restored: 2, Missing: 1})
	f.assertSourceObjects(all[1:]...)
}

func TestALostBundleIsNamed(t *testing.T) {
	f := newFixture(t)
	lost := f.addBundle(policy.Glacier, newObjects("a", 1)...)
	f.addBundle(policy.Standard, newObjects("b", 1)...)
	f.archiveBucket.Delete(f.archive.BundleKey(lost))
	assertReason(t, f.runRestore(newRequestForSource(), Counts{Restored: 1, Failed: 1})["a000000"], NotRestored, lost.Name())
}

func TestACrashAtAnyRequestIsSurvived(t *testing.T) {
	all := newObjects("k", 4)
	for hasCrashed, last := true, int64(1); hasCrashed; last++ {
		f := newFixture(t)
		f.addBundle(policy.Standard, all[:2]...)
		f.addBundle(policy.Standard, all[2:]...)
		request := newRequestForSource()
		request.Objects = newRequestForKeys("absent").Objects
		f.submitRequest(request)
		var requests, notices atomic.Int64
		options := Options{Notify: func(ctx context.Context, _ *Status) error {
			if ctx.Err() == nil {
				notices.Add(1)
			}
			return ctx.Err()
		}}
		dying := f.openAsHost("dying")
		ctx, kill := context.WithCancel(t.Context())
		f.s3.SetFaults(func(*s3server.Request) (fault s3server.Fault) {
			if requests.Add(1) > last {
				kill()
				fault.Status, fault.Code = 403, "AccessDenied"
			}
			return fault
		})
		_, _ = dying.Advance(ctx, testID, options) // It fails as a dead process would.
		hasCrashed = ctx.Err() != nil
		kill()
		f.s3.SetFaults(nil)
		f.s3.Clock.Advance(2 * lease.Duration)

		c := must.GetOrFail(f.Advance(t.Context(), testID, options))(t).Counts
		f.finishRequest(Counts{Restored: c.Restored, AlreadyThere: 4 - c.Restored, Missing: 1})
		f.assertSourceObjects(all...)
		if open := must.GetOrFail(f.ListOpen(t.Context(), "owner"))(t); notices.Load() < 1 || notices.Load() > 2 || len(open) > 0 {
			t.Fatalf("after a death at request %d: %d notifications, and %q are open", last, notices.Load(), open)
		}
		if !hasCrashed && last < 20 {
			t.Fatalf("a whole restore took only %d requests", last)
		}
	}
}

func TestWorkersShareTheUnitsAndNotifyOnce(t *testing.T) {
	f := newFixture(t)
	f.source.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
	for i := range 40 {
		f.addBundle(policy.Standard, newObjects(fmt.Sprint(i, "/"), 2)...)
	}
	request := newRequestForSource()
	request.Workers, request.Overwrite = 3, true
	f.submitRequest(request)
	var started []int
	for range 2 {
		must.GetOrFail(f.Advance(t.Context(), testID, Options{FanOut: func(_ context.Context, _ string, workers int) error {
			started = append(started, workers)
			return nil
		}}))(t)
	}
	if !slices.Equal(started, []int{3}) || len(f.source.Keys("")) > 0 {
		t.Fatalf("two controllers started %v workers and restored %d objects", started, len(f.source.Keys("")))
	}
	var notices atomic.Int64
	var workers sync.WaitGroup
	for i := range 3 {
		worker := f.openAsHost(fmt.Sprint("worker", i))
		workers.Go(func() {
			if _, err := worker.Advance(t.Context(), testID, Options{Notify: func(context.Context, *Status) error { notices.Add(1); return nil }}); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	if written, _ := f.source.Usage(""); written != 80 || notices.Load() != 1 {
		t.Errorf("%d writes and %d notifications, expected 80 and 1", written, notices.Load())
	}
	f.finishRequest(Counts{Restored: 80})
}

func TestAFailedNotificationIsSentLater(t *testing.T) {
	f := newFixture(t)
	f.submitRequest(newRequestForKeys("absent"))
	sent := []error{errors.New("the topic is down"), nil}
	options := Options{Notify: func(context.Context, *Status) (err error) {
		err, sent = sent[0], sent[1:]
		return err
	}}
	if err := f.AdvanceOpenRequests(t.Context(), "owner", options); err == nil {
		t.Fatal("the failure was not reported")
	}
	for range 2 {
		must.GetOrFail(0, f.AdvanceOpenRequests(t.Context(), "owner", options))(t)
	}
	if len(sent) > 0 || !must.GetOrFail(f.GetStatus(t.Context(), testID))(t).Closed {
		t.Error("the notification was not sent again")
	}
}

func TestCancelKeepsWhatIsBackAndLeavesNoWork(t *testing.T) {
	f := newFixture(t)
	warm := newObjects("warm", 2)
	f.addBundle(policy.Standard, warm...)
	f.addBundle(policy.Glacier, newObjects("cold", 3)...)
	f.submitRequest(newRequestForSource())
	f.advanceTo(Retrieving)
	if c := must.GetOrFail(f.Cancel(t.Context(), testID))(t).Counts; c.Restored != 2 || c.Remaining != 3 {
		t.Errorf("the counts are %+v", c)
	}
	f.s3.Clock.Advance(day)
	f.advanceTo(Cancelled)
	f.assertSourceObjects(warm...)
	if left := f.archiveBucket.Keys("a/state/restores/"); len(left) != 2 {
		t.Errorf("%q are left, expected the status and one part of the report", left)
	}
	for _, c := range []struct {
		spare bool
		left  int
	}{{true, 2}, {false, 0}} {
		must.GetOrFail(0, f.DeleteClosedRequests(t.Context(), f.s3.Clock.Now(), func(string) bool { return c.spare }))(t)
		if left := f.archiveBucket.Keys("a/state/restores/"); len(left) != c.left {
			t.Errorf("%q are left, expected %d files", left, c.left)
		}
	}
}

func TestACancelDuringResolutionLeavesNoWork(t *testing.T) {
	f := newFixture(t)
	f.addBundle(policy.Glacier, newObjects("k", 1)...)
	f.submitRequest(newRequestForSource())
	cancel := sync.OnceFunc(func() { must.GetOrFail(f.Cancel(t.Context(), testID))(t) })
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if strings.Contains(r.Key, "/manifests/") {
			cancel()
		}
		return s3server.Fault{}
	})
	f.advanceTo(Cancelled)
	if left := f.archiveBucket.Keys("a/state/restores/"); len(left) != 1 || f.countRetrievals() > 0 {
		t.Errorf("%q are left after %d retrievals, expected only the status", left, f.countRetrievals())
	}
}

func TestARequestThatCannotGoOnEnds(t *testing.T) {
	f := newFixture(t)
	f.addBundle(policy.Glacier, newObjects("k", 1)...)
	f.submitRequest(newRequestForSource())
	for attempt := 1; attempt <= maxDeniedAttempts; attempt++ {
		f.failOnce(func(r *s3server.Request) bool { return r.Op == s3server.RestoreObject })
		if status := must.GetOrFail(f.GetStatus(t.Context(), testID))(t); (status.Phase == Failed) != (attempt == maxDeniedAttempts) {
			t.Fatalf("after %d denials the request is %s", attempt, status.Phase)
		}
	}
	f.submitRequest(newRequestForSource())
	f.s3.Clock.Advance(Deadline + day)
	if status := f.advanceTo(Failed); !strings.Contains(status.Error, "14 days") {
		t.Errorf("the error is %q", status.Error)
	}
}

func TestSubmitIsIdempotent(t *testing.T) {
	f := newFixture(t)
	f.addBundle(policy.Standard, newObjects("k", 2)...)
	f.runRestore(newRequestForKeys("k000000", "k000001"), Counts{Restored: 2})
	if status := must.GetOrFail(f.Submit(t.Context(), "owner", testID, newRequestForKeys("k000001", "k000000")))(t); status.Phase != Completed {
		t.Errorf("the same request is %s", status.Phase)
	}
	if _, err := f.Submit(t.Context(), "owner", testID, newRequestForKeys("k000000")); !errors.Is(err, ErrExists) {
		t.Errorf("another request gives %v", err)
	}
	if _, err := f.GetStatus(t.Context(), "../"+testID); !errors.Is(err, ErrNoRequest) {
		t.Errorf("a path as an id gives %v", err)
	}
	if open := must.GetOrFail(f.ListOpen(t.Context(), "owner"))(t); len(open) > 0 {
		t.Errorf("%q are open", open)
	}
}
