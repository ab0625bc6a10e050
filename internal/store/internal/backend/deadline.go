package backend

import (
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// CheckSendDeadline fails with store.ErrChecksExpired if deadline has passed. A zero deadline never passes.
func CheckSendDeadline(deadline time.Time) error {
	if !deadline.IsZero() && time.Now().After(deadline) {
		return store.ErrChecksExpired
	}
	return nil
}
