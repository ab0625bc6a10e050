package lease_test

import (
	"errors"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

const leaseName = "work.json"

var first, second = lease.Owner{Job: "first", Attempt: 1}, lease.Owner{Job: "second", Attempt: 1}

func newState(t *testing.T) (*s3server.Server, *state.Store) {
	server := s3server.New()
	server.CreateBucket("archive")
	objects, _, err := opener.New(server.Config(), opener.Options{}).Open(t.Context(), "s3://archive/", store.Access{})
	assertError(t, nil, err)
	return server, state.New(state.Directory{Objects: objects, Address: "s3://archive/"})
}

func assertError(t *testing.T, expected, actual error) {
	t.Helper()
	if !errors.Is(actual, expected) {
		t.Fatalf("error = %v, expected %v", actual, expected)
	}
}

func TestLeaseIsExclusiveUntilItExpiresOrIsReleased(t *testing.T) {
	ctx := t.Context()
	server, documents := newState(t)
	original, err := lease.Acquire(ctx, documents, leaseName, first)
	assertError(t, nil, err)
	_, err = lease.Acquire(ctx, documents, leaseName, second)
	assertError(t, lease.ErrHeld, err)

	server.Clock.Advance(lease.Duration + time.Minute)
	successor, err := lease.Acquire(ctx, documents, leaseName, second)
	assertError(t, nil, err)
	if original.Existed || !successor.Existed || successor.PreviousOwner != first {
		t.Errorf("Existed = %t and %t, PreviousOwner = %v, expected false, true and %v", original.Existed, successor.Existed, successor.PreviousOwner, first)
	}
	assertError(t, lease.ErrLost, original.Save(ctx, &lease.Header{}))

	assertError(t, nil, successor.Release(ctx, &lease.Header{}))
	_, err = lease.Acquire(ctx, documents, leaseName, first)
	assertError(t, nil, err)
}

func TestOnlyOneOfTwoProcessesThatOpenedALeaseAcquiresIt(t *testing.T) {
	_, documents := newState(t)
	var results []error
	var leases []*lease.Lease
	for _, owner := range []lease.Owner{first, second} {
		opened, err := lease.Open(t.Context(), documents, leaseName, owner, &lease.Header{})
		assertError(t, nil, err)
		leases = append(leases, opened)
	}
	for _, opened := range leases {
		results = append(results, opened.Save(t.Context(), &lease.Header{}))
	}
	assertError(t, nil, results[0])
	assertError(t, lease.ErrHeld, results[1])
}

func TestFormat1LeasesKeepTheirOwnerAndContent(t *testing.T) {
	for name, content := range map[string]string{
		"repack":  `{"job":"first","attempt":1,"done":true}`,
		"restore": `{"owner":{"job":"first","attempt":1},"take":"20260301T030000Z-9f86d081884c7d65","done":true}`,
		"shard":   `{"owner":{"job":"first","attempt":1},"done":true}`,
	} {
		t.Run(name, func(t *testing.T) {
			_, documents := newState(t)
			assertError(t, nil, documents.Write(t.Context(), leaseName, []byte(content)))
			_, err := lease.Acquire(t.Context(), documents, leaseName, second)
			assertError(t, lease.ErrHeld, err)

			var document struct {
				lease.Header
				Done bool `json:"done"`
			}
			opened, err := lease.Open(t.Context(), documents, leaseName, lease.Owner{Job: "first", Attempt: 2}, &document)
			assertError(t, nil, err)
			if opened.PreviousOwner != first || !document.Done {
				t.Errorf("PreviousOwner = %v and Done = %t, expected %v and true", opened.PreviousOwner, document.Done, first)
			}
		})
	}
}
