package backend

import (
	"iter"

	"golang.org/x/sync/errgroup"
)

// RunParallel works on every item, at most limit at once, and waits for all.
func RunParallel[T any](items iter.Seq[T], limit int, work func(T)) {
	var group errgroup.Group
	group.SetLimit(limit)
	for item := range items {
		group.Go(func() error { work(item); return nil })
	}
	_ = group.Wait() // The work reports its own errors.
}
