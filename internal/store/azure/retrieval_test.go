package azure_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func newRetrievalFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.server.EnableVersioning(containerName)
	f.server.SetRehydrationDelay(time.Hour)
	f.putWithOptions("bundle", "0123456789", store.PutOptions{StorageClass: policy.AzureArchive, IsArchiveObject: true})
	return f
}

func (f *fixture) requestRetrieval(tier policy.Tier, days int) {
	f.t.Helper()
	storetest.Must(f.t, store.RequestRetrieval(f.t.Context(), f.Store, "bundle", tier, days))
}

// assertAvailability checks the state of the bundle, and that it is readable only if it is online.
func (f *fixture) assertAvailability(expected store.Availability) {
	f.t.Helper()
	storetest.AssertEqual(f.t, "availability", f.headKey("bundle").Availability, expected)
	if expected == store.Online {
		return
	}
	_, _, err := f.Get(f.t.Context(), store.Ref{Key: "bundle"})
	storetest.AssertError(f.t, err, store.ErrOffline, "data/bundle")
	_, err = storetest.GetRange(f.t, f.Store, "bundle", 0, 1)
	storetest.AssertError(f.t, err, store.ErrOffline, "data/bundle")
}

// ageCopy makes the only copy seem to have completed days ago.
func (f *fixture) ageCopy(days int) {
	date := time.Now().AddDate(0, 0, -days).UTC().Format(http.TimeFormat)
	f.server.SetHeaders(containerName, f.listOwnerKeys()[0], "Last-Modified", date, "x-ms-copy-completion-time", date, "x-ms-access-tier-change-time", date)
}

func TestRetrievalCopiesTheBundleAndLeavesItInPlace(t *testing.T) {
	t.Parallel()
	f := newRetrievalFixture(t)
	before := f.headKey("bundle")
	f.assertAvailability(store.Offline)
	f.requestRetrieval(policy.TierStandard, 2)
	f.requestRetrieval(policy.TierStandard, 2)
	f.assertAvailability(store.Retrieving)
	storetest.AssertEqual(t, "priorities", f.server.CompleteRehydrations(), []string{"Standard"})

	f.reopenStore()
	part, err := storetest.GetRange(t, f.Store, "bundle", 3, 4)
	storetest.Must(t, err)
	storetest.AssertEqual(t, "range", string(part), "3456")
	info, body := storetest.Get(t, f.Store, store.Ref{Key: "bundle"})
	storetest.AssertEqual(t, "body", string(body), "0123456789")
	storetest.AssertEqual(t, "bundle", info.Object, before.Object)
	if remaining := time.Until(info.RetrievedUntil); remaining < 47*time.Hour || remaining > 72*time.Hour {
		t.Errorf("the copy expires in %v, expected 2 to 3 days", remaining)
	}
	for _, query := range []store.ListQuery{{}, {Versions: true}} {
		storetest.AssertEqual(t, "keys", storetest.ListKeys(t, f.Store, query), []string{"bundle"})
	}
}

func TestExpeditedRetrievalRaisesThePriority(t *testing.T) {
	t.Parallel()
	f := newRetrievalFixture(t)
	f.requestRetrieval(policy.TierBulk, 1)
	f.requestRetrieval(policy.TierExpedited, 1)
	storetest.AssertEqual(t, "priorities", f.server.CompleteRehydrations(), []string{"High"})
}

func TestRetrievalSucceedsAfterALostReply(t *testing.T) {
	t.Parallel()
	f := newRetrievalFixture(t)
	f.interceptOnce(cloud.OperationPut, dropReply)
	f.requestRetrieval(policy.TierExpedited, 1)
	storetest.AssertEqual(t, "priorities", f.server.CompleteRehydrations(), []string{"High"})
}

func TestCopyOfAReplacedBundleIsNotRead(t *testing.T) {
	t.Parallel()
	f := newRetrievalFixture(t)
	f.requestRetrieval(policy.TierStandard, 1)
	f.server.CompleteRehydrations()
	storetest.AssertBody(t, f.Store, "bundle", []byte("0123456789"))
	storetest.Must(t, store.DeleteAsOwner(t.Context(), f.Store, "bundle"))
	_, err := storetest.GetRange(t, f.Store, "bundle", 0, 1)
	storetest.AssertError(t, err, store.ErrNotFound)
	f.putWithOptions("bundle", "abcdefghij", store.PutOptions{StorageClass: policy.AzureArchive})
	f.assertAvailability(store.Offline)

	// One copy is complete and one is pending. A purge leaves neither, nor any version.
	f.requestRetrieval(policy.TierStandard, 1)
	storetest.AssertEqual(t, "blob count", len(f.listOwnerKeys()), 3)
	storetest.Must(t, f.Remove(t.Context(), "bundle"))
	storetest.AssertEqual(t, "keys", f.listOwnerKeys(), nil)
	storetest.AssertEqual(t, "previous versions", f.server.CountPreviousVersions(containerName), 0)
}

func TestCopyIsRemovedWhenItsDaysEnd(t *testing.T) {
	t.Parallel()
	f := newRetrievalFixture(t)
	removeExpiredCopies := func(expectedBlobCount int) {
		t.Helper()
		f.reopenStore()
		storetest.Must(t, store.RemoveExpiredCopies(t.Context(), f.Store))
		storetest.AssertEqual(t, "blob count", len(f.listOwnerKeys()), expectedBlobCount)
	}
	f.requestRetrieval(policy.TierStandard, 3)
	f.ageCopy(10)
	removeExpiredCopies(2) // It is pending.
	f.server.CompleteRehydrations()
	f.ageCopy(2)
	removeExpiredCopies(2)

	f.ageCopy(4)
	storetest.AssertEqual(t, "availability", f.headKey("bundle").Availability, store.Offline)
	f.interceptOnce(cloud.OperationDelete, func(*http.Request) cloud.Action {
		if err := store.RequestRetrieval(t.Context(), f.Store, "bundle", policy.TierStandard, 1); err != nil {
			t.Error(err)
		}
		return cloud.Action{}
	})
	removeExpiredCopies(2) // A concurrent request has renewed it, without a rehydration.
	f.assertAvailability(store.Online)

	f.ageCopy(2)
	removeExpiredCopies(1)
	f.assertAvailability(store.Offline)
	storetest.AssertEqual(t, "previous versions", f.server.CountPreviousVersions(containerName), 0)
}

func TestFailedCopyIsRequestedAgain(t *testing.T) {
	t.Parallel()
	f := newRetrievalFixture(t)
	f.requestRetrieval(policy.TierStandard, 1)
	f.server.CompleteRehydrations()
	f.server.SetHeaders(containerName, f.listOwnerKeys()[0], "x-ms-copy-status", "failed")
	storetest.AssertEqual(t, "availability", f.headKey("bundle").Availability, store.Offline)
	f.requestRetrieval(policy.TierStandard, 1)
	f.assertAvailability(store.Retrieving)
}
