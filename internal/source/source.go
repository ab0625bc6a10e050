// Package source finds the objects that a run considers: by listing, or from an inventory or a list.
package source

import (
	"context"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// Range is the part of a source after one position and up to and including another; "" is no bound.
// Positions sort bytewise. In a listing they are keys.
type Range struct {
	After   string `json:"after,omitempty"`
	Through string `json:"through,omitempty"`
}

// Page is some of a source's objects, sorted by key, about 1,000 at most.
type Page struct {
	// Partition identifies a sequence of consecutive pages. Last marks its final page, which may be empty.
	Partition int
	Last      bool
	// Covers is finished once these objects are. The pages of a Read cover its ranges exactly, without overlap.
	Covers      Range
	Objects     []store.Object
	Unsupported []store.UnsupportedEntry
	// DeleteMarkers is sorted by key. Only a listing of versions has any.
	DeleteMarkers []store.Object
	// KeysOnly means that the source knows nothing but the keys, and the versions that a list names.
	KeysOnly bool
}

// Source yields objects in parallel partitions.
type Source interface {
	// Read calls visit for every page of ranges: in order within a partition, and concurrently for different
	// partitions. A partition pauses while its visit blocks.
	Read(ctx context.Context, ranges []Range, visit func(context.Context, Page) error) error
	// Split divides the source into ranges for workerCount workers, with a bounded number of requests.
	Split(ctx context.Context, workerCount int, getWeight func(store.Object) int64) (Plan, error)
}

// Plan is a set of ranges that together cover a source.
type Plan struct {
	Ranges []Range
	Weight int64
	// Exact means that the whole source was listed: there is at most one range for each worker, all of equal weight.
	// Otherwise Weight is a lower bound, and there are many more ranges than workers.
	Exact bool
}
