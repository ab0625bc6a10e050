// Package task has the concurrency helpers: bounded parallel loops, periodic calls, polling and shutdown contexts.
package task

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// Each calls process for every item, with at most limit concurrent calls, and waits for them. The first error cancels
// the other calls and is returned. It also returns ctx.Err(), so nil means that every item was processed completely.
func Each[T any](ctx context.Context, limit int, items []T, process func(context.Context, T) error) error {
	return EachIndexed(ctx, limit, items, func(ctx context.Context, _ int, item T) error { return process(ctx, item) })
}

// EachIndexed is like Each, and also passes the item's index.
func EachIndexed[T any](ctx context.Context, limit int, items []T, process func(ctx context.Context, i int, item T) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i, item := range items {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			if err := groupCtx.Err(); err != nil {
				return err // groupCtx ended while group.Go was blocked on the limit.
			}
			return process(groupCtx, i, item)
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// RunPeriodically calls callback every interval from one goroutine. stop waits for a call in progress and is idempotent.
func RunPeriodically(interval time.Duration, callback func()) (stop func()) {
	ticker := time.NewTicker(interval)
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-ticker.C:
				callback()
			case <-done:
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		ticker.Stop()
		close(done)
		running.Wait()
	})
}

// Sleep blocks for duration or until ctx ends, and returns ctx.Err().
func Sleep(ctx context.Context, duration time.Duration) error {
	if duration > 0 {
		select {
		case <-time.After(duration):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// WithShutdownTimeout returns a context that is cancelled timeout after ctx ends, or timeout from now if ctx has ended.
func WithShutdownTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	shutdownCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(timeout, cancel) })
	return shutdownCtx, func() {
		stop()
		cancel()
	}
}

// Start calls compute in a new goroutine. wait blocks until compute returns, and may be called repeatedly.
func Start[T any](compute func() (T, error)) (wait func() (T, error)) {
	wait = sync.OnceValues(compute)
	go func() { _, _ = wait() }()
	return wait
}
