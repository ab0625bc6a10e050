// Package readertest builds small archives in the sandbox's S3, for the tests of packages that read them.
package readertest

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

// Source is the bucket that every object was archived from.
const Source = address.Address("s3://source/")

// Modified is the last-modified time of an object whose Age is zero.
var Modified = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// Object is an object to archive.
type Object struct {
	Key, Body, Version string
	IsNoncurrent       bool
	Age                time.Duration
	Metadata           map[string]string
}

// Archive is an archive in an S3 server of its own. Its methods fail the test on any error.
type Archive struct {
	Catalog *catalog.Catalog
	S3      *s3server.Server

	t      testing.TB
	bucket *s3server.Bucket
}

// New returns an empty archive.
func New(t testing.TB) *Archive {
	t.Helper()
	a := &Archive{S3: s3server.New(), t: t}
	a.bucket = a.S3.CreateBucket("archive")
	var err error
	a.Catalog, err = catalog.Open(t.Context(), catalog.Config{
		Stores: opener.New(a.S3.Config(), opener.Options{}), Archive: policy.Archive{Address: "s3://archive/"}, Create: true,
	})
	a.AssertNoError(err)
	return a
}

// AssertNoError ends the test if err is not nil.
func (a *Archive) AssertNoError(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

// AddBundle commits a bundle of objects, stored in the order given.
func (a *Archive) AddBundle(format policy.Format, class policy.StorageClass, objects ...Object) *catalog.Bundle {
	a.t.Helper()
	ctx := a.t.Context()
	draft, err := a.Catalog.BeginDraft(ctx, catalog.DraftOptions{Root: Source, Format: format, StorageClass: class})
	a.AssertNoError(err)
	for _, o := range objects {
		modified := Modified.Add(-o.Age)
		a.AssertNoError(draft.Add(manifest.Row{
			Key: o.Key, Version: o.Version, Noncurrent: o.IsNoncurrent, Size: int64(len(o.Body)), ETag: "etag",
			LastModified: modified, ObservedAt: modified, Attributes: &store.Attributes{Metadata: o.Metadata},
		}, strings.NewReader(o.Body)))
	}
	b, err := draft.Commit(ctx)
	a.AssertNoError(errors.Join(err, draft.Close(ctx)))
	return b
}

// AddKeys commits a readable bundle of empty objects.
func (a *Archive) AddKeys(keys ...string) {
	a.t.Helper()
	objects := make([]Object, len(keys))
	for i, key := range keys {
		objects[i].Key = key
	}
	a.AddBundle(policy.TarZst, policy.Standard, objects...)
}

// RecordDelete records that the owner of key has just deleted it.
func (a *Archive) RecordDelete(key string) {
	a.t.Helper()
	_, err := a.Catalog.RecordDeletes(a.t.Context(), []catalog.OwnerDelete{{Address: Source.Join(key), DeletedAt: a.S3.Clock.Now()}})
	a.AssertNoError(err)
}

// CorruptBundle overwrites b with a copy in which the last byte of the first occurrence of text is changed.
func (a *Archive) CorruptBundle(b *catalog.Bundle, text string) {
	a.t.Helper()
	stored, _ := a.bucket.Get(a.Catalog.BundleKey(b))
	body := slices.Clone(stored.Body)
	index := bytes.Index(body, []byte(text))
	if index < 0 {
		a.t.Fatalf("bundle %s does not contain %q", b.ID, text)
	}
	body[index+len(text)-1] ^= 1
	a.bucket.PutBytes(stored.Key, body)
}
