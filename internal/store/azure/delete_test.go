package azure_test

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/azureserver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/azure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// readArchived reads keys with their tags, as a run does.
func (f *fixture) readArchived(keys ...string) []store.ArchivedObject {
	f.t.Helper()
	objects := storetest.ReadArchived(f.t, f.Store, keys...)
	for i := range objects {
		tags, err := store.GetTags(f.t.Context(), f.Store, store.Ref{Key: objects[i].Key})
		storetest.Must(f.t, err)
		objects[i].Attributes = &store.Attributes{Tags: tags}
	}
	return objects
}

func (f *fixture) setTags(key string, tags map[string]string) {
	if _, err := f.getOwnerBlob(key).SetTags(f.t.Context(), tags, nil); err != nil {
		f.t.Error(err)
	}
}

func (f *fixture) putTaggedBlobs(count int) (keys []string) {
	for i := range count {
		keys = append(keys, fmt.Sprintf("k%02d", i))
		f.putWithOptions(keys[i], "body", store.PutOptions{Attributes: store.Attributes{Tags: map[string]string{"a b": "1 AND x = y+/"}}})
	}
	return keys
}

func TestDeleteKeepsBlobsWhoseTagsChanged(t *testing.T) {
	t.Parallel()
	// 14 blobs are compared through a listing, and 4 through one request each.
	for count, expectedListCount := range map[int]int{14: 1, 4: 0} {
		t.Run(strconv.Itoa(count), func(t *testing.T) {
			f := newFixture(t)
			objects := f.readArchived(f.putTaggedBlobs(count)...)
			deleter := storetest.NewDeleter(t, f.Store)
			f.setTags("k00", map[string]string{"a b": "1 AND x = y+/", "added": "before the comparison"})
			f.server.Proxy().TakeCounts()
			f.interceptOnce(cloud.OperationDelete, func(*http.Request) cloud.Action {
				f.setTags("k01", map[string]string{"a b": "changed after the comparison"})
				f.setTags("k02", nil)
				return cloud.Action{}
			})
			results := deleter.Delete(t.Context(), objects)
			for _, result := range results[:3] {
				storetest.AssertError(t, result.Err, store.ErrPreconditionFailed)
			}
			storetest.AssertDeleted(t, results[3:])
			counts := f.server.Proxy().TakeCounts()
			storetest.AssertEqual(t, "delete and list requests", []int{counts[cloud.OperationDelete], counts[cloud.OperationList]}, []int{1, expectedListCount})
			storetest.AssertEqual(t, "keys", f.listOwnerKeys(), []string{"k00", "k01", "k02"})
		})
	}
}

func TestTagConditionCannotBeEscaped(t *testing.T) {
	t.Parallel()
	condition, isValid := azure.FormatTagCondition(map[string]string{"b": "", "a OR b": "1 = 1"})
	storetest.AssertEqual(t, "condition", fmt.Sprint(condition, isValid), `"a OR b" = '1 = 1' AND "b" = ''true`)
	for _, text := range []string{`x' OR "a" <> 'x`, `x"`, "x\r\ny: z", "é"} {
		for _, tags := range []map[string]string{{"a": text}, {text: "a"}} {
			if condition, isValid := azure.FormatTagCondition(tags); isValid {
				t.Errorf("the tags %q give the condition %q", tags, condition)
			}
		}
	}
}

func TestDeleteKeepsProtectedBlobs(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	keys := []string{"held", "leased", "plain", "snapshot"}
	for _, key := range keys {
		storetest.Put(t, f.Store, key, "body")
	}
	objects := f.readArchived(keys...)
	f.server.SetHeaders(containerName, "held", "x-ms-legal-hold", "true")
	f.acquireLease("leased")
	_, err := f.getOwnerBlob("snapshot").CreateSnapshot(t.Context(), nil)
	storetest.Must(t, err)
	var reasons []string
	for _, result := range storetest.NewDeleter(t, f.Store).Delete(t.Context(), objects) {
		reason, _ := errors.AsType[store.KeptError](result.Err)
		reasons = append(reasons, string(reason))
	}
	storetest.AssertEqual(t, "reasons", reasons, []string{
		"is under a legal hold or an immutability policy", "is leased", "", "has snapshots, which a bundle does not hold",
	})
	storetest.AssertEqual(t, "keys", f.listOwnerKeys(), []string{"held", "leased", "snapshot"})
}

