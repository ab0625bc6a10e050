package gateway

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
)

const (
	// maxViewAge is the age of a view above which a request waits for a refresh, and fails if that fails.
	maxViewAge = 1500 * time.Millisecond
	// backgroundRefreshInterval keeps the view of a busy gateway younger than maxViewAge. An idle one sends no request.
	backgroundRefreshInterval = maxViewAge / 2
	// maxLiveLookupDuration is how long after an archive lookup a live miss may arrive without invalidating it.
	maxLiveLookupDuration = catalog.MaxViewLag - maxViewAge
)

// archive opens the catalog once it exists, and keeps its view fresh.
type archive struct {
	config catalog.Config
	// reader is nil while the archive does not exist. It never becomes nil again.
	reader atomic.Pointer[reader.Reader]
	// nextRefreshAt is nil while a background refresh runs.
	nextRefreshAt atomic.Pointer[time.Time]
}

// refreshReader returns a reader that sees every change made before the call, or nil if the archive does not exist.
func (a *archive) refreshReader(ctx context.Context) (*reader.Reader, error) {
	if a.reader.Load() == nil {
		opened, err := catalog.Open(ctx, a.config)
		if errors.Is(err, catalog.ErrNoArchive) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		if a.reader.CompareAndSwap(nil, reader.New(opened, reader.Options{MaxViewAge: maxViewAge})) {
			a.nextRefreshAt.Store(new(time.Now().Add(backgroundRefreshInterval)))
		}
	}
	archiveReader := a.reader.Load()
	return archiveReader, archiveReader.Refresh(ctx)
}

// getReader returns the reader, or nil, without a request. It starts a background refresh if one is due.
func (a *archive) getReader(ctx context.Context) *reader.Reader {
	dueAt := a.nextRefreshAt.Load()
	if dueAt != nil && time.Now().After(*dueAt) && a.nextRefreshAt.CompareAndSwap(dueAt, nil) {
		go func() {
			defer a.nextRefreshAt.Store(new(time.Now().Add(backgroundRefreshInterval)))
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), responseHeaderTimeout)
			defer cancel()
			// A failure is reported by the requests that find the view older than maxViewAge.
			_, _ = a.refreshReader(ctx)
		}()
	}
	return a.reader.Load()
}
