package gcs_test

import (
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"

	storage "google.golang.org/api/storage/v1"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func TestDeleteKeepsAnObjectThatChangesJustBeforeIt(t *testing.T) {
	for _, isVersioned := range []bool{false, true} {
		f := newFixture(t, func(b *storage.Bucket) { b.Versioning = &storage.BucketVersioning{Enabled: isVersioned} })
		keys := []string{"a+b &c=d/é?#%", "held", "rewritten", "updated"}
		for _, key := range keys {
			storetest.Put(t, f, key, "same")
		}
		objects, deleter := storetest.ReadArchived(t, f, keys...), storetest.NewDeleter(t, f.Store)
		server.SetDeleteHook(func(key string, _ url.Values) int {
			switch key {
			case "held":
				f.updateObject(key, func(o *storage.Object) { o.TemporaryHold = true })
			case "rewritten":
				storetest.Must(t, server.PutObject(t.Context(), f.name, cloud.Object{Key: key, Body: []byte("same")}))
			case "updated":
				storetest.Must(t, server.SetMetadata(t.Context(), f.name, key, map[string]string{"a": "b"}))
			}
			return 0
		})
		results := deleter.Delete(t.Context(), objects)
		storetest.AssertDeleted(t, results[:1])
		storetest.AssertError(t, results[1].Err, store.ErrPreconditionFailed, "held")
		storetest.AssertError(t, results[3].Err, store.ErrPreconditionFailed, "updated")
		// With versioning, the archived generation of "rewritten" is deleted, and the new one stays.
		f.assertVersions(keys[1:]...)
		storetest.AssertEqual(t, "live keys", storetest.ListKeys(t, f, store.ListQuery{}), keys[1:])
	}
}

func TestVersionedDeleteFreesOnlyTheArchivedGeneration(t *testing.T) {
	f := newFixture(t, enableVersioning)
	for _, key := range []string{"deleted", "k", "replaced"} {
		storetest.Put(t, f, key, "older")
		storetest.Put(t, f, key, "archived")
	}
	objects := storetest.ReadArchived(t, f, "k", "deleted", "replaced")
	storetest.Must(t, store.DeleteAsOwner(t.Context(), f.Store, "deleted"))
	storetest.Put(t, f, "replaced", "newer")
	deleter := storetest.NewDeleter(t, f.Store)
	results := deleter.Delete(t.Context(), objects)
	storetest.AssertDeleted(t, results[:2])
	storetest.AssertError(t, results[2].Err, store.ErrPreconditionFailed)
	f.assertVersions("deleted", "deleted", "k", "replaced", "replaced", "replaced")
	storetest.AssertEqual(t, "live keys", storetest.ListKeys(t, f, store.ListQuery{}), []string{"replaced"})

	page, err := f.List(t.Context(), store.ListQuery{Prefix: "replaced", Versions: true})
	storetest.Must(t, err)
	storetest.AssertDeleted(t, deleter.Delete(t.Context(), []store.ArchivedObject{{Object: page.Objects[2]}}))
	f.assertVersions("deleted", "deleted", "k", "replaced", "replaced")
	storetest.AssertBody(t, f, "replaced", []byte("newer"))
}

func TestRemoveDeletesGenerationsAfterVersioningIsTurnedOff(t *testing.T) {
	f := newFixture(t, enableVersioning)
	for range 120 {
		storetest.Put(t, f, "k", "personal data")
	}
	storetest.Must(t, server.UpdateBucket(f.name, func(b *storage.Bucket) { b.Versioning = nil }))
	storetest.Must(t, f.Remove(t.Context(), "k"))
	f.assertVersions()
}

func TestBatchRetriesOnlyTransientFailures(t *testing.T) {
	f := newFixture(t)
	var keys []string
	for i := range 250 {
		keys = append(keys, fmt.Sprintf("k%03d", i))
		storetest.Put(t, f, keys[i], "")
	}
	objects, deleter := storetest.ReadArchived(t, f, keys...), storetest.NewDeleter(t, f.Store)
	var throttledCount, deniedCount atomic.Int64
	server.SetDeleteHook(func(key string, _ url.Values) int {
		switch {
		case key == "k000":
			deniedCount.Add(1)
			return http.StatusForbidden
		case key == "k001":
			return http.StatusInternalServerError
		case key == "k150" && throttledCount.Add(1) < 20:
			return http.StatusTooManyRequests
		}
		return 0
	})
	results := deleter.Delete(t.Context(), objects)
	storetest.AssertError(t, results[0].Err, store.ErrAccessDenied, "k000", "storage.objects.delete")
	storetest.AssertError(t, results[1].Err, nil, "k001", "500")
	storetest.AssertDeleted(t, results[2:])
	storetest.AssertEqual(t, "denied deletes", deniedCount.Load(), 1)
	f.assertVersions("k000", "k001")
}

func TestEachKeyOfAFailedBatchHasItsOwnOutcome(t *testing.T) {
	f := newFixture(t)
	keys := []string{"a-failing", "b-failing", "c-throttled"}
	for _, key := range keys {
		storetest.Put(t, f, key, "")
	}
	objects, deleter := storetest.ReadArchived(t, f, keys...), storetest.NewDeleter(t, f.Store)
	var throttledCount atomic.Int64
	server.SetDeleteHook(func(key string, _ url.Values) int {
		switch {
		case key == "a-failing":
			return http.StatusInternalServerError
		case key == "b-failing":
			return http.StatusBadGateway
		case throttledCount.Add(1) < 20: // That is more than the attempts for a server error.
			return http.StatusTooManyRequests
		}
		return 0
	})
	results := deleter.Delete(t.Context(), objects)
	storetest.AssertError(t, results[0].Err, nil, "a-failing", "500")
	storetest.AssertError(t, results[1].Err, nil, "b-failing", "502")
	storetest.AssertDeleted(t, results[2:])
	f.assertVersions("a-failing", "b-failing")
}

func TestBatchOutcomeIsNotGuessed(t *testing.T) {
	f := newFixture(t)
	storetest.Put(t, f, "k", "")
	objects, deleter := storetest.ReadArchived(t, f, "k"), storetest.NewDeleter(t, f.Store)
	for _, status := range []int{http.StatusOK, http.StatusNotFound} {
		server.Proxy().SetInterceptor(func(request cloud.Request, _ *http.Request) cloud.Action {
			if request.Operation == cloud.OperationDelete {
				return cloud.Action{Status: status}
			}
			return cloud.Action{}
		})
		storetest.AssertError(t, deleter.Delete(t.Context(), objects)[0].Err, nil, "incomplete")
	}
	f.interceptNth(cloud.OperationDelete, 1, cloud.Action{DropReply: true})
	storetest.AssertDeleted(t, deleter.Delete(t.Context(), objects))
	f.assertVersions()
}

func TestProbeDetectsEachIgnoredPrecondition(t *testing.T) {
	for name, ignoreCondition := range map[string]func(url.Values){
		"generation":     func(query url.Values) { query.Del("ifGenerationMatch") },
		"metageneration": func(query url.Values) { query.Del("ifMetagenerationMatch") },
		"metageneration of a named generation": func(query url.Values) {
			if query.Has("generation") {
				query.Del("ifMetagenerationMatch")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, enableVersioning)
			server.SetDeleteHook(func(_ string, query url.Values) int { ignoreCondition(query); return 0 })
			_, err := store.NewDeleter(t.Context(), f.Store, "")
			storetest.AssertError(t, err, store.ErrUnsafeDelete, "precondition")
			f.assertVersions()
		})
	}
}

func TestProbeRemovesOnlyLeftoverProbes(t *testing.T) {
	f := newFixture(t)
	_, err := f.Put(t.Context(), "logs/.archiver-probe-OLD", nil, store.PutOptions{IsArchiveObject: true})
	storetest.Must(t, err)
	storetest.Put(t, f, "logs/.archiver-probe-of-a-user", "")
	_, err = store.NewDeleter(t.Context(), f.Store, "logs/")
	storetest.Must(t, err)
	f.assertVersions("logs/.archiver-probe-of-a-user")
}

func TestZonalBucketRefusesDeletion(t *testing.T) {
	f := newFixture(t, func(b *storage.Bucket) { b.LocationType = "zone" })
	_, err := store.NewDeleter(t.Context(), f.Store, "")
	storetest.AssertError(t, err, store.ErrUnsafeDelete, "zonal")
}
