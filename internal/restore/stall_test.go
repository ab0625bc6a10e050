package restore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/must"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
)

// stallOnce calls duringStall before the first request that matches is served. The test fails if none does.
func (f *fixture) stallOnce(matches func(*s3server.Request) bool, duringStall func()) {
	var hasStalled atomic.Bool
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if matches(r) && hasStalled.CompareAndSwap(false, true) {
			duringStall()
		}
		return s3server.Fault{}
	})
	f.t.Cleanup(func() {
		if !hasStalled.Load() {
			f.t.Error("no request matched the stall")
		}
	})
}

// advanceWithStall advances the request as another host, which stalls at its first request to a key that contains keyPart.
func (f *fixture) advanceWithStall(options Options, keyPart string, duringStall func()) error {
	f.stallOnce(func(r *s3server.Request) bool { return strings.Contains(r.Key, keyPart) }, duringStall)
	_, err := f.openAsHost("stalled").Advance(f.t.Context(), testID, options)
	return err
}

// assertNoError is for a stall, which runs outside the test's goroutine.
func (f *fixture) assertNoError(_ *Status, err error) {
	f.t.Helper()
	if err != nil {
		f.t.Error(err)
	}
}

// newFailedFixture has a request for one object in class that has passed its deadline, and is not closed yet.
func newFailedFixture(t *testing.T, class policy.StorageClass) *fixture {
	f := newFixture(t)
	f.addBundle(class, newObjects("k", 1)...)
	f.submitRequest(newRequestForSource())
	f.s3.Clock.Advance(Deadline + day)
	if status := must.GetOrFail(f.Advance(t.Context(), testID, Options{LeaveOpen: true}))(t); status.Phase != Failed {
		t.Fatalf("the request is %s, expected %s", status.Phase, Failed)
	}
	return f
}

func isListing(r *s3server.Request) bool { return strings.HasPrefix(string(r.Op), "ListObject") }

func TestAStalledWorkerWritesNothingAfterTheRequestHasCompleted(t *testing.T) {
	f := newFixture(t)
	f.addBundle(policy.Standard, object{key: "k", body: "archived"})
	request := newRequestForSource()
	request.Overwrite = true
	f.submitRequest(request)
	var leases []string
	must.GetOrFail(0, f.advanceWithStall(Options{LeaveOpen: true}, "/leases/", func() {
		if status, err := f.Advance(t.Context(), testID, Options{LeaveOpen: true}); err != nil || status.Phase != Completed {
			t.Errorf("the other worker ended with %+v, %v", status, err)
		}
		// Closing a request removes its work files concurrently, so the leases can go before the units.
		leases = slices.DeleteFunc(f.archiveBucket.Keys(""), func(key string) bool { return !strings.Contains(key, "/leases/") })
		for _, key := range leases {
			f.archiveBucket.Delete(key)
		}
		f.source.PutBytes("k", []byte("written after the restore"))
	}))(t)
	f.assertSourceObjects(object{key: "k", body: "written after the restore"})
	if len(leases) != 1 || len(f.archiveBucket.Keys(leases[0])) > 0 {
		t.Errorf("the leases were %q, expected one that the stalled worker does not leave", leases)
	}
}

func TestAStalledWorkerWritesNothingForAReplacedRequest(t *testing.T) {
	for name, replaced := range map[string]Request{
		"without a stored plan": newRequestForKeys("old"),
		"with a stored plan":    {Prefixes: []address.Address{sourceRoot.Join("old")}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.addBundle(policy.Standard, object{key: "old", body: "1"}, object{key: "new", body: "2"})
			f.submitRequest(replaced)
			must.GetOrFail(0, f.advanceWithStall(Options{}, "/pinning", func() { f.submitRequest(newRequestForKeys("new")) }))(t)
			f.assertSourceObjects()
			f.finishRequest(Counts{Restored: 1})
			f.assertSourceObjects(object{key: "new", body: "2"})
		})
	}
}

