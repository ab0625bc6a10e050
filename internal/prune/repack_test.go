package prune_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/erasure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// commitMergeable stores count small bundles of one partition, and returns a policy whose prune merges them.
func (f *fixture) commitMergeable(count int, addRows func(draft *catalog.Draft, key string)) (*policy.Policy, []*catalog.Bundle) {
	f.server.Clock.Set(f.getTime().Truncate(day).Add(day))
	var bundles []*catalog.Bundle
	for i := range count {
		draft := f.beginDraft(catalog.DraftOptions{StorageClass: policy.StandardIA, Format: policy.TarZst})
		addRows(draft, fmt.Sprint("k", i))
		bundles = append(bundles, f.commitDraft(draft))
	}
	f.advanceClock(200 * day)
	return new(policy.Policy{Source: root}.WithDefaults()), bundles
}

func (f *fixture) addRow(draft *catalog.Draft, key string) {
	f.requireNoError(draft.Add(f.newRow(object{key: key, body: key}), strings.NewReader(key)))
}

// beforeFirstWrite runs action before the first PutObject whose key contains text.
func (f *fixture) beforeFirstWrite(text string, action func()) {
	var hasRun atomic.Bool
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.PutObject && strings.Contains(r.Key, text) && !hasRun.Swap(true) {
			return s3server.Fault{Before: action}
		}
		return s3server.Fault{}
	})
}

func TestAMergeKeepsTheMarkerOfAConcurrentExpiry(t *testing.T) {
	f := newFixture(t)
	p, _ := f.commitMergeable(8, f.addRow)
	f.commitBundle(standardClass, object{key: "k5", body: "new", age: 2 * day, ttl: "1d"})
	expiring := newPolicy(policy.Retention{TTLTag: "ttl"})
	f.beforeFirstWrite("manifests/", func() { f.runPrune(expiring) })
	if report := f.runPrune(p); report.Repacked.BundleCount != 8 {
		t.Fatalf("report = %+v, expected a merge of 8 bundles", report)
	}
	f.runPrune(expiring)
	f.assertCurrent("k5", time.Time{}, "")
}

func TestARepackKeepsADeleteThatIsRecordedMeanwhile(t *testing.T) {
	for _, text := range []string{"manifests/", "tombstones/bundles/"} {
		f := newFixture(t)
		f.commitBundle(standardClass, newObjects("deleted", "erased")...)
		f.beforeFirstWrite(text, func() {
			_, err := f.openCatalog().RecordDeletes(t.Context(), []catalog.OwnerDelete{{Address: root.Join("deleted"), DeletedAt: f.getTime()}})
			f.requireNoError(err)
		})
		f.eraseKeys("erased")
		f.assertCurrent("deleted", time.Time{}, "")
	}
}

func TestAnInterruptedRepackKeepsADeleteThatWasRecordedMeanwhile(t *testing.T) {
	f := newFixture(t)
	old := f.commitBundle(standardClass, newObjects("deleted")...)
	draft := f.beginDraft(catalog.DraftOptions{Supersedes: []string{old.ID}})
	f.requireNoError(draft.Add(f.listCopies()[0].Row, strings.NewReader("deleted")))
	_, err := f.openCatalog().RecordDeletes(t.Context(), []catalog.OwnerDelete{{Address: root.Join("deleted"), DeletedAt: f.getTime()}})
	f.requireNoError(err)
	f.commitDraft(draft)
	f.runPrune(&policy.Policy{})
	f.assertCurrent("deleted", time.Time{}, "")
}

func TestAMergeBoundsTheDecodedSizeOfItsRows(t *testing.T) {
	f := newFixture(t)
	metadata := strings.Repeat("x", 10<<10)
	p, _ := f.commitMergeable(8, func(draft *catalog.Draft, key string) {
		for i := range 1000 {
			row := f.newRow(object{key: fmt.Sprint(key, "/", i)})
			row.Attributes.Metadata["large"] = fmt.Sprint(i, metadata)
			f.requireNoError(draft.Add(row, strings.NewReader("")))
		}
	})
	report := f.runPrune(p)
	if mergedCount := f.countVersions("bundles/") - 8; report.Repacked.BundleCount == 0 || mergedCount < 2 {
		t.Errorf("80 MiB of rows were merged into %d bundles: %+v", mergedCount, report)
	}
}

func TestABundleIsPurgedAfterTheReplacementThatWasReplacedInTurn(t *testing.T) {
	f := newFixture(t)
	first := f.commitBundle(standardClass, object{key: "a"}, object{key: "b", ttl: "1d"}, object{key: "c"}, object{key: "d"})
	f.eraseKeys("a")
	second := f.listCopies()[0].Bundle
	f.bucket.Update("a/"+first.Name(), func(o *s3server.Object) { o.LockMode, o.LockUntil = "GOVERNANCE", f.getTime().Add(60*day) })
	f.advanceClock(12 * day)
	f.runPrune(newPolicy(policy.Retention{TTLTag: "ttl"}))
	f.eraseKeys("c")
	f.advanceClock(20 * day)
	f.runPrune(&policy.Policy{})
	f.assertStored(second, false)
	f.advanceClock(40 * day)
	f.runPrune(&policy.Policy{})
	f.assertStored(first, false)
	f.assertBodies("d")
}

