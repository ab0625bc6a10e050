package catalog_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const (
	indexRootKey  = "a/index/root"
	segmentPrefix = "a/index/segments/"
)

// commitRows commits a bundle of empty objects. It sets the times of rows that have none.
func (f *fixture) commitRows(c *catalog.Catalog, class policy.StorageClass, rows []manifest.Row) *catalog.Bundle {
	f.t.Helper()
	f.s3.Clock.Advance(2 * time.Second)
	now := f.s3.Clock.Now().UTC()
	draft, err := c.BeginDraft(f.t.Context(), catalog.DraftOptions{Root: root, Format: policy.Tar, StorageClass: class})
	f.requireNoError(err)
	for _, row := range rows {
		if row.LastModified.IsZero() {
			row.LastModified = now.Add(-time.Second).Truncate(time.Second)
		}
		row.ObservedAt = now
		if row.Attributes == nil {
			row.Attributes = &store.Attributes{}
		}
		f.requireNoError(draft.Add(row, strings.NewReader("")))
	}
	b, err := draft.Commit(f.t.Context())
	f.requireNoError(err)
	f.requireNoError(draft.Close(f.t.Context()))
	return b
}

// generateRows returns rows with random keys and ETags.
func generateRows(random *rand.Rand, keyPrefix string, count int) []manifest.Row {
	rows := make([]manifest.Row, count)
	for i := range rows {
		rows[i].Key = fmt.Sprintf("%s%016x%016x", keyPrefix, random.Uint64(), random.Uint64())
		rows[i].ETag = fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64())
	}
	return rows
}

func (f *fixture) scanVersions(view *catalog.View, prefix address.Address) (all []catalog.Versions) {
	f.t.Helper()
	for versions, err := range view.Scan(f.t.Context(), prefix) {
		f.requireNoError(err)
		all = append(all, versions)
	}
	return all
}

func (f *fixture) assertEqualVersions(operation string, expected, actual []catalog.Versions) {
	f.t.Helper()
	isEqualCopy := func(a, b catalog.Copy) bool { return a.Bundle.ID == b.Bundle.ID && reflect.DeepEqual(a.Row, b.Row) }
	if !slices.EqualFunc(expected, actual, func(a, b catalog.Versions) bool { return slices.EqualFunc(a, b, isEqualCopy) }) {
		f.t.Fatalf("%s (-manifests +index):\n%.3000s", operation, cmp.Diff(expected, actual))
	}
}

// assertViewMatchesManifests compares scans, seeks and lookups with those of a view that does not use the key index.
func (f *fixture) assertViewMatchesManifests(view *catalog.View, probes ...address.Address) {
	f.t.Helper()
	ctx := f.t.Context()
	reference, err := f.openCatalog().OpenViewWithoutIndex(ctx)
	f.requireNoError(err)
	all := f.scanVersions(reference, "")
	f.assertEqualVersions("scan", all, f.scanVersions(view, ""))
	slices.Sort(probes)
	expected, err := reference.Lookup(ctx, probes)
	f.requireNoError(err)
	actual, err := view.Lookup(ctx, probes)
	f.requireNoError(err)
	f.assertEqualVersions("lookup", expected, actual)

	scanner := view.NewScanner(root)
	for _, probe := range probes {
		all = slices.DeleteFunc(all, func(versions catalog.Versions) bool { return versions[0].Address() < probe })
		scanner.Seek(probe)
		next, err := scanner.Next(ctx)
		f.requireNoError(err)
		if len(all) == 0 {
			all = append(all, nil)
		}
		f.assertEqualVersions(fmt.Sprintf("seek to %q", probe), all[:1], []catalog.Versions{next})
		all = all[1:]
	}
}

func (f *fixture) assertIndexIsSound() {
	f.t.Helper()
	if problems, isAbsent, err := f.openCatalog().CheckKeyIndex(f.t.Context()); len(problems) > 0 || isAbsent || err != nil {
		f.t.Fatalf("CheckKeyIndex() = %q, %t, %v, expected a valid index without problems", problems, isAbsent, err)
	}
}

func generateUnusualKey(random *rand.Rand) string {
	pieces := []string{"a", "b", "/", "\x00", "\x01", "é"}
	key := "k"
	for range random.IntN(3) {
		key += pieces[random.IntN(len(pieces))]
	}
	return key
}