func (f *fixture) acquireLease(key string) {
	client, err := lease.NewBlobClient(f.getOwnerBlob(key), nil)
	storetest.Must(f.t, err)
	_, err = client.AcquireLease(f.t.Context(), -1, nil)
	storetest.Must(f.t, err)
}

func TestDeleteSucceedsAfterALostReply(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	storetest.Put(t, f.Store, "a", "body")
	objects, deleter := f.readArchived("a"), storetest.NewDeleter(t, f.Store)
	f.interceptOnce(cloud.OperationDelete, dropReply)
	storetest.AssertDeleted(t, deleter.Delete(t.Context(), objects))
	storetest.AssertEqual(t, "keys", f.listOwnerKeys(), nil)
}

func TestDeleteIsNotRetriedAfterItsSendDeadline(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	storetest.Put(t, f.Store, "a", "body")
	objects, deleter := f.readArchived("a"), storetest.NewDeleter(t, f.Store)
	objects[0].SendDeadline = time.Now().Add(time.Second)
	f.server.Proxy().SetInterceptor(func(request cloud.Request, _ *http.Request) cloud.Action {
		if delay := time.Until(objects[0].SendDeadline); request.Operation == cloud.OperationDelete && delay > 0 {
			time.Sleep(delay)
			return cloud.Action{Status: http.StatusServiceUnavailable}
		}
		return cloud.Action{}
	})
	storetest.AssertError(t, deleter.Delete(t.Context(), objects)[0].Err, store.ErrChecksExpired)
	storetest.AssertEqual(t, "keys", f.listOwnerKeys(), []string{"a"})
}

func TestDeleteFallsBackToSingleRequests(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	objects := f.readArchived(f.putTaggedBlobs(2)...)
	f.server.Proxy().SetInterceptor(func(_ cloud.Request, raw *http.Request) cloud.Action {
		if raw.Method == http.MethodPost {
			return cloud.Action{Status: http.StatusForbidden}
		}
		return cloud.Action{}
	})
	storetest.AssertDeleted(t, storetest.NewDeleter(t, f.Store).Delete(t.Context(), objects))
	storetest.AssertEqual(t, "keys", f.listOwnerKeys(), nil)
}

func TestDeleteWithoutPermissionToListTags(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.server.EnableVersioning(containerName)
	objects, deleter := f.readArchived(f.putTaggedBlobs(13)...), storetest.NewDeleter(t, f.Store)
	denyQuery := func(text string) {
		f.server.Proxy().SetInterceptor(func(_ cloud.Request, raw *http.Request) cloud.Action {
			if strings.Contains(raw.URL.RawQuery, text) {
				return cloud.Action{Status: http.StatusForbidden}
			}
			return cloud.Action{}
		})
	}
	denyQuery("tags")
	for _, result := range deleter.Delete(t.Context(), objects) {
		storetest.AssertError(t, result.Err, store.ErrUnsafeDelete, "tags could not be read")
	}
	denyQuery("include=tags")
	storetest.AssertDeleted(t, deleter.Delete(t.Context(), objects))
	storetest.AssertEqual(t, "versions", storetest.ListKeys(t, f.Store, store.ListQuery{Versions: true}), nil)
}

