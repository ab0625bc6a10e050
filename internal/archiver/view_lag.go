package archiver

import (
	"context"
	"slices"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
)

// waitForGatewayViews delays the deletion of the sources of committed by catalog.MaxViewLag, if an earlier online bundle
// may contain an older copy of one of them. A gateway that still had the earlier view would serve that copy.
func (a *Archiver) waitForGatewayViews(ctx context.Context, committed *catalog.Bundle) error {
	if !a.properties.IsRemote {
		return nil
	}
	overlapping, err := a.view.FindBundles(ctx, catalog.Filter{From: committed.First(), Through: committed.Last()})
	if err != nil {
		return err
	}
	mayContainOlderCopy := slices.ContainsFunc(overlapping, func(b *catalog.Bundle) bool {
		return b.ID != committed.ID && !a.Catalog.GetWrittenClass(b).NeedsRetrieval()
	})
	if mayContainOlderCopy {
		a.Sleep(ctx, catalog.MaxViewLag)
	}
	return nil
}
