package prune_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zip"
	"github.com/klauspost/compress/zstd"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/erasure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/prune"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/retrieval"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/verify"
)

const (
	root address.Address = "s3://logs/"
	day                  = 24 * time.Hour
)

// fixture is an archive in a versioned bucket, on a clock that only the test moves.
type fixture struct {
	*testing.T
	server *s3server.Server
	bucket *s3server.Bucket
	stores *opener.Opener
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	server := s3server.New()
	server.Clock.Freeze()
	f := &fixture{T: t, server: server, bucket: server.CreateBucket("cold"), stores: opener.New(server.Config(), opener.Options{})}
	f.bucket.Configure(func(c *s3server.BucketConfig) { c.Versioning, c.ObjectLock = s3server.Enabled, true })
	return f
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) getCatalogConfig() catalog.Config {
	return catalog.Config{
		AWS: f.server.Config(), Stores: f.stores, Archive: policy.Archive{Address: "s3://cold/a/"},
		Create: true, Owner: lease.Owner{Job: rand.Text()},
	}
}

// openCatalog stands for a new process.
func (f *fixture) openCatalog() *catalog.Catalog {
	f.Helper()
	c, err := catalog.Open(f.Context(), f.getCatalogConfig())
	f.requireNoError(err)
	return c
}

func (f *fixture) getTime() time.Time           { return f.server.Clock.Now().UTC().Truncate(time.Second) }
func (f *fixture) advanceClock(d time.Duration) { f.server.Clock.Advance(d) }

func (f *fixture) getErasureOptions() erasure.Options { return erasure.Options{Sleep: f.advanceClock} }

// object is a source object. Its body is its key unless it is given, and its metadata repeats the body's start.
type object struct {
	key, body string
	age       time.Duration
	ttl       string
}

func newObjects(keys ...string) (all []object) {
	for _, key := range keys {
		all = append(all, object{key: key})
	}
	return all
}

func (f *fixture) beginDraft(options catalog.DraftOptions, all ...object) *catalog.Draft {
	f.Helper()
	options.Root = root
	if options.Format == "" {
		options.Format = policy.Tar
	}
	if options.StorageClass == "" {
		options.StorageClass = policy.Standard
	}
	draft, err := f.openCatalog().BeginDraft(f.Context(), options)
	f.requireNoError(err)
	for _, o := range all {
		if o.body == "" {
			o.body = o.key
		}
		f.requireNoError(draft.Add(f.newRow(o), strings.NewReader(o.body)))
	}
	return draft
}

func (f *fixture) newRow(o object) manifest.Row {
	start := o.body[:min(len(o.body), 20)]
	attributes := &store.Attributes{Metadata: map[string]string{"about": start}}
	if o.ttl != "" {
		attributes.Tags = map[string]string{"ttl": o.ttl}
	}
	return manifest.Row{
		Key: o.key, ETag: fmt.Sprintf("%x", start), Size: int64(len(o.body)), LastModified: f.getTime().Add(-o.age),
		ObservedAt: f.getTime(), Attributes: attributes,
	}
}

func (f *fixture) commitDraft(draft *catalog.Draft) *catalog.Bundle {
	f.Helper()
	b, err := draft.Commit(f.Context())
	f.requireNoError(err)
	f.requireNoError(draft.Close(f.Context()))
	f.advanceClock(time.Second)
	return b
}

func (f *fixture) commitBundle(options catalog.DraftOptions, all ...object) *catalog.Bundle {
	f.Helper()
	return f.commitDraft(f.beginDraft(options, all...))
}

func (f *fixture) commitRaw(class policy.StorageClass, o object) *catalog.Bundle {
	f.Helper()
	f.server.CreateBucket(root.Bucket()).PutBytes(o.key, []byte(o.body))
	source, _, err := f.stores.Open(f.Context(), root, store.Access{})
	f.requireNoError(err)
	draft, err := f.openCatalog().BeginDraft(f.Context(), catalog.DraftOptions{Root: root, Format: policy.Raw, StorageClass: class})
	f.requireNoError(err)
	b, err := draft.CommitCopy(f.Context(), source, store.Ref{Key: o.key}, f.newRow(o))
	f.requireNoError(err)
	f.requireNoError(draft.Close(f.Context()))
	return b
}

func inClass(class policy.StorageClass) catalog.DraftOptions {
	return catalog.DraftOptions{StorageClass: class}
}

var standardClass = inClass(policy.Standard)

func newPolicy(rules policy.Retention) *policy.Policy {
	return &policy.Policy{Source: root, Retention: &rules}
}

func toDuration(n int) policy.Duration { return policy.Duration(n) * policy.Day }

func (f *fixture) tryPrune(p *policy.Policy) *prune.Report {
	f.Helper()
	report, err := prune.Run(f.Context(), f.openCatalog(), p, prune.Options{})
	f.requireNoError(err)
	return report
}

func (f *fixture) runPrune(p *policy.Policy) *prune.Report {
	f.Helper()
	report := f.tryPrune(p)
	if len(report.Problems) > 0 {
		f.Fatalf("problems: %q", report.Problems)
	}
	return report
}

func newRequest(keys ...string) (request erasure.Request) {
	for _, key := range keys {
		if prefix, isPrefix := strings.CutSuffix(key, "*"); isPrefix {
			request.Prefixes = append(request.Prefixes, root.Join(prefix))
		} else {
			request.Objects = append(request.Objects, root.Join(key))
		}
	}
	return request
}

