package archiver

import (
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/ratelimit"
)

const (
	// maxRowHeapBytes is the mean size of a row's key and attributes at which a bundle of bundle.objects rows is full.
	maxRowHeapBytes = 200
	// directoryHeapBytes is the memory of one entry in bundle.Writer's map of names.
	directoryHeapBytes = 32
)

// NewDraftOptions returns the options of a bundle that p writes for objects under root.
func NewDraftOptions(p *policy.Policy, root address.Address, firstObjectSize int64) catalog.DraftOptions {
	options := catalog.DraftOptions{
		Root: root, Policy: p.Name, Format: p.Bundle.Format, StorageClass: p.Bundle.StorageClass,
		AutoExtract: p.Bundle.AutoExtract, SizeHint: max(firstObjectSize, int64(p.Bundle.Size)),
	}
	if p.Retention != nil {
		options.Lock = p.Retention.ObjectLock
	}
	return options
}

// GetBundleHeapLimit is the memory for one bundle's keys and attributes. A bundle that reaches it takes no more
// objects, which also bounds every later reader of its manifest.
func GetBundleHeapLimit(bundleObjects int) int64 {
	return int64(max(bundleObjects, policy.DefaultBundleObjects)) * maxRowHeapBytes
}

// DraftHeap counts the memory of a draft's rows, and of the directory names that bundle.Writer keeps for them.
type DraftHeap struct {
	manifest.HeapCounter
	previousKey string
}

// AddRow counts row, and returns the bytes that it adds.
func (h *DraftHeap) AddRow(row *manifest.Row) int64 {
	previousBytes := h.ByteCount
	newDirectoryCount := strings.Count(row.Key[len(ratelimit.SharedPrefix(h.previousKey, row.Key)):], "/")
	h.ByteCount += directoryHeapBytes * int64(newDirectoryCount)
	h.previousKey = row.Key
	return h.Add(row) - previousBytes
}
