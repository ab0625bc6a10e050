package manifest

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const (
	readBudgetBytes = 48 << 20
	// repeatedValueBytes is the memory of one name or value of a map column, while decoded and in its map.
	repeatedValueBytes = 64
)

// HeapCounter estimates the memory that a sequence of rows references: keys, versions, ETags and attributes.
type HeapCounter struct {
	ByteCount int64
	previous  *store.Attributes
}

// Add counts a row and returns ByteCount. Attributes that are shared with the previous row count once.
func (c *HeapCounter) Add(row *Row) int64 {
	c.ByteCount += row.HeapBytes()
	if row.Attributes != c.previous {
		c.ByteCount += row.Attributes.HeapBytes()
		c.previous = row.Attributes
	}
	return c.ByteCount
}

// ReadBudget bounds the bytes of the row groups that the files which share it fetch and decode at once.
type ReadBudget struct{ bytes *semaphore.Weighted }

// NewReadBudget returns a budget of readBudgetBytes. A larger row group is read alone.
func NewReadBudget() *ReadBudget { return &ReadBudget{semaphore.NewWeighted(readBudgetBytes)} }

// reserveGroup waits until f.Budget has room for the row group.
func (f *File) reserveGroup(ctx context.Context, group int) (release func(), err error) {
	if f.Budget == nil {
		return func() {}, nil
	}
	byteCount := min(f.EstimateGroupBytes(group), readBudgetBytes)
	return func() { f.Budget.bytes.Release(byteCount) }, f.Budget.bytes.Acquire(ctx, byteCount)
}

// EstimateGroupBytes returns the approximate memory of a row group, fetched and decoded.
func (f *File) EstimateGroupBytes(group int) int64 {
	byteCount := f.groups[group].Data.Length
	// Read reports a corrupt footer.
	if layout, err := f.layout(); err == nil && group < len(layout.RowGroups) {
		for _, column := range layout.RowGroups[group].Columns {
			repeatedCount := column.MetaData.NumValues - int64(f.groups[group].Rows)
			byteCount += column.MetaData.TotalUncompressedSize + repeatedCount*repeatedValueBytes
		}
	}
	return max(byteCount, 0)
}
