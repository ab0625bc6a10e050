package catalog_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

func measureLiveHeap() int64 {
	runtime.GC()
	runtime.GC() // The second collection empties each sync.Pool.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestScanOfOverlappingBundlesIsBoundedInBytes(t *testing.T) {
	const bundleCount, rowCount, attributeBytes, maxHeapBytes = 32, 300, 16 << 10, 100 << 20
	f := newFixture(t, "")
	c := f.openCatalog()
	for b := range bundleCount {
		draft, err := c.BeginDraft(t.Context(), catalog.DraftOptions{Root: root, Format: policy.TarZst, StorageClass: policy.Standard})
		f.requireNoError(err)
		for i := range rowCount {
			key := fmt.Sprintf("%04d%04d", i, b)
			attributes := &store.Attributes{Metadata: map[string]string{"m": strings.Repeat(key, attributeBytes/len(key))}}
			f.requireNoError(draft.Add(manifest.Row{Key: key, Attributes: attributes}, strings.NewReader("")))
		}
		_, err = draft.Commit(t.Context())
		f.requireNoError(err)
		f.requireNoError(draft.Close(t.Context()))
	}
	baseline, keyCount := measureLiveHeap(), 0
	for versions, err := range f.openView(c).Scan(t.Context(), "") {
		f.requireNoError(err)
		if expected := fmt.Sprintf("%04d%04d", keyCount/bundleCount, keyCount%bundleCount); versions[0].Key != expected {
			t.Fatalf("key %s, expected %s", versions[0].Key, expected)
		}
		if keyCount == bundleCount {
			if heapBytes := measureLiveHeap() - baseline; heapBytes > maxHeapBytes {
				t.Errorf("the scan holds %d bytes, expected at most %d", heapBytes, maxHeapBytes)
			}
		}
		keyCount++
	}
	if keyCount != bundleCount*rowCount {
		t.Errorf("%d keys, expected %d", keyCount, bundleCount*rowCount)
	}
}
