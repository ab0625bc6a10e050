package backend

import (
	"sync/atomic"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// RequestKind selects a field of store.RequestCounts.
type RequestKind uint8

// The kinds of request. KindCount is their number.
const (
	KindGet RequestKind = iota
	KindHead
	KindList
	KindPut
	KindDelete
	KindRetrieval
	KindOther
	KindCount
)

// Counters counts the requests of a store.Service.
type Counters struct {
	Sent                               [KindCount]atomic.Int64
	Throttled, BytesRead, BytesWritten atomic.Int64
}

// GetTotals returns the current values.
func (c *Counters) GetTotals() store.RequestCounts {
	return store.RequestCounts{
		Get:          c.Sent[KindGet].Load(),
		Head:         c.Sent[KindHead].Load(),
		List:         c.Sent[KindList].Load(),
		Put:          c.Sent[KindPut].Load(),
		Delete:       c.Sent[KindDelete].Load(),
		Retrieval:    c.Sent[KindRetrieval].Load(),
		Other:        c.Sent[KindOther].Load(),
		Throttled:    c.Throttled.Load(),
		BytesRead:    c.BytesRead.Load(),
		BytesWritten: c.BytesWritten.Load(),
	}
}
