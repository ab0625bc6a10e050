package prune_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/erasure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// deleteJournalEntries hides from the key index every change that its root does not cover.
func (f *fixture) deleteJournalEntries() {
	for _, key := range f.bucket.Keys("a/journal/") {
		if !strings.Contains(key, "watermark") {
			f.bucket.Delete(key)
		}
	}
}

func TestAMergeAppliesTombstonesThatTheIndexLacks(t *testing.T) {
	f := newFixture(t)
	p, bundles := f.commitMergeable(8, f.addRow)
	c := f.openCatalog()
	f.requireNoError(c.RebuildIndex(t.Context()))
	f.requireNoError(c.ExpireRows(t.Context(), bundles[2], []store.Object{{Key: "k2"}}))
	f.requireNoError(c.Erase(t.Context(), catalog.NewID(f.getTime()), []catalog.Erasure{{Address: root.Join("k5"), UpTo: f.getTime()}}))
	f.deleteJournalEntries()
	if report := f.runPrune(p); report.Repacked.BundleCount != 8 {
		t.Fatalf("report = %+v, expected a merge of 8 bundles", report)
	}
	f.assertKeys("k0", "k1", "k3", "k4", "k6", "k7")
}

func TestAnErasureReadsOnlyTheManifestsThatMayContainItsTargets(t *testing.T) {
	for name, request := range map[string]erasure.Request{"key": newRequest("m/x"), "prefix": {Prefixes: []address.Address{root.Join("m/")}}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			for i := range 20 {
				f.commitBundle(standardClass, newObjects(fmt.Sprint("a", i), fmt.Sprint("z", i))...)
			}
			f.commitBundle(standardClass, object{key: "m/x", body: "indexed"})
			expired := f.commitBundle(standardClass, object{key: "m/x", body: "expired row"}, object{key: "n"})
			f.requireNoError(f.openCatalog().ExpireRows(t.Context(), expired, []store.Object{{Key: "m/x"}}))
			f.requireNoError(f.openCatalog().TombstoneBundle(t.Context(), f.commitBundle(standardClass, object{key: "m/x", body: "expired bundle"}), catalog.Expired))
			f.requireNoError(f.openCatalog().RebuildIndex(t.Context()))
			f.commitBundle(standardClass, object{key: "m/x", body: "unknown to the index"})
			f.deleteJournalEntries()

			var readCount atomic.Int64
			f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
				if strings.HasPrefix(r.Key, "a/manifests/") {
					readCount.Add(1)
				}
				return s3server.Fault{}
			})
			result, err := erasure.Submit(t.Context(), f.openCatalog(), request, f.getErasureOptions())
			f.requireNoError(err)
			if len(result.Bundles) != 4 || readCount.Load() != 4 {
				t.Errorf("the erasure found %d bundles with %d reads of manifests, expected 4 and 4", len(result.Bundles), readCount.Load())
			}
		})
	}
}

func TestAnErasureRemovesAnIndexRootFromBeforeVersioning(t *testing.T) {
	f := newFixture(t)
	f.bucket.Configure(func(c *s3server.BucketConfig) { c.Versioning, c.ObjectLock = "", false })
	f.commitIndexed()
	f.bucket.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
	f.eraseKeys(erasedKey)
	if f.completeErasures(16 * day); f.indexContains(erasedKey) {
		t.Error("the erasure is complete, and the index contains its key")
	}
	f.assertBodies("kept")
}
