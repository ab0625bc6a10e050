package archiver

import (
	"context"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// NewDedupIndex exposes the index with a chosen memory limit.
var NewDedupIndex = newDedupIndex

func (d *dedupIndex) FindMatches(ctx context.Context, objects []store.Object, now time.Time) ([]archivedMatch, error) {
	return d.findMatches(ctx, objects, now)
}

func (d *dedupIndex) Close() { d.close() }
