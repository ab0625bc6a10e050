// Package catalog records what an archive contains: it commits bundles, writes tombstones, keeps the key index and the
// DynamoDB table, and opens views that read them.
package catalog

import (
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog/index"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// ErrNoArchive means that nothing has been archived at an address.
var ErrNoArchive = errors.New("no archive")

// Config selects the archive and how it is opened.
type Config struct {
	AWS     aws.Config
	Stores  store.Opener
	Archive policy.Archive
	// Create makes the archive if there is none, and records Archive's table and KMS key in it.
	Create bool
	// PreloadIndex makes Open read the key index concurrently with archive.json, for a caller that opens a view at once.
	PreloadIndex bool
	// PreloadAddress, if set, is the first address that the caller will look up. Loading the key index then also reads its
	// block indexes, concurrently with the listing of the journal.
	PreloadAddress address.Address
	// IndexCacheBytes bounds the memory for blocks of the key index. It defaults to 32 MiB.
	IndexCacheBytes int
	// HasMinimalIndex makes every UpdateIndex write, in the smallest segments, so that a simulation of a few keys merges.
	HasMinimalIndex bool
	// Owner defaults to this process.
	Owner lease.Owner
	// Tables defaults to DynamoDB.
	Tables func(name, region string) Table
}

// Catalog is an open archive. It is safe for concurrent use.
type Catalog struct {
	config     Config
	store      store.Store
	prefix     string
	descriptor descriptor
	upgrade    formatUpgrade
	readBudget *manifest.ReadBudget

	erasureFiles erasureFileCache
	keyIndex     *index.Index
	indexCache   indexCache
	backlog      backlog
	// updateMutex serializes this process's updates of the key index.
	updateMutex sync.Mutex
	// unreadableGeneration is a generation of the key index that has a missing or corrupt segment, or 0.
	unreadableGeneration atomic.Uint64
}

// Open opens an archive, or fails with ErrNoArchive.
func Open(ctx context.Context, config Config) (*Catalog, error) {
	config.Archive.Address = config.Archive.Address.Dir()
	if config.Owner == (lease.Owner{}) {
		config.Owner = lease.CurrentOwner()
	}
	if config.Tables == nil {
		config.Tables = newDynamoTableOpener(config.AWS)
	}
	access := store.Access{
		RequesterPays:       config.Archive.RequesterPays,
		ExpectedBucketOwner: config.Archive.ExpectedBucketOwner,
	}
	objects, prefix, err := config.Stores.Open(ctx, config.Archive.Address, access)
	if err != nil {
		return nil, err
	}
	c := &Catalog{config: config, store: objects, prefix: prefix, readBudget: manifest.NewReadBudget()}
	c.keyIndex = index.New(index.Config{
		Storage: objects, Prefix: prefix, PutOptions: c.getPutOptions, CacheBytes: config.IndexCacheBytes, HasMinimalSizes: config.HasMinimalIndex,
		Prefetch: c.prefetchIndex,
	})
	var preload sync.WaitGroup
	defer preload.Wait()
	if config.PreloadIndex {
		preload.Go(func() { c.preloadIndexView(ctx) })
	}
	if config.Create {
		c.descriptor, err = c.updateDescriptor(ctx, c.applyConfig)
	} else {
		c.descriptor, _, err = c.readDescriptor(ctx)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Address returns the archive's address, with a trailing slash.
func (c *Catalog) Address() address.Address { return c.config.Archive.Address }

// Store returns the bucket or directory that contains the archive.
func (c *Catalog) Store() store.Store { return c.store }

// Owner returns the identity that this process writes into leases and pending records.
func (c *Catalog) Owner() lease.Owner { return c.config.Owner }

// getPutOptions returns the options for writing every object of the archive.
func (c *Catalog) getPutOptions() store.PutOptions {
	return store.PutOptions{IsArchiveObject: true, Attributes: store.Attributes{KMSKey: c.descriptor.KMSKey}}
}

// State returns the archive's working documents.
func (c *Catalog) State() *state.Store { return state.New(c.getDirectory()) }

// getDirectory returns the archive's root directory.
func (c *Catalog) getDirectory() state.Directory {
	return state.Directory{Objects: c.store, Prefix: c.prefix, Address: c.Address(), PutOptions: c.getPutOptions()}
}

// readObject returns the whole content of the small object name, which is relative to the archive.
func (c *Catalog) readObject(ctx context.Context, name string) ([]byte, store.Info, error) {
	return c.getDirectory().Read(ctx, name)
}

// listObjects yields the objects whose names start with directory+prefix, with keys relative to directory.
func (c *Catalog) listObjects(ctx context.Context, directory, prefix string) iter.Seq2[store.Object, error] {
	return c.getDirectory().Join(directory).List(ctx, store.ListQuery{Prefix: prefix})
}

// formatAddress returns the address of a file of the archive, for a message.
func (c *Catalog) formatAddress(file string) string { return c.Address().Join(file).Printable() }

// collectAll returns all items as a slice, or the first error.
func collectAll[T any](items iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}
