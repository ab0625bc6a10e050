package catalog_test

import (
	"context"
	"crypto/md5"
	"fmt"
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/memtable"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

const root = address.Address("s3://logs/")

// testingT is what testing.T and rapid.T share.
type testingT interface {
	Helper()
	Fatalf(format string, args ...any)
	Context() context.Context
}

type fixture struct {
	t             testingT
	s3            *s3server.Server
	archiveBucket *s3server.Bucket
	table         *memtable.Table
	config        catalog.Config
}

func newFixture(t testingT, table string) *fixture {
	f := &fixture{t: t, s3: s3server.New(), table: memtable.New()}
	f.archiveBucket = f.s3.CreateBucket("archive")
	f.config = catalog.Config{
		AWS: f.s3.Config(), Stores: opener.New(f.s3.Config(), opener.Options{}), Tables: f.table.Open, Create: true,
		Archive: policy.Archive{Address: "s3://archive/a/", Table: table}, Owner: lease.Owner{Job: "job", Attempt: 1},
	}
	return f
}

func (f *fixture) requireNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("%v", err)
	}
}

// openCatalog opens the archive as a later attempt than all before it.
func (f *fixture) openCatalog() *catalog.Catalog {
	f.t.Helper()
	f.config.Owner.Attempt++
	c, err := catalog.Open(f.t.Context(), f.config)
	f.requireNoError(err)
	return c
}

func (f *fixture) openWithCompleteTable() *catalog.Catalog {
	f.t.Helper()
	c := f.openCatalog()
	_, err := c.RebuildTable(f.t.Context())
	f.requireNoError(err)
	return c
}

func (f *fixture) openView(c *catalog.Catalog) *catalog.View {
	f.t.Helper()
	v, err := c.OpenView(f.t.Context())
	f.requireNoError(err)
	return v
}

// fillDraft fills a bundle with objects that were written a second ago and all hold body.
func (f *fixture) fillDraft(c *catalog.Catalog, body string, keys ...string) *catalog.Draft {
	f.t.Helper()
	f.s3.Clock.Advance(2 * time.Second)
	now := f.s3.Clock.Now().UTC().Truncate(time.Second)
	d, err := c.BeginDraft(f.t.Context(), catalog.DraftOptions{Root: root, Format: policy.Tar, StorageClass: policy.Glacier})
	f.requireNoError(err)
	for _, key := range keys {
		object := store.Object{Key: key, ETag: fmt.Sprintf("%x", md5.Sum([]byte(body))), Size: int64(len(body)), LastModified: now.Add(-time.Second)}
		f.requireNoError(d.Add(manifest.Row{Object: object, ObservedAt: now, Attributes: &store.Attributes{}}, strings.NewReader(body)))
	}
	return d
}

func (f *fixture) commitBundle(c *catalog.Catalog, body string, keys ...string) *catalog.Bundle {
	f.t.Helper()
	d := f.fillDraft(c, body, keys...)
	b, err := d.Commit(f.t.Context())
	f.requireNoError(err)
	f.requireNoError(d.Close(f.t.Context()))
	return b
}

// scanKeys lists each key under a prefix with its number of versions.
func (f *fixture) scanKeys(c *catalog.Catalog, prefix string) []string {
	f.t.Helper()
	var lines []string
	for versions, err := range f.openView(c).Scan(f.t.Context(), root.Join(prefix)) {
		f.requireNoError(err)
		lines = append(lines, fmt.Sprintf("%s %d", versions[0].Key, len(versions)))
	}
	return lines
}

func (f *fixture) assertScan(c *catalog.Catalog, expected ...string) {
	f.t.Helper()
	if actual := f.scanKeys(c, ""); strings.Join(actual, ", ") != strings.Join(expected, ", ") {
		f.t.Fatalf("the archive holds %q, expected %q", actual, expected)
	}
}

func (f *fixture) lookUpKey(c *catalog.Catalog, key string) catalog.Versions {
	f.t.Helper()
	found, err := f.openView(c).Lookup(f.t.Context(), []address.Address{root.Join(key)})
	f.requireNoError(err)
	return found[0]
}
