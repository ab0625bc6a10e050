package archiver_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/archiver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

func TestFingerprintsOverTheMemoryLimitAreNotFetchedForEachPage(t *testing.T) {
	f := newFixture(t)
	archive := f.openCatalog()
	const bundleCount, pageCount = 60, 20
	var listed []store.Object
	for bundleIndex := range bundleCount {
		now := f.s3.Clock.Now().UTC().Truncate(time.Second)
		draft, err := archive.BeginDraft(t.Context(), catalog.DraftOptions{Root: "s3://logs/", Format: policy.Tar, StorageClass: policy.Glacier})
		f.requireNoError(err)
		for pageIndex := range pageCount {
			object := store.Object{Key: fmt.Sprintf("%02d/%02d", pageIndex, bundleIndex), ETag: "etag", Size: 1, LastModified: now.Add(-time.Second)}
			f.requireNoError(draft.Add(manifest.Row{Object: object, ObservedAt: now, Attributes: &store.Attributes{}}, strings.NewReader("x")))
			listed = append(listed, object)
		}
		_, err = draft.Commit(t.Context())
		f.requireNoError(err)
		f.requireNoError(draft.Close(t.Context()))
	}
	slices.SortFunc(listed, func(a, b store.Object) int { return strings.Compare(a.Key, b.Key) })
	_, err := archive.RebuildTable(t.Context())
	f.requireNoError(err)
	view, err := archive.OpenView(t.Context())
	f.requireNoError(err)
	sourceStore, _, err := opener.New(f.aws, opener.Options{}).Open(t.Context(), "s3://logs/", store.Access{})
	f.requireNoError(err)
	index := archiver.NewDedupIndex(view, sourceStore, 2000)
	defer index.Close()
	f.s3.ResetCounts()
	for page := range slices.Chunk(listed, bundleCount) {
		page[0].ETag = "changed"
		matches, err := index.FindMatches(t.Context(), page, f.s3.Clock.Now())
		f.requireNoError(err)
		for i, match := range matches {
			if (match.Bundle == nil) != (i == 0) {
				t.Fatalf("%s: got %+v", page[i].Key, match.Bundle)
			}
		}
	}
	if requestCount := f.s3.Counts().Total().Requests; requestCount > 3*bundleCount {
		t.Errorf("%d reads of %d manifests", requestCount, bundleCount)
	}
}

func TestCopyOnlyRunOfRandomKeysMakesNoRequestForEachBundle(t *testing.T) {
	const bundleCount, objectsPerBundle = 60, 4
	f := newFixture(t)
	f.policy.DeleteSource = false
	archive := f.openCatalog()
	var lost *catalog.Bundle
	for bundleIndex := range bundleCount {
		draft, err := archive.BeginDraft(t.Context(), catalog.DraftOptions{Root: "s3://logs/", Format: policy.Tar, StorageClass: policy.Glacier})
		f.requireNoError(err)
		for i := range objectsPerBundle {
			source := f.logs.PutBytes(fmt.Sprintf("%d-%02d", i, bundleIndex), []byte("x"))
			object := store.Object{Key: source.Key, ETag: strings.Trim(source.ETag, `"`), Size: 1, LastModified: source.LastModified.Truncate(time.Second)}
			f.requireNoError(draft.Add(manifest.Row{Object: object, ObservedAt: f.s3.Clock.Now(), Attributes: &store.Attributes{}}, strings.NewReader("x")))
		}
		lost, err = draft.Commit(t.Context())
		f.requireNoError(err)
		f.requireNoError(draft.Close(t.Context()))
	}
	_, err := archive.RebuildTable(t.Context())
	f.requireNoError(err)
	f.requireNoError(archive.UpdateIndex(t.Context()))
	f.archiveBucket.Delete(archive.BundleKey(lost))
	f.s3.ResetCounts()
	r := f.runArchiver()
	requestCount := f.s3.Counts().Total().Requests
	if len(r.bundles) != 1 || r.bundles[0].ObjectCount != objectsPerBundle || requestCount > bundleCount {
		t.Errorf("the run stored %+v with %d requests, expected only the %d objects of the lost bundle and at most %d requests",
			r.bundles, requestCount, objectsPerBundle, bundleCount)
	}
}