func TestIndexedViewMatchesManifestsThroughRandomHistories(t *testing.T) {
	for seed := range uint64(3) {
		ctx, random := t.Context(), rand.New(rand.NewPCG(seed, 0))
		f := newFixture(t, []string{"", "index"}[seed%2])
		f.config.HasMinimalIndex = seed == 2
		c := f.openWithCompleteTable()
		var bundles []*catalog.Bundle
		view := f.openView(c)
		for step := range 50 {
			switch action := random.IntN(10); {
			case action < 4 || len(bundles) == 0:
				rows := make([]manifest.Row, 1+random.IntN(8))
				for i := range rows {
					rows[i].Object = store.Object{Key: generateUnusualKey(random), Version: []string{"", "v\x00"}[random.IntN(2)], ETag: fmt.Sprint(step, i)}
					rows[i].LastModified = time.Unix(int64(1000*step+i), int64(random.IntN(2000)))
				}
				bundles = append(bundles, f.commitRows(c, policy.Glacier, rows))
			case action == 4:
				f.requireNoError(c.ExpireRows(ctx, bundles[random.IntN(len(bundles))], []store.Object{{Key: generateUnusualKey(random)}, {Key: "k"}}))
			case action == 5:
				erasure := catalog.Erasure{Address: root.Join(generateUnusualKey(random) + "a"), Prefix: random.IntN(2) == 0, UpTo: time.Unix(int64(1000*step), 0)}
				f.requireNoError(c.Erase(ctx, catalog.NewID(f.s3.Clock.Now()), []catalog.Erasure{erasure}))
			case action == 6:
				_, err := c.RecordDeletes(ctx, []catalog.OwnerDelete{{Address: root.Join(generateUnusualKey(random)), DeletedAt: f.s3.Clock.Now()}})
				f.requireNoError(err)
			case action == 7:
				f.requireNoError(c.TombstoneBundle(ctx, bundles[0], catalog.Expired))
				if random.IntN(2) == 0 {
					f.requireNoError(c.DeleteBundleMetadata(ctx, bundles[0].ID, bundles[0]))
				}
				bundles = bundles[1:]
			case action == 8 && step%5 == 0:
				f.requireNoError(c.RebuildIndex(ctx))
			default:
				f.requireNoError(c.UpdateIndex(ctx))
			}
			var err error
			view, err = view.Refresh(ctx)
			f.requireNoError(err)
			f.assertViewMatchesManifests(view, root.Join(generateUnusualKey(random)), root.Join("k"), root.Join(generateUnusualKey(random)+"b"))
		}
		f.assertIndexIsSound()
	}
}

func TestLookupsReadNoManifestAndStayWithinTheirBudget(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 0))
	f := newFixture(t, "")
	var bundles []*catalog.Bundle
	var addresses []address.Address
	for run := range 60 {
		c := f.openCatalog()
		f.openView(c)
		rows := generateRows(random, "", 250)
		addresses = append(addresses, root.Join(rows[0].Key))
		bundles = append(bundles, f.commitRows(c, policy.GlacierIR, rows))
		if run%3 == 2 {
			f.requireNoError(c.ExpireRows(t.Context(), bundles[run], []store.Object{rows[1].Object}))
			f.requireNoError(c.Erase(t.Context(), fmt.Sprint(run), []catalog.Erasure{{Address: root.Join(rows[2].Key), UpTo: f.s3.Clock.Now()}}))
		}
		f.requireNoError(c.UpdateIndex(t.Context()))
	}
	for _, b := range bundles {
		f.archiveBucket.Delete(f.openCatalog().ManifestKey(b.ID))
	}
	f.s3.ResetCounts()
	view := f.openView(f.openCatalog())
	found, err := view.Lookup(t.Context(), addresses[:1])
	if total := f.s3.Counts().Total(); err != nil || len(found[0]) != 1 || total.Requests > 12 || total.BytesOut > 512<<10 {
		t.Fatalf("Lookup() = %v, %v with %+v, expected one version with at most 12 requests and 512 KiB", found, err, total)
	}
	f.s3.ResetCounts()
	view, err = view.Refresh(t.Context())
	f.requireNoError(err)
	_, err = view.Lookup(t.Context(), addresses[:1])
	if requestCount := f.s3.Counts().Total().Requests; err != nil || requestCount != 1 {
		t.Errorf("a refresh and the same lookup made %d requests (error %v), expected 1", requestCount, err)
	}
	for i, expectedCount := range map[int]int{0: 0, 1: 1} {
		if found, err = view.LookupInBundles(t.Context(), bundles[1:], addresses[i:i+1]); err != nil || len(found[0]) != expectedCount {
			t.Errorf("LookupInBundles(address %d) = %v, %v, expected %d versions", i, found, err, expectedCount)
		}
	}
}

