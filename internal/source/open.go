package source

import (
	"context"
	"fmt"
	"io"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// Opened is a policy's source, ready to be read.
type Opened struct {
	Source
	// Store contains the objects, under the keys of the pages. Those keys start with Prefix.
	Store  store.Store
	Prefix string
	// Snapshot identifies the inventory or list, and is "" for a listing. Range positions are valid only for it.
	Snapshot string
	// Inventory is the manifest that is read, if one is. A policy that names it reads the same snapshot later on.
	Inventory address.Address
	// FirstListedKey is the key of the first entry of a key list or a list of files.
	FirstListedKey string

	table *table
}

// Open opens the source of p. It reads a list completely, so that an error in it is reported before the run starts.
// Call Close when done.
func Open(ctx context.Context, stores store.Opener, p *policy.Policy) (Opened, error) {
	objects, prefix, err := stores.Open(ctx, p.Source, getSourceAccess(p))
	if err != nil {
		return Opened{}, fmt.Errorf("open the source %s: %w", p.Source.Printable(), err)
	}
	// Snowball extracts only regular files.
	if tree, isTree := store.NewTree(objects); isTree && !p.Bundle.AutoExtract {
		objects = tree
	}
	o := Opened{Store: objects, Prefix: prefix}
	switch {
	case p.Inventory != "":
		err = o.readInventory(ctx, stores, p)
	case p.KeyList != "":
		err = o.readKeyList(ctx, stores, p.KeyList)
	case p.FromList != "":
		err = o.readFileLists(ctx, stores, p.FromList)
	default:
		o.Source = &listing{store: objects, prefix: prefix + string(p.Listed()[len(p.Source):]), includesVersions: p.NoncurrentVersions}
	}
	return o, err
}

// IncludeDeleteMarkers makes later pages include the source's delete markers. It returns false for an inventory or a list.
func (o *Opened) IncludeDeleteMarkers() bool {
	liveListing, isListing := o.Source.(*listing)
	if isListing {
		liveListing.includesMarkers.Store(true)
	}
	return isListing
}

// Close removes the temporary file of a list.
func (o *Opened) Close() {
	if o.table != nil {
		o.table.file.Release()
	}
}

func getSourceAccess(p *policy.Policy) store.Access {
	return store.Access{RequesterPays: p.RequesterPays, ExpectedBucketOwner: p.ExpectedBucketOwner}
}

// getPartitionCount returns the number of concurrent partitions of an inventory or list. S3 limits the read rate of
// one prefix.
func (o *Opened) getPartitionCount() int {
	if o.Store.Properties().IsRemote {
		return 8
	}
	return 1
}

// closeReader closes a reader, whose error cannot lose data.
func closeReader(c io.Closer) { _ = c.Close() }
