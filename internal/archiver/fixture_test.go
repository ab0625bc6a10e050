package archiver_test

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/archiver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/memtable"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/source"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

// fixture archives the bucket "logs" into s3://vault/a/, with deletion, in a class that needs no retrieval.
type fixture struct {
	*testing.T
	s3                  *s3server.Server
	logs, archiveBucket *s3server.Bucket
	aws                 aws.Config
	table               *memtable.Table
	policy              policy.Policy
	archive             policy.Archive
	dryRun, realTime    bool
	attempts            atomic.Int32
	resumedBundleIDs    []string
	// sourceGetCount counts the files that the latest run opened. afterSourceGet, if set, follows each.
	sourceGetCount atomic.Int64
	afterSourceGet func(key string)
	// archiver is that of the latest run.
	archiver atomic.Pointer[archiver.Archiver]
}

func newFixture(t *testing.T, keys ...string) *fixture {
	f := &fixture{T: t, s3: s3server.New(), table: memtable.New(), archive: policy.Archive{Address: "s3://vault/a/", Table: "index"}}
	f.aws, f.logs, f.archiveBucket = f.s3.Config(), f.s3.CreateBucket("logs"), f.s3.CreateBucket("vault")
	f.policy = policy.Policy{Source: "s3://logs/", DeleteSource: true, Bundle: policy.Bundle{StorageClass: policy.StandardIA}}
	for _, key := range keys {
		f.logs.PutBytes(key, getBody(key))
	}
	return f
}

func getBody(key string) []byte { return []byte("the body of " + key) }

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// openAsNextAttempt opens the archive as the next attempt of one job, so that all earlier ones count as expired.
func (f *fixture) openAsNextAttempt(ctx context.Context, stores store.Opener, job string) (*catalog.Catalog, error) {
	owner := lease.Owner{Job: job, Attempt: int(f.attempts.Add(1))}
	return catalog.Open(ctx, catalog.Config{AWS: f.aws, Stores: stores, Archive: f.archive, Create: true, Owner: owner, Tables: f.table.Open})
}

func (f *fixture) openCatalog() *catalog.Catalog {
	f.Helper()
	c, err := f.openAsNextAttempt(f.Context(), opener.New(f.aws, opener.Options{}), "reader")
	f.requireNoError(err)
	return c
}

type result struct {
	archiver.Stats
	outcomes      map[string]archiver.ObjectResult
	bundles       []*catalog.Bundle
	finished      []source.Range
	finishedStats archiver.Stats
	refused       error
	capped        bool
}

func (f *fixture) tryRun(ctx context.Context, job string) (r result, err error) {
	p := f.policy.WithDefaults()
	stores := opener.New(f.aws, opener.Options{})
	r.outcomes = map[string]archiver.ObjectResult{}
	config := archiver.Config{
		Policy: &p, DryRun: f.dryRun,
		OnResult: func(o archiver.ObjectResult) { r.outcomes[o.Key] = o },
		OnBundle: func(b *catalog.Bundle) { r.bundles = append(r.bundles, b) },
		OnFinished: func(covers source.Range, stats archiver.Stats) {
			r.finished = source.AddRange(r.finished, covers)
			r.finishedStats.Add(stats)
		},
	}
	if !f.realTime {
		config.Sleep = func(_ context.Context, d time.Duration) { f.s3.Clock.Advance(d) }
	}
	if config.Source, err = source.Open(ctx, stores, &p); err != nil {
		return r, err
	}
	defer config.Source.Close()
	if p.Source.IsLocal() {
		f.sourceGetCount.Store(0)
		config.Source.Store = observedStore{Store: config.Source.Store, fixture: f}
	}
	if config.Catalog, err = f.openAsNextAttempt(ctx, stores, job); err != nil {
		return r, err
	}
	a, err := archiver.New(ctx, config)
	if err != nil {
		return r, err
	}
	f.archiver.Store(a)
	err = a.Run(ctx, source.FullRange(), f.resumedBundleIDs...)
	r.Stats, r.refused, r.capped = a.Stats(), a.DeletionDisabledReason(), a.IsCapped()
	if r.Listed != r.Archived+r.Skipped.Total()+r.Failed.Total() {
		f.Errorf("the stats do not add up: %+v", r.Stats)
	}
	return r, err
}