func TestARequestThatIsResumedWhileItIsClosedStaysOpen(t *testing.T) {
	for _, stage := range []string{"before the notification", "during the notification"} {
		t.Run(stage, func(t *testing.T) {
			f := newFailedFixture(t, policy.Standard)
			resumeAt := func(currentStage string) {
				if currentStage == stage {
					f.assertNoError(f.Reopen(t.Context(), testID))
				}
			}
			var notified []Phase
			options := Options{Notify: func(_ context.Context, status *Status) error {
				notified = append(notified, status.Phase)
				if status.Phase == Failed {
					resumeAt("during the notification")
				}
				return nil
			}}
			must.GetOrFail(0, f.advanceWithStall(options, "/notifying", func() { resumeAt("before the notification") }))(t)
			must.GetOrFail(0, f.AdvanceOpenRequests(t.Context(), "owner", options))(t)
			f.assertSourceObjects(newObjects("k", 1)...)
			if !slices.Contains(notified, Completed) || slices.Contains(notified, Pending) {
				t.Errorf("the notifications have the phases %v, expected one for the completion and none for a pending request", notified)
			}
		})
	}
}

func TestAStalledNotificationKeepsTheLeaseOfALaterSubmission(t *testing.T) {
	f := newFailedFixture(t, policy.Standard)
	name := getRequestDirectory(testID) + "notifying"
	must.GetOrFail(f.Advance(t.Context(), testID, Options{Notify: func(ctx context.Context, _ *Status) error {
		f.assertNoError(f.Reopen(ctx, testID))
		_, err := lease.Acquire(ctx, f.state, name, lease.Owner{Host: "later"})
		return err
	}}))(t)
	if _, err := lease.Acquire(t.Context(), f.state, name, lease.Owner{Host: "third"}); !errors.Is(err, lease.ErrHeld) {
		t.Errorf("acquiring the lease gives %v, expected %v", err, lease.ErrHeld)
	}
}

func TestAStalledCleanupKeepsThePlanOfAResumedRequest(t *testing.T) {
	for name, cleanUp := range map[string]func(context.Context, *Service) (*Status, error){
		"closing":  func(ctx context.Context, s *Service) (*Status, error) { return s.Advance(ctx, testID, Options{}) },
		"resuming": func(ctx context.Context, s *Service) (*Status, error) { return s.Reopen(ctx, testID) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFailedFixture(t, policy.Glacier)
			stalled := f.openAsHost("stalled")
			f.stallOnce(isListing, func() {
				f.assertNoError(f.Reopen(t.Context(), testID))
				f.assertNoError(f.Advance(t.Context(), testID, Options{}))
			})
			if status := must.GetOrFail(cleanUp(t.Context(), stalled))(t); status.Phase != Retrieving {
				t.Errorf("the stalled process reports the phase %s, expected %s", status.Phase, Retrieving)
			}
			f.s3.Clock.Advance(day)
			f.finishRequest(Counts{Restored: 1})
		})
	}
}

func TestAResumedRequestKeepsItsOpenMarker(t *testing.T) {
	for name, interleave := range map[string]func(context.Context, *fixture) error{
		"the removal stalls": func(ctx context.Context, f *fixture) error {
			f.stallOnce(func(r *s3server.Request) bool { return strings.Contains(r.Key, openDir) }, func() { f.assertNoError(f.Reopen(ctx, testID)) })
			status, err := f.Advance(ctx, testID, Options{})
			if err == nil && status.Closed {
				f.t.Error("the status is closed, so a job would delete the request's schedule")
			}
			return err
		},
		"the resume stalls": func(ctx context.Context, f *fixture) error {
			f.advanceTo(Failed)
			isRecordWrite := func(r *s3server.Request) bool {
				return r.Op == s3server.PutObject && strings.HasSuffix(r.Key, getRecordName(testID))
			}
			f.stallOnce(isRecordWrite, func() { f.assertNoError(nil, f.AdvanceOpenRequests(ctx, "owner", Options{})) })
			_, err := f.Reopen(ctx, testID)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFailedFixture(t, policy.Standard)
			must.GetOrFail(0, interleave(t.Context(), f))(t)
			must.GetOrFail(0, f.AdvanceOpenRequests(t.Context(), "owner", Options{}))(t)
			f.assertSourceObjects(newObjects("k", 1)...)
		})
	}
}

func TestAPruneKeepsARequestThatIsResumedAfterItsRead(t *testing.T) {
	f := newFailedFixture(t, policy.Standard)
	f.advanceTo(Failed)
	f.s3.Clock.Advance(day)
	must.GetOrFail(0, f.DeleteClosedRequests(t.Context(), f.s3.Clock.Now(), func(string) bool {
		f.assertNoError(f.Reopen(t.Context(), testID))
		return false
	}))(t)
	f.finishRequest(Counts{Restored: 1})
}