func TestProbeRefusesAStoreThatIgnoresConditions(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.server.Proxy().SetInterceptor(func(request cloud.Request, raw *http.Request) cloud.Action {
		switch raw.Method {
		case http.MethodPost:
			return cloud.Action{Status: http.StatusNotImplemented}
		case http.MethodDelete:
			_, _ = f.getOwnerBlob(request.Key).Delete(t.Context(), nil) // It may be gone.
			return cloud.Action{Status: http.StatusAccepted}
		}
		return cloud.Action{}
	})
	_, err := store.NewDeleter(t.Context(), f.Store, "logs/")
	storetest.AssertError(t, err, store.ErrUnsafeDelete, "ignores the condition")
	storetest.AssertEqual(t, "keys", f.listOwnerKeys(), nil)
}

// Azurite without the front ignores a tag condition next to an ETag condition.
func TestTaggedBlobsStayWhereTagConditionsAreIgnored(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.reopenStore("AZURE_STORAGE_CONNECTION_STRING=" + azureserver.FormatConnectionString(f.server.AzuriteURL, f.server.Account))
	storetest.Put(t, f.Store, "untagged", "body")
	results := storetest.NewDeleter(t, f.Store).Delete(t.Context(), f.readArchived(append(f.putTaggedBlobs(1), "untagged")...))
	storetest.AssertError(t, results[0].Err, nil, "has tags")
	storetest.AssertDeleted(t, results[1:])
	storetest.AssertEqual(t, "keys", f.listOwnerKeys(), []string{"k00"})
}

func TestImmutableContainerIsNotProbed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.server.SetHeaders(containerName, "", "x-ms-has-legal-hold", "true")
	f.reopenStore()
	_, err := store.NewDeleter(t.Context(), f.Store, "")
	storetest.AssertError(t, err, store.ErrUnsafeDelete, "legal hold")
	storetest.AssertEqual(t, "writes", f.server.Proxy().TakeCounts()[cloud.OperationPut], 0)
}

func TestDeleteFreesOnlyTheArchivedVersion(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	storetest.Put(t, f.Store, "predates", "body")
	f.server.EnableVersioning(containerName)
	older := storetest.Put(t, f.Store, "history", "older")
	storetest.Put(t, f.Store, "history", "archived")
	keys := append(f.putTaggedBlobs(13), "history", "predates")
	objects, deleter := f.readArchived(keys...), storetest.NewDeleter(t, f.Store)
	f.interceptOnce(cloud.OperationDelete, func(*http.Request) cloud.Action {
		f.setTags("k00", map[string]string{"a b": "1 AND x = y+/", "added": "after the comparison"})
		return cloud.Action{}
	})
	results := deleter.Delete(t.Context(), objects)
	if results[0].Err != nil || results[0].RetainedVersionReason == "" {
		t.Errorf("the result for the blob with a new tag is %+v, expected a retained version", results[0])
	}
	storetest.AssertDeleted(t, results[1:])
	storetest.AssertEqual(t, "versions", storetest.ListKeys(t, f.Store, store.ListQuery{Versions: true}), []string{"history", "k00"})

	info, body := storetest.Get(t, f.Store, store.Ref{Key: "history", Version: older.Version})
	storetest.AssertEqual(t, "the older version", string(body), "older")
	info.Noncurrent = true
	storetest.AssertDeleted(t, deleter.Delete(t.Context(), []store.ArchivedObject{{Object: info.Object}}))
	storetest.AssertEqual(t, "previous versions", f.server.CountPreviousVersions(containerName), 1)
}

func TestResumeDeletesOnlyVersionsWithoutACurrentBlob(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.server.EnableVersioning(containerName)
	objects := f.readArchived(f.putTaggedBlobs(3)...)
	storetest.Must(t, store.DeleteAsOwner(t.Context(), f.Store, "k00"))
	storetest.Put(t, f.Store, "k01", "newer")
	storetest.Must(t, storetest.NewDeleter(t, f.Store).Resume(t.Context(), objects))
	storetest.AssertEqual(t, "versions", storetest.ListKeys(t, f.Store, store.ListQuery{Versions: true, Limit: 1}), []string{"k01", "k01", "k02"})
}
