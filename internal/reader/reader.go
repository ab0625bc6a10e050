// Package reader finds, lists and reads archived objects by their original addresses. Every command, the REST API and
// the gateway read through it, so all of them apply tombstones and delete markers alike.
package reader

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
)

// Options configures a Reader.
type Options struct {
	// MaxViewAge bounds how stale a result can be: a call that starts this long after a commit, an erasure or an
	// expiry sees it. With zero, the view changes only through Refresh.
	MaxViewAge time.Duration
}

// Reader reads one archive. It needs only read access, and is safe for concurrent use.
type Reader struct {
	catalog *catalog.Catalog
	options Options

	snapshot atomic.Pointer[snapshot]
	// loadLock is a mutex whose wait can be cancelled.
	loadLock chan struct{}
}

// snapshot is a view that includes every change made before startedAt.
type snapshot struct {
	view      *catalog.View
	startedAt time.Time
}

// New returns a Reader. It makes no request until it is used.
func New(archive *catalog.Catalog, options Options) *Reader {
	return &Reader{catalog: archive, options: options, loadLock: make(chan struct{}, 1)}
}

// Catalog returns the archive that is read.
func (r *Reader) Catalog() *catalog.Catalog { return r.catalog }

// GetView returns the current view, after refreshing it if it is older than Options.MaxViewAge.
func (r *Reader) GetView(ctx context.Context) (*catalog.View, error) {
	if r.options.MaxViewAge == 0 {
		return r.getViewSince(ctx, time.Time{})
	}
	return r.getViewSince(ctx, time.Now().Add(-r.options.MaxViewAge))
}

// GetFixedReader returns a Reader of the current view that does not refresh by itself, for a sequence of calls that must agree.
func (r *Reader) GetFixedReader(ctx context.Context) (*Reader, error) {
	if _, err := r.GetView(ctx); err != nil {
		return nil, err
	}
	fixed := New(r.catalog, Options{})
	fixed.snapshot.Store(r.snapshot.Load())
	return fixed, nil
}

// Refresh makes later calls see every change that was made before it was called. Concurrent calls share their requests.
func (r *Reader) Refresh(ctx context.Context) error {
	_, err := r.getViewSince(ctx, time.Now())
	return err
}

// getViewSince returns a view whose loading started after oldest.
func (r *Reader) getViewSince(ctx context.Context, oldest time.Time) (*catalog.View, error) {
	if current := r.snapshot.Load(); current != nil && current.startedAt.After(oldest) {
		return current.view, nil
	}
	select {
	case r.loadLock <- struct{}{}:
		defer func() { <-r.loadLock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	current := r.snapshot.Load()
	if current != nil && current.startedAt.After(oldest) {
		return current.view, nil
	}
	startedAt := time.Now()
	loadView := r.catalog.OpenView
	if current != nil {
		loadView = current.view.Refresh
	}
	view, err := loadView(ctx)
	if err != nil {
		return nil, err
	}
	r.snapshot.Store(&snapshot{view, startedAt})
	return view, nil
}
