package archiver_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/archiver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

func formatKeys(format string, count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprintf(format, i)
	}
	return keys
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestAnyLegalKeyRoundTripsInEveryFormat(t *testing.T) {
	keys := []string{
		"x//y", "x/y", "/lead", "a/../b", ".", "a", "a/b", "dir/", strings.Repeat("k", 1024), "line\nbreak", "x\x10y",
		"a b", "a+b", "a%2Bb", "x[1]", "a?b#c", "caf\u00e9", "cafe\u0301",
	}
	for _, format := range policy.Formats() {
		f := newFixture(t, keys...)
		f.policy.Bundle.Format = format
		f.runArchiver()
		f.assertSources()
		f.assertArchived(keys...)
		f.assertNothingPending()
	}
}

func TestAControlCharacterDoesNotDeleteABystander(t *testing.T) {
	f := newFixture(t, "x\x10y", "x\uFFFDy")
	f.policy.Select.Exclude = []string{"x\uFFFDy"}
	f.runArchiver()
	f.assertSources("x\uFFFDy")
	f.assertArchived("x\x10y")
}

func TestEmptyAndLargeObjectsMix(t *testing.T) {
	f := newFixture(t)
	if r := f.runArchiver(); r.Listed != 0 || len(f.archiveBucket.Keys("a/bundles/")) != 0 {
		t.Fatalf("an empty source gave %+v", r.Stats)
	}
	bodies := map[string][]byte{"a": nil, "b": randomBytes(6 << 20), "c": nil, "d": randomBytes(9 << 20)}
	for key, body := range bodies {
		f.logs.PutBytes(key, body)
	}
	f.runArchiver()
	f.assertSources()
	versions := f.readVersions()
	for key, body := range bodies {
		if f.readCopy(versions[key][0]) != string(body) {
			t.Errorf("%s came back different", key)
		}
	}
}

func TestMemoryStaysFlatBesideAnObjectOverFiveGiB(t *testing.T) {
	f := newFixture(t, formatKeys("small/%04d", 1000)...)
	const size = 5<<30 + 1
	f.logs.PutParts(s3server.Object{Key: "small/0500.huge"}, append(slices.Repeat([][]byte{make([]byte, 16<<20)}, size>>24), []byte{1}))
	var peak atomic.Uint64
	var requests atomic.Int64
	f.s3.SetFaults(func(*s3server.Request) s3server.Fault {
		if requests.Add(1)%20 == 0 {
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			peak.Store(max(peak.Load(), stats.HeapAlloc))
		}
		return s3server.Fault{}
	})
	runtime.GC()
	if r := f.runArchiver(); r.Archived != 1001 || r.Deleted != 1001 {
		t.Fatalf("got %+v", r.Stats)
	}
	if peak.Load() > 400<<20 {
		t.Errorf("the heap reached %d MiB", peak.Load()>>20)
	}
	huge := f.readVersions()["small/0500.huge"][0]
	if f.streamCopy(huge, io.Discard); huge.Size != size { // Streaming checks the SHA-256.
		t.Errorf("the object has %d bytes", huge.Size)
	}
}

func TestAttributesAreStored(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write([]byte("text"))
	_ = w.Close()
	f := newFixture(t)
	f.logs.Put(s3server.Object{
		Key: "k", Body: zipped.Bytes(), Metadata: map[string]string{"owner": "ops"}, Tags: map[string]string{"a b": "c+d"},
		Headers: map[string]string{"Content-Encoding": "gzip", "Content-Type": "text/plain", "Expires": "never"},
	})
	f.runArchiver()
	got := f.readVersions()["k"][0]
	expected := store.Attributes{
		Headers:  store.Headers{ContentEncoding: "gzip", ContentType: "text/plain", Expires: "never"},
		Metadata: map[string]string{"owner": "ops"}, Tags: map[string]string{"a b": "c+d"},
	}
	if !got.Attributes.Equal(&expected) || f.readCopy(got) != zipped.String() {
		t.Errorf("got %+v with the body %q", got.Attributes, f.readCopy(got))
	}
}