// runArchiver advances the clock by 2 s and completes a run.
func (f *fixture) runArchiver() result {
	f.Helper()
	f.s3.Clock.Advance(2 * time.Second)
	r, err := f.tryRun(f.Context(), "job")
	f.requireNoError(err)
	if !r.capped && !slices.Equal(r.finished, source.FullRange()) {
		f.Errorf("the finished ranges are %q, expected everything", r.finished)
	}
	return r
}

func (f *fixture) readVersions() map[string]catalog.Versions {
	f.Helper()
	view, err := f.openCatalog().OpenView(f.Context())
	f.requireNoError(err)
	all := map[string]catalog.Versions{}
	for versions, err := range view.Scan(f.Context(), "") {
		f.requireNoError(err)
		all[versions[0].Key] = versions
	}
	return all
}

func (f *fixture) streamCopy(c catalog.Copy, to io.Writer) {
	f.Helper()
	f.requireNoError(reader.ReadRows(f.Context(), f.openCatalog(), c.Bundle, []manifest.Row{c.Row}, func(_ *manifest.Row, body io.Reader) error {
		_, err := io.Copy(to, body)
		return err
	}))
}

func (f *fixture) readCopy(c catalog.Copy) string {
	f.Helper()
	var body strings.Builder
	f.streamCopy(c, &body)
	return body.String()
}

// assertArchived checks that the archive holds just these keys, once each, with the bodies that the fixture gave them.
func (f *fixture) assertArchived(keys ...string) {
	f.Helper()
	all := f.readVersions()
	if got, expected := slices.Sorted(maps.Keys(all)), slices.Sorted(slices.Values(keys)); !slices.Equal(got, expected) {
		f.Fatalf("archived: %q, expected %q", got, expected)
	}
	for key, versions := range all {
		if got := f.readCopy(versions[0]); len(versions) != 1 || got != string(getBody(key)) {
			f.Errorf("%q has %d versions, the newest %q", key, len(versions), got)
		}
	}
}

func (f *fixture) assertSources(keys ...string) {
	f.Helper()
	if got := f.logs.Keys(""); !slices.Equal(got, keys) {
		f.Fatalf("sources left: %q, expected %q", got, keys)
	}
}

func (f *fixture) assertNothingPending() {
	f.Helper()
	if left := append(f.archiveBucket.Keys("a/state/pending/"), f.archiveBucket.Uploads()...); len(left) > 0 {
		f.Errorf("left unfinished: %q", left)
	}
}

// runBeforeRequest calls callback once, before the first request that matches filter.
func (f *fixture) runBeforeRequest(filter func(*s3server.Request) bool, callback func()) {
	var fired atomic.Bool
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if filter(r) && !fired.Swap(true) {
			callback()
		}
		return s3server.Fault{}
	})
	f.Cleanup(func() {
		if !fired.Load() {
			f.Error("the request that the test waited for never came")
		}
	})
}

// observedStore reports each Get of a directory source to its fixture.
type observedStore struct {
	store.Store
	fixture *fixture
}

func (s observedStore) Get(ctx context.Context, ref store.Ref) (store.Info, io.ReadCloser, error) {
	info, body, err := s.Store.Get(ctx, ref)
	s.fixture.sourceGetCount.Add(1)
	if s.fixture.afterSourceGet != nil {
		s.fixture.afterSourceGet(ref.Key)
	}
	return info, body, err
}

func (s observedStore) NewDeleter(ctx context.Context, prefix string) (store.Deleter, error) {
	return store.NewDeleter(ctx, s.Store, prefix)
}
