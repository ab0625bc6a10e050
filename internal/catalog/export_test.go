package catalog

import "context"

// OpenViewWithoutIndex returns a view that reads only manifests and tombstones.
func (c *Catalog) OpenViewWithoutIndex(ctx context.Context) (*View, error) {
	v := &View{catalog: c, manifests: newManifestCache(c)}
	listing, err := c.openListingView(ctx, v.manifests, nil)
	v.source.Store(&viewSource{listing: listing})
	return v, err
}