func TestUnreadableSourcesStayWithTheirReason(t *testing.T) {
	f := newFixture(t, "denied", "plain")
	f.logs.Configure(func(c *s3server.BucketConfig) { c.ObjectLock, c.Versioning = true, s3server.Enabled })
	expected := map[string]string{"denied": archiver.ReasonDenied, "plain": ""}
	for reason, object := range map[string]s3server.Object{
		policy.ReasonAlreadyCold:     {Key: "cold", StorageClass: "GLACIER"},
		archiver.ReasonOffline:       {Key: "tiered", StorageClass: "INTELLIGENT_TIERING", ArchiveStatus: "ARCHIVE_ACCESS"},
		archiver.ReasonLocked:        {Key: "locked", LegalHold: true},
		archiver.ReasonCustomerKey:   {Key: "secret", CustomerKeyMD5: "md5"},
		archiver.ReasonPartOfArchive: {Key: "stamped", Metadata: getArchiveObjectMetadata(t)},
	} {
		f.logs.Put(object)
		expected[object.Key] = reason
	}
	f.s3.Configure(func(o *s3server.Options) {
		o.Authorize = func(a s3server.Access) bool { return !strings.HasSuffix(a.Resource, "/denied") }
	})
	r := f.runArchiver()
	for key, reason := range expected {
		if got := r.outcomes[key].Reason; got != reason {
			t.Errorf("%s: %q, expected %q", key, got, reason)
		}
	}
	f.assertSources("cold", "denied", "locked", "secret", "stamped", "tiered")
	f.assertArchived("plain")
}

func getArchiveObjectMetadata(t *testing.T) map[string]string {
	other := newFixture(t)
	other.runArchiver()
	descriptor, _ := other.archiveBucket.Get("a/archive.json")
	return descriptor.Metadata
}

func TestBucketsMayDifferInRegionKeyOwnerAndPayer(t *testing.T) {
	const sourceKey, archiveKey = "arn:aws:kms:eu-west-1:111111111111:key/source", "arn:aws:kms:ap-south-1:123456789012:key/archive"
	f := newFixture(t)
	f.logs.Configure(func(c *s3server.BucketConfig) { c.Region, c.Owner, c.RequesterPays = "eu-west-1", "111111111111", true })
	f.archiveBucket.Configure(func(c *s3server.BucketConfig) { c.Region = "ap-south-1" })
	f.logs.Put(s3server.Object{Key: "k", Body: getBody("k"), KMSKey: sourceKey})
	f.archive.KMSKey, f.policy.RequesterPays, f.policy.ExpectedBucketOwner = archiveKey, true, "222222222222"
	if _, err := f.tryRun(t.Context(), "job"); err == nil {
		t.Fatal("a bucket of another owner was read")
	}
	f.policy.ExpectedBucketOwner = "111111111111"
	f.runArchiver()
	f.assertSources()
	if got := f.readVersions()["k"][0].Attributes.KMSKey; got != sourceKey {
		t.Errorf("the source's key is recorded as %q", got)
	}
	for _, object := range f.archiveBucket.Objects("") {
		if object.KMSKey != archiveKey {
			t.Errorf("%s is encrypted with %q", object.Key, object.KMSKey)
		}
	}
}

func TestARunMakesOneRequestAnObjectAndFullBundles(t *testing.T) {
	const objects = 30_000
	f := newFixture(t, formatKeys("2026/%05d", objects)...)
	f.policy.Bundle.Objects = 10_000
	f.policy.InspectEveryObject = new(false)
	r := f.runArchiver()
	f.assertSources()
	if requests := f.s3.Counts().Total().Requests; requests > objects*1.02 || len(r.bundles) > 2+archiver.GetMaxOpenBundles() {
		t.Errorf("%d requests and %d bundles", requests, len(r.bundles))
	}
	if got := len(f.readVersions()); got != objects {
		t.Errorf("%d objects are archived", got)
	}
}

func TestRulesAndGroupsKeepBundlesApart(t *testing.T) {
	const days = 40
	if bundles := archiveByDayAndRule(t, days, 960); bundles != 2*days {
		t.Errorf("one page gave %d bundles, expected %d", bundles, 2*days)
	}
	// Listed in several partitions, a group may be split where one of them ends, so only the separation is certain.
	archiveByDayAndRule(t, days, 6000)
}

