package restore

import (
	"context"
	"errors"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
)

// withLease calls work unless a live process holds the lease, and reports whether it did. isRetry is true if an earlier
// holder began the work. After work that succeeded, the lease stays until the request's work files are removed.
func (s *Service) withLease(ctx context.Context, name string, work func(ctx context.Context, isRetry bool) error) (bool, error) {
	acquired, err := lease.Acquire(ctx, s.state, name, s.archive.Owner())
	if errors.Is(err, lease.ErrHeld) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	stopRenewing := acquired.KeepAlive(ctx)
	err = work(ctx, acquired.Existed)
	stopRenewing()
	if err != nil {
		// The release fails if another process has the lease now. If it fails otherwise, or the delete does, the lease expires.
		isReleased := acquired.Release(ctx, &lease.Header{}) == nil
		if isReleased && (errors.Is(err, errRequestEnded) || errors.Is(context.Cause(ctx), errRequestEnded)) {
			_ = acquired.Delete(ctx) // The request's work files may have been removed already.
		}
	}
	return true, err
}