func (f *fixture) eraseKeys(keys ...string) *erasure.Result {
	f.Helper()
	result, err := erasure.Erase(f.Context(), f.openCatalog(), newRequest(keys...), f.getErasureOptions())
	f.requireNoError(err)
	return result
}

func (f *fixture) listRecords() []*erasure.Record {
	f.Helper()
	records, err := erasure.ListRecords(f.Context(), f.openCatalog())
	f.requireNoError(err)
	return records
}

// completeErasures prunes at intervals until every erasure is complete, and returns how long that took.
func (f *fixture) completeErasures(interval time.Duration) time.Duration {
	f.Helper()
	for start := f.getTime(); f.getTime().Sub(start) < 100*day; f.advanceClock(interval) {
		if !slices.ContainsFunc(f.runPrune(&policy.Policy{}).Erasures, func(r *erasure.Record) bool { return r.Phase != erasure.Complete }) {
			return f.getTime().Sub(start)
		}
	}
	f.Fatalf("not complete: %+v", *f.listRecords()[0])
	return 0
}

// listCopies returns what readers see, by key and then newest first.
func (f *fixture) listCopies() (all []catalog.Copy) {
	f.Helper()
	view, err := f.openCatalog().OpenView(f.Context())
	f.requireNoError(err)
	for versions, err := range view.Scan(f.Context(), "") {
		f.requireNoError(err)
		all = append(all, versions...)
	}
	return all
}

func (f *fixture) assertKeys(expected ...string) {
	f.Helper()
	var actual []string
	for _, c := range f.listCopies() {
		actual = append(actual, c.Key)
	}
	if !slices.Equal(actual, expected) {
		f.Fatalf("readers see %q, expected %q", actual, expected)
	}
}

// assertBodies retrieves and reads all that readers see, and verifies the archive.
func (f *fixture) assertBodies(expected ...string) {
	f.Helper()
	var actual []string
	archive := f.openCatalog()
	for _, c := range f.listCopies() {
		states, err := retrieval.RequestBundles(f.Context(), archive, []*catalog.Bundle{c.Bundle}, policy.TierStandard, 1)
		if f.requireNoError(err); states[0].IsUnavailable() {
			f.advanceClock(13 * time.Hour)
		}
		f.requireNoError(reader.ReadRows(f.Context(), archive, c.Bundle, []manifest.Row{c.Row}, func(_ *manifest.Row, body io.Reader) error {
			content, err := io.ReadAll(body)
			actual = append(actual, string(content))
			return err
		}))
	}
	if !slices.Equal(actual, expected) {
		f.Fatalf("the archive gives %.40q, expected %.40q", actual, expected)
	}
	report, err := verify.Run(f.Context(), archive, verify.Options{})
	if f.requireNoError(err); len(report.Problems) > 0 {
		f.Fatalf("verify found %+v", report.Problems)
	}
}

// countVersions counts the versions under a prefix of the archive, delete markers included.
func (f *fixture) countVersions(prefix string) int { return len(f.bucket.Versions("a/" + prefix)) }

// findKeysContaining returns the keys of the versions in the bucket in whose bytes, decoded as far as they go, a text occurs.
func (f *fixture) findKeysContaining(text string) []string {
	f.Helper()
	found := map[string]bool{}
	for _, version := range f.bucket.Versions("") {
		isIndexFile := strings.HasPrefix(version.Key, "a/index/")
		if isIndexFile && containsInFrames(version.Body, text) || !isIndexFile && bytes.Contains(f.decodeContent(version.Body), []byte(text)) {
			found[version.Key] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func (f *fixture) assertNoTrace(text string) {
	f.Helper()
	if keys := append(f.findKeysContaining(text), f.bucket.Uploads()...); len(keys) > 0 {
		f.Fatalf("%q may still be in %q", text, keys)
	}
}

// decodeContent returns some bytes, followed by what they decompress to and the rows of any manifest among them.
func (f *fixture) decodeContent(content []byte) []byte {
	all := slices.Clone(content)
	inflate := func(r io.Reader, err error) {
		f.requireNoError(err)
		plain, err := io.ReadAll(r)
		f.requireNoError(err)
		all = append(all, f.decodeContent(plain)...)
	}
	switch {
	case bytes.HasPrefix(content, []byte("\x28\xb5\x2f\xfd")):
		inflate(zstd.NewReader(bytes.NewReader(content), zstd.WithDecoderConcurrency(1)))
	case bytes.HasPrefix(content, []byte("\x1f\x8b")):
		inflate(gzip.NewReader(bytes.NewReader(content)))
	case bytes.HasPrefix(content, []byte("PK")):
		archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
		f.requireNoError(err)
		for _, member := range archive.File {
			inflate(member.Open())
		}
	case bytes.Contains(content, []byte("PAR1")):
		parquet := content[bytes.Index(content, []byte("PAR1")) : bytes.LastIndex(content, []byte("PAR1"))+4]
		file, err := manifest.OpenBytes(f.Context(), parquet)
		f.requireNoError(err)
		rows, err := file.ReadAll(f.Context())
		f.requireNoError(err)
		for _, row := range rows {
			all = fmt.Append(all, row.Object, *row.Attributes)
		}
	}
	return all
}

// generateRandomText does not compress.
func generateRandomText(size int) string {
	content := make([]byte, size)
	_, _ = rand.Read(content)
	return rand.Text() + string(content)
}