func archiveByDayAndRule(t *testing.T, days, objects int) (bundles int) {
	f := newFixture(t)
	for i := range objects {
		suffix := []string{".log", ".log", ".json"}[i%3]
		f.logs.Put(s3server.Object{Key: fmt.Sprintf("%05d%s", i, suffix), LastModified: f.s3.Clock.Now().AddDate(0, 0, -1-i%days)})
	}
	f.policy.Bundle.GroupBy = "day"
	f.policy.Rules = []policy.Rule{{Select: policy.Select{Suffixes: []string{".log"}}, StorageClass: policy.DeepArchive}, {}}
	r := f.runArchiver()
	if r.Deleted != int64(objects) {
		t.Fatalf("%d deletions, expected %d", r.Deleted, objects)
	}
	for key, versions := range f.readVersions() {
		b := versions[0].Bundle
		if stored, _ := f.archiveBucket.Get("a/" + b.Name()); (stored.StorageClass == "DEEP_ARCHIVE") != strings.HasSuffix(key, ".log") ||
			b.ModifiedFrom.Format(time.DateOnly) != b.ModifiedTo.Format(time.DateOnly) {
			t.Fatalf("%s is in a %s bundle from %s to %s", key, stored.StorageClass, b.ModifiedFrom, b.ModifiedTo)
		}
	}
	return len(r.bundles)
}

func TestSelectingByTagsReadsThemOnce(t *testing.T) {
	f := newFixture(t, "untagged")
	f.logs.Put(s3server.Object{Key: "k", Body: getBody("k"), Tags: map[string]string{"cold": "yes"}})
	f.policy.Select.Tags, f.policy.DeleteSource = map[string]string{"cold": "yes"}, false
	f.runArchiver()
	if reads := f.s3.Counts().Ops[s3server.GetObjectTagging].Requests; reads != 2 {
		t.Errorf("%d tag reads for 2 objects", reads)
	}
	f.assertArchived("k")
	if got := f.readVersions()["k"][0].Attributes.Tags; !maps.Equal(got, f.policy.Select.Tags) {
		t.Errorf("the archived tags are %v", got)
	}
}

func TestLargeObjectsAreBundledCopiedOrSkipped(t *testing.T) {
	large := randomBytes(3 << 20)
	for action, expected := range map[policy.LargeAction]policy.Format{policy.LargeBundle: policy.TarZst, policy.LargeCopy: policy.Raw, policy.LargeSkip: ""} {
		f := newFixture(t, "small")
		f.logs.PutBytes("large", large)
		f.policy.LargeObjects = policy.LargeObjects{Threshold: 1 << 20, Action: action}
		f.runArchiver()
		if read := f.s3.Counts().Ops[s3server.GetObject].BytesOut; (read >= int64(len(large))) != (action == policy.LargeBundle) {
			t.Errorf("%s: the run read %d bytes", action, read)
		}
		if action == policy.LargeSkip {
			f.assertSources("large")
			continue
		}
		f.assertSources()
		f.assertNothingPending()
		if got := f.readVersions()["large"][0]; got.Bundle.Format != expected || f.readCopy(got) != string(large) {
			t.Errorf("%s: it is in a %s bundle, or came back different", action, got.Bundle.Format)
		}
	}
}

func TestAStreamThatBreaksCostsOnlyItsOwnObject(t *testing.T) {
	f := newFixture(t, "a", "z")
	f.logs.PutBytes("m", make([]byte, 40<<20))
	var reads atomic.Int32
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.GetObject && r.Key == "m" && reads.Add(1) > 1 {
			return s3server.Fault{Status: 403, Code: "AccessDenied"}
		}
		return s3server.Fault{CutBody: r.Key == "m", BodyBytes: 1 << 20}
	})
	if r := f.runArchiver(); r.outcomes["m"].Status != archiver.Failed {
		t.Errorf("the broken object ended as %+v", r.outcomes["m"])
	}
	f.assertSources("m")
	f.assertArchived("a", "z")
	f.assertNothingPending()
}