func TestARepackOfAFormat1BundleKeepsItsColumns(t *testing.T) {
	f := newFixture(t)
	paths, err := filepath.Glob("../../runner/testdata/stored/format-1/a/*/*/20270102T173407Z-2a97aadba5f41262.*")
	f.requireNoError(err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		f.requireNoError(err)
		_, key, _ := strings.Cut(filepath.ToSlash(path), "format-1/")
		f.bucket.PutBytes(key, content)
	}
	f.bucket.PutBytes("a/archive.json", []byte(`{"format":"archiver","version":1}`))
	f.server.Clock.Set(time.Date(2027, time.February, 1, 0, 0, 0, 0, time.UTC))
	before := f.listCopies()
	_, err = erasure.Erase(t.Context(), f.openCatalog(), erasure.Request{Objects: []address.Address{before[0].Address()}}, f.getErasureOptions())
	f.requireNoError(err)
	after := f.listCopies()
	if len(after) == 0 || after[0].Bundle.ID == before[0].Bundle.ID || !after[len(after)-1].Attributes.Equal(before[len(before)-1].Attributes) {
		t.Fatalf("before the erasure: %+v; after it: %+v", before, after)
	}
	// DuckDB takes the schema of all files from the first, unless a query has union_by_name, which those of 0.1.0 lack.
	var schemas []string
	for _, stored := range f.bucket.Objects("a/manifests/") {
		file, err := parquet.OpenFile(bytes.NewReader(stored.Body), int64(len(stored.Body)))
		f.requireNoError(err)
		schemas = append(schemas, file.Schema().String())
	}
	if len(schemas) != 2 || schemas[0] != schemas[1] {
		t.Errorf("the manifests have the schemas %q", schemas)
	}
}

func TestAMergeDoesNotMakeAFormat1RowOutrankALaterCopy(t *testing.T) {
	f := newFixture(t)
	f.server.Clock.Set(f.getTime().Truncate(day).Add(day))
	modifiedAt := f.getTime().Add(-day)
	format2 := catalog.DraftOptions{StorageClass: policy.StandardIA, Format: policy.TarZst}
	format1 := format2
	format1.IsFormat1 = true
	commitVersion := func(options catalog.DraftOptions, label string, isNoncurrent bool, observedAt time.Time) {
		row := f.newRow(object{key: "a", body: "v1"})
		row.Attributes.Tags = map[string]string{"label": label}
		row.Version, row.LastModified, row.Noncurrent, row.ObservedAt = "v1", modifiedAt, isNoncurrent, observedAt
		draft := f.beginDraft(options)
		f.requireNoError(draft.Add(row, strings.NewReader("v1")))
		f.commitDraft(draft)
	}
	commitVersion(format1, "earlier", true, modifiedAt.Add(time.Second-time.Millisecond))
	for i := range 8 {
		f.commitBundle(format1, object{key: fmt.Sprint("b", i)})
	}
	commitVersion(standardClass, "later", false, f.getTime())
	for i := range 8 {
		f.commitBundle(format2, object{key: fmt.Sprint("c", i)})
	}
	f.advanceClock(200 * day)
	if report := f.runPrune(new(policy.Policy{Source: root}.WithDefaults())); report.Repacked.BundleCount != 17 {
		t.Fatalf("report = %+v, expected merges of 17 bundles", report)
	}
	copies := f.listCopies()
	if label := copies[0].Attributes.Tags["label"]; label != "later" {
		t.Errorf("readers return the %s tags, expected the later ones", label)
	}
	// DuckDB takes the schema of all files from the first.
	first := copies[1].Bundle
	file, err := f.openCatalog().OpenManifest(t.Context(), first.ID, first.ManifestBytes)
	if f.requireNoError(err); !file.IsFormat1 {
		t.Errorf("the merged manifest %s of format 1 bundles has format 2", first.ID)
	}
}

func TestAMergeDoesNotMoveACopyBeforeAnEarlierOne(t *testing.T) {
	f := newFixture(t)
	f.server.Clock.Set(f.getTime().Truncate(day).Add(day))
	mergeable := catalog.DraftOptions{StorageClass: policy.StandardIA, Format: policy.TarZst}
	for i := range 8 {
		f.commitBundle(mergeable, object{key: fmt.Sprint("k", i)})
	}
	// An import stores two members with one name and time like this, so only their bundles' IDs order them.
	modifiedAt := f.getTime().Add(-day)
	commitMember := func(options catalog.DraftOptions, body string) {
		row := f.newRow(object{key: "a", body: body})
		row.LastModified, row.ObservedAt = modifiedAt, modifiedAt
		draft := f.beginDraft(options)
		f.requireNoError(draft.Add(row, strings.NewReader(body)))
		f.commitDraft(draft)
	}
	commitMember(standardClass, "earlier")
	commitMember(mergeable, "later")
	f.advanceClock(200 * day)
	if report := f.runPrune(new(policy.Policy{Source: root}.WithDefaults())); report.Repacked.BundleCount < 8 {
		t.Fatalf("report = %+v, expected a merge of 8 bundles", report)
	}
	if body := f.listCopies()[0].Attributes.Metadata["about"]; body != "later" {
		t.Errorf("the %s member is the newest, expected the later one", body)
	}
}

func TestAMergeRejectsATombstonedInputThatTheIndexShowsAsLive(t *testing.T) {
	f := newFixture(t)
	p, bundles := f.commitMergeable(8, f.addRow)
	f.requireNoError(f.openCatalog().RebuildIndex(t.Context()))
	f.beforeFirstWrite("state/repacks/", func() {
		f.requireNoError(f.openCatalog().TombstoneBundle(t.Context(), bundles[3], catalog.Expired))
		for _, key := range f.bucket.Keys("a/journal/bundle_tombstone") {
			f.bucket.Delete(key)
		}
	})
	f.tryPrune(p)
	f.requireNoError(f.openCatalog().RebuildIndex(t.Context()))
	f.assertKeys("k0", "k1", "k2", "k4", "k5", "k6", "k7")
}