func TestFirstLookupOfThePreloadedAddressReadsOnlyItsBlock(t *testing.T) {
	f := newFixture(t, "")
	c := f.openCatalog()
	rows := generateRows(rand.New(rand.NewPCG(9, 0)), "", 10_000)
	f.commitRows(c, policy.GlacierIR, rows)
	f.requireNoError(c.UpdateIndex(t.Context()))
	f.config.PreloadIndex, f.config.PreloadAddress = true, root.Join(rows[0].Key)
	view := f.openView(f.openCatalog())
	f.s3.ResetCounts()
	found, err := view.Lookup(t.Context(), []address.Address{f.config.PreloadAddress})
	if requestCount := f.s3.Counts().Total().Requests; err != nil || len(found[0]) != 1 || requestCount != 1 {
		t.Errorf("Lookup() = %v, %v with %d requests, expected one version with 1 request", found, err, requestCount)
	}
}

// fillValue sets every field to a nonzero value, so that a field which the index does not encode is noticed.
func fillValue(value reflect.Value) {
	switch value.Kind() {
	case reflect.Struct:
		for i := range value.NumField() {
			fillValue(value.Field(i))
		}
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fillValue(value.Index(0))
	case reflect.Map:
		value.Set(reflect.ValueOf(map[string]string{"name": "\xff", "empty": ""}))
	case reflect.String:
		value.SetString("text")
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Int64:
		value.SetInt(-7)
	default:
		value.SetUint(0o644)
	}
}

func TestIndexKeepsEveryFieldOfARow(t *testing.T) {
	f := newFixture(t, "")
	c := f.openCatalog()
	attributes := &store.Attributes{}
	fillValue(reflect.ValueOf(attributes).Elem())
	attributes.Mode |= fs.ModeSetuid
	attributes.ACL = store.NewACL("owner", []store.Grant{{GranteeType: store.GranteeID, Grantee: "other", Permission: "READ"}})
	attributes.File.Type = store.EmptyDirectory
	attributes.File.Parents[0].ModifiedNanos = 7
	rows := generateRows(rand.New(rand.NewPCG(1, 0)), "", 3)
	rows[0].Attributes = attributes
	rows[1].Object = store.Object{Key: "b", Version: "v1", ETag: strings.Repeat("A", 32), StorageClass: policy.Glacier, Noncurrent: true}
	rows[2].LastModified = time.Date(2300, 1, 2, 3, 4, 5, 6, time.UTC)
	b := f.commitRows(c, policy.Standard, rows)
	f.requireNoError(c.RebuildIndex(t.Context()))
	reference, err := c.OpenViewWithoutIndex(t.Context())
	f.requireNoError(err)
	expected := f.scanVersions(reference, "")

	f.archiveBucket.Delete(c.ManifestKey(b.ID))
	actual := f.scanVersions(f.openView(f.openCatalog()), "")
	f.assertEqualVersions("scan", expected, actual)
	if len(actual) != len(rows) || !cmp.Equal(actual[0][0].Bundle, b) {
		t.Fatalf("the index has %d rows, expected %d; bundle: %s", len(actual), len(rows), cmp.Diff(b, actual[0][0].Bundle))
	}
}

// newIndexedFixture returns an archive whose key index has segment files, and the addresses of some of its objects.
func newIndexedFixture(t *testing.T, random *rand.Rand) (*fixture, *catalog.Catalog, []address.Address) {
	f := newFixture(t, "")
	f.archiveBucket.Configure(func(config *s3server.BucketConfig) { config.Versioning = "Enabled" })
	c := f.openCatalog()
	var addresses []address.Address
	for range 4 {
		rows := generateRows(random, "", 300)
		addresses = append(addresses, root.Join(rows[0].Key))
		f.commitRows(c, policy.Standard, rows)
	}
	f.requireNoError(c.UpdateIndex(t.Context()))
	if len(f.archiveBucket.Keys(segmentPrefix)) == 0 {
		t.Fatal("the index has no segment file")
	}
	return f, c, addresses
}

