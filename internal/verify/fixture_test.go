package verify

import (
	"bytes"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

const sourceRoot = "s3://acme-logs/"

type fixture struct {
	*testing.T
	server  *s3server.Server
	bucket  *s3server.Bucket
	config  catalog.Config
	catalog *catalog.Catalog
	// bodies are the objects archived last under each key.
	bodies map[string][]byte
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	server := s3server.New()
	return newFixtureOn(t, server, server.Config())
}

func newFixtureOn(t *testing.T, server *s3server.Server, cfg aws.Config) *fixture {
	t.Helper()
	f := &fixture{T: t, server: server, bucket: server.CreateBucket("acme-archive"), bodies: map[string][]byte{}}
	f.config = catalog.Config{AWS: cfg, Archive: policy.Archive{Address: "s3://acme-archive/logs/"}, Create: true}
	f.reopenCatalog()
	f.config.Create = false
	return f
}

// reopenCatalog stands for a new process.
func (f *fixture) reopenCatalog() {
	f.Helper()
	var err error
	f.config.Stores = opener.New(f.config.AWS, opener.Options{})
	f.catalog, err = catalog.Open(f.Context(), f.config)
	f.requireNoError(err)
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) beginDraft(options catalog.DraftOptions, keys ...string) *catalog.Draft {
	f.Helper()
	options.Root = sourceRoot
	draft, err := f.catalog.BeginDraft(f.Context(), options)
	f.requireNoError(err)
	now := f.server.Clock.Now().UTC().Truncate(time.Second)
	for _, key := range keys {
		body := []byte(rand.Text() + " " + key)
		f.bodies[key] = body
		f.requireNoError(draft.Add(manifest.Row{
			Key: key, ETag: rand.Text(), Size: int64(len(body)), LastModified: now,
			ObservedAt: now, Attributes: &store.Attributes{Tags: map[string]string{"team": "data"}},
		}, bytes.NewReader(body)))
	}
	return draft
}

func (f *fixture) commitAs(options catalog.DraftOptions, keys ...string) *catalog.Bundle {
	f.Helper()
	draft := f.beginDraft(options, keys...)
	b, err := draft.Commit(f.Context())
	f.requireNoError(err)
	f.requireNoError(draft.Close(f.Context()))
	return b
}

func (f *fixture) commitBundle(class policy.StorageClass, keys ...string) *catalog.Bundle {
	f.Helper()
	return f.commitAs(catalog.DraftOptions{Format: policy.TarZst, StorageClass: class}, keys...)
}

// leaveUncommitted leaves a stored bundle whose writer could not store its manifest.
func (f *fixture) leaveUncommitted(keys ...string) {
	f.Helper()
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.PutObject && strings.Contains(r.Key, "manifests/") {
			return s3server.Fault{Status: 403, Code: "AccessDenied"}
		}
		return s3server.Fault{}
	})
	defer f.server.SetFaults(nil)
	draft := f.beginDraft(catalog.DraftOptions{Format: policy.TarZst, StorageClass: policy.Standard}, keys...)
	if _, err := draft.Commit(f.Context()); err == nil {
		f.Fatal("the commit did not fail")
	}
	f.requireNoError(draft.Close(f.Context()))
}

func (f *fixture) getBody(key string) []byte {
	f.Helper()
	object, ok := f.bucket.Get(key)
	if !ok {
		f.Fatalf("%s is missing", key)
	}
	return slices.Clone(object.Body)
}

// overwriteObject stores other content, as a careless person would.
func (f *fixture) overwriteObject(key string, body []byte) {
	f.Helper()
	_, err := f.catalog.Store().Put(f.Context(), key, body, store.PutOptions{})
	f.requireNoError(err)
}

// flipBit flips a bit unknown to the store.
func (f *fixture) flipBit(key string, offset int) {
	f.Helper()
	body := f.getBody(key)
	body[offset] ^= 1
	f.bucket.Update(key, func(o *s3server.Object) { o.Body = body })
}

func (f *fixture) runVerify(o Options) *Report {
	f.Helper()
	f.reopenCatalog()
	report, err := Run(f.Context(), f.catalog, o)
	f.requireNoError(err)
	return report
}

func (f *fixture) runReindex(o ReindexOptions) *Repair {
	f.Helper()
	config := f.config
	config.Stores = opener.New(config.AWS, opener.Options{})
	repair, err := Reindex(f.Context(), config, o)
	f.requireNoError(err)
	f.reopenCatalog()
	return repair
}

func (f *fixture) assertFindings(found Findings, kinds ...FindingType) {
	f.Helper()
	var actual []FindingType
	for _, finding := range slices.Concat(found.Problems, found.Notices) {
		actual = append(actual, finding.Kind)
	}
	if !slices.Equal(actual, kinds) {
		f.Fatalf("found %+v, expected %v", found, kinds)
	}
}

func (f *fixture) countRequests(op s3server.Op) int64 { return f.server.Counts().Ops[op].Requests }