func TestLostOrCorruptIndexGivesNoWrongAnswerAndIsRebuilt(t *testing.T) {
	for name, corrupt := range map[string]func(f *fixture, staleRoot []byte){
		"missing segment": func(f *fixture, _ []byte) { f.archiveBucket.Delete(f.archiveBucket.Keys(segmentPrefix)[0]) },
		"corrupt segment": func(f *fixture, _ []byte) {
			f.archiveBucket.PutBytes(f.archiveBucket.Keys(segmentPrefix)[0], []byte("corrupt"))
		},
		"missing root": func(f *fixture, _ []byte) { f.archiveBucket.Delete(indexRootKey) },
		"stale root":   func(f *fixture, staleRoot []byte) { f.archiveBucket.PutBytes(indexRootKey, staleRoot) },
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(2, 0))
			f, c, addresses := newIndexedFixture(t, random)
			staleRoot, _ := f.archiveBucket.Get(indexRootKey)
			for range 4 {
				f.commitRows(c, policy.Standard, generateRows(random, "", 2))
			}
			f.requireNoError(c.UpdateIndex(t.Context()))
			corrupt(f, staleRoot.Body)

			reader := f.openCatalog()
			versionCount := len(f.archiveBucket.Versions(""))
			f.assertViewMatchesManifests(f.openView(reader), addresses...)
			if problems, isAbsent, err := reader.CheckKeyIndex(t.Context()); len(problems) == 0 && !isAbsent || err != nil {
				t.Fatalf("CheckKeyIndex() = %q, %t, %v, expected a problem or an absent index", problems, isAbsent, err)
			}
			if len(f.archiveBucket.Versions("")) != versionCount {
				t.Fatal("reading changed the archive")
			}
			f.requireNoError(reader.UpdateIndex(t.Context()))
			f.assertIndexIsSound()
		})
	}
}

func TestViewSurvivesTheDeletionOfItsSegments(t *testing.T) {
	f, c, addresses := newIndexedFixture(t, rand.New(rand.NewPCG(3, 0)))
	view := f.openView(f.openCatalog())
	f.requireNoError(c.RebuildIndex(t.Context()))
	f.s3.SetFaults(func(request *s3server.Request) s3server.Fault {
		if strings.HasPrefix(request.Key, "a/manifests/") {
			t.Errorf("the view read %s, expected it to use the new index", request.Key)
		}
		return s3server.Fault{}
	})
	if count := len(f.scanVersions(view, "")); count != 1200 {
		t.Errorf("the scan found %d keys, expected 1200", count)
	}
	f.s3.SetFaults(nil)
	f.assertViewMatchesManifests(view, addresses...)
}

func TestCrashAtEachRequestOfAnUpdateGivesNoWrongAnswer(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 0))
	f := newFixture(t, "")
	c := f.openCatalog()
	f.requireNoError(c.RebuildIndex(t.Context()))
	for limit, hasCrashed := int64(0), true; hasCrashed; limit++ {
		writer := f.openCatalog()
		rows := generateRows(random, "", 2)
		var requestCount atomic.Int64
		b := f.commitRows(c, policy.Standard, rows)
		f.requireNoError(c.ExpireRows(t.Context(), b, []store.Object{rows[0].Object}))
		f.requireNoError(c.Erase(t.Context(), catalog.NewID(time.Now()), []catalog.Erasure{{Address: root.Join(rows[1].Key), UpTo: f.s3.Clock.Now()}}))
		f.commitRows(c, policy.Standard, generateRows(random, "", 2))
		f.s3.SetFaults(func(*s3server.Request) s3server.Fault {
			if requestCount.Add(1) > limit {
				return s3server.Fault{Status: 403, Code: "AccessDenied"}
			}
			return s3server.Fault{}
		})
		hasCrashed = writer.UpdateIndex(t.Context()) != nil
		f.s3.SetFaults(nil)
		if !hasCrashed && limit < 10 {
			t.Fatalf("the update succeeded with %d requests", limit)
		}
		f.assertViewMatchesManifests(f.openView(f.openCatalog()), root.Join(rows[0].Key), root.Join(rows[1].Key))
		f.requireNoError(c.RebuildIndex(t.Context()))
	}
}

func TestCheckKeyIndexReportsFilesThatBypassedTheJournal(t *testing.T) {
	f, c, _ := newIndexedFixture(t, rand.New(rand.NewPCG(5, 0)))
	b := f.commitBundle(c, "1", "a")
	f.requireNoError(c.Erase(t.Context(), "e", []catalog.Erasure{{Address: root.Join("a")}}))
	for _, key := range f.archiveBucket.Keys("a/journal/") {
		if !strings.Contains(key, "watermark") {
			f.archiveBucket.Delete(key)
		}
	}
	problems, _, err := f.openCatalog().CheckKeyIndex(t.Context())
	if expected := []string{"it lacks bundle " + b.ID, "it lacks erasure e"}; !slices.Equal(problems, expected) || err != nil {
		t.Fatalf("CheckKeyIndex() = %q, %v, expected %q", problems, err, expected)
	}
	f.requireNoError(c.RebuildIndex(t.Context()))
	f.assertIndexIsSound()
}

// decodeZstdFrames returns the content of every zstd frame in data, and of the frames within those.
func decodeZstdFrames(decoder *zstd.Decoder, data []byte) (decoded []byte) {
	magic := []byte{0x28, 0xb5, 0x2f, 0xfd}
	for start := bytes.Index(data, magic); start >= 0; start = bytes.Index(data, magic) {
		frame, _ := decoder.DecodeAll(data[start:], nil) // The bytes after a frame are an error.
		decoded = append(append(decoded, frame...), decodeZstdFrames(decoder, frame)...)
		data = data[start+1:]
	}
	return decoded
}

func TestErasedKeyLeavesEveryVersionOfTheIndex(t *testing.T) {
	const secret = "secret-customer"
	ctx, random := t.Context(), rand.New(rand.NewPCG(6, 0))
	f, c, _ := newIndexedFixture(t, random)
	decoder, err := zstd.NewReader(nil)
	f.requireNoError(err)
	defer decoder.Close()
	countMentions := func() (count int) {
		for _, version := range slices.Concat(f.archiveBucket.Versions("a/index/"), f.archiveBucket.Versions("a/journal/")) {
			count += bytes.Count(slices.Concat([]byte(version.Key), version.Body, decodeZstdFrames(decoder, version.Body)), []byte(secret))
		}
		return count
	}
	b := f.commitBundle(c, "", "8/"+secret)
	f.requireNoError(c.RebuildIndex(ctx))
	f.requireNoError(c.Erase(ctx, "e", []catalog.Erasure{{Address: root.Join("8/" + secret), UpTo: f.s3.Clock.Now()}}))
	f.requireNoError(c.TombstoneBundle(ctx, b, catalog.Emptied))
	if countMentions() == 0 {
		t.Fatal("the search does not find the key before the erasure")
	}
	tombstones, err := c.ReadTombstones(ctx)
	f.requireNoError(err)
	f.requireNoError(c.RemoveErasureFromIndex(ctx, tombstones, "e"))
	if count := countMentions(); count > 0 {
		t.Errorf("the index has the erased key %d times", count)
	}
	f.assertIndexIsSound()
}

func TestLargeOfflineBundlesThatDoNotOverlapAddOnlySummaries(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 0))
	f := newFixture(t, "")
	c := f.openCatalog()
	var probes []address.Address
	for day := range 2 {
		rows := generateRows(random, fmt.Sprintf("%d/", day), 4200)
		probes = append(probes, root.Join(rows[0].Key), root.Join(rows[1].Key))
		b := f.commitRows(c, policy.Glacier, rows)
		f.requireNoError(c.ExpireRows(t.Context(), b, []store.Object{rows[0].Object}))
	}
	f.commitRows(c, policy.Glacier, generateRows(random, "1/", 2))
	f.requireNoError(c.UpdateIndex(t.Context()))
	if _, byteCount := f.archiveBucket.Usage("a/index/"); byteCount == 0 || byteCount > 2<<10 {
		t.Errorf("the index has %d bytes, expected at most 2 KiB", byteCount)
	}
	f.assertViewMatchesManifests(f.openView(f.openCatalog()), probes...)
}

func TestLookupAfterALargeErasureReadsLittle(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 0))
	f, c, addresses := newIndexedFixture(t, random)
	erasures := []catalog.Erasure{{Address: addresses[0], UpTo: f.s3.Clock.Now()}, {Address: addresses[1][:len(root)+9], Prefix: true, UpTo: f.s3.Clock.Now()}}
	for _, row := range generateRows(random, "", 40_000) {
		erasures = append(erasures, catalog.Erasure{Address: root.Join(row.Key), UpTo: f.s3.Clock.Now()})
	}
	f.requireNoError(c.Erase(t.Context(), "e", erasures))
	f.requireNoError(c.UpdateIndex(t.Context()))
	for i, expectedCount := range []int{0, 0, 1} {
		reader := f.openCatalog()
		f.s3.ResetCounts()
		count := len(f.lookUpKey(reader, string(addresses[i][len(root):])))
		if total := f.s3.Counts().Total(); count != expectedCount || total.Requests > 10 || total.BytesOut > 200<<10 {
			t.Errorf("lookup %d found %d versions with %+v, expected %d with at most 10 requests and 200 KiB", i, count, total, expectedCount)
		}
	}
}
