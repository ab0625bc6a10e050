package accesslog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

const (
	day         = 24 * time.Hour
	simple      = "logs/"
	partitioned = "logs/202611112222/us-east-1/src/"
)

type fixture struct {
	testing.TB
	server     *s3server.Server
	logs, cold *s3server.Bucket
	stores     *opener.Opener
	state      *state.Store
	policy     *policy.Policy
	sizes      memoryLimits
	serial     int
}

func newFixture(t testing.TB) *fixture {
	t.Helper()
	server := s3server.New()
	server.Clock.Set(time.Date(2027, 1, 10, 12, 0, 0, 0, time.UTC))
	server.Clock.Freeze()
	f := &fixture{
		TB: t, server: server, logs: server.CreateBucket("audit"), cold: server.CreateBucket("cold"),
		stores: opener.New(server.Config(), opener.Options{}), sizes: getDefaultLimits(),
		policy: new(policy.Policy{
			Source: "s3://src/app/", Select: policy.Select{NotAccessedFor: 30 * policy.Day},
			AccessLogs: &policy.AccessLogs{Address: "s3://audit/logs/", IgnoreReaders: []string{"Crawler"}},
		}.WithDefaults()),
	}
	c, err := catalog.Open(t.Context(), catalog.Config{Stores: f.stores, Archive: policy.Archive{Address: "s3://cold/"}, Create: true})
	f.requireNoError(err)
	f.state = c.State()
	return f
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) getTimeAgo(d time.Duration) time.Time {
	return f.server.Clock.Now().Add(-d).Truncate(time.Second).UTC()
}

// deliverLog stores a log now, or at an earlier time, under the given stamp.
func (f *fixture) deliverLog(prefix string, timestamp, delivered time.Time, requests ...request) string {
	var body strings.Builder
	for _, r := range requests {
		f.serial++
		r.id = f.serial
		body.WriteString(r.String())
	}
	if prefix != simple {
		prefix += timestamp.Format(partitionLayout)
	}
	f.serial++
	key := fmt.Sprintf("%s%s-%016X", prefix, timestamp.Format(timestampLayout), f.serial)
	f.logs.Put(s3server.Object{Key: key, Body: []byte(body.String()), LastModified: delivered})
	return key
}

// deliverDailyLogs delivers one log for each of the days between two ages, in which the crawler lists the bucket.
func (f *fixture) deliverDailyLogs(prefix string, from, to int) {
	for days := from; days >= to; days-- {
		at := f.getTimeAgo(time.Duration(days)*day + time.Hour)
		f.deliverLog(prefix, at, at, request{at: at, requester: crawler, operation: "REST.GET.BUCKET"})
	}
}

func (f *fixture) deliverRead(age time.Duration, key string) string {
	return f.deliverLog(simple, f.getTimeAgo(age), f.getTimeAgo(age), request{at: f.getTimeAgo(age), key: key})
}

func (f *fixture) tryOpen() (*Digest, error) {
	return openDigest(f.Context(), f.stores, f.state, f.policy, "", f.sizes, nil)
}

func (f *fixture) openDigest() *Digest {
	f.Helper()
	d, err := f.tryOpen()
	f.requireNoError(err)
	return d
}

func (f *fixture) readUsage(d *Digest, keys ...string) []policy.Usage {
	f.Helper()
	objects := make([]store.Object, len(keys))
	for i, key := range keys {
		objects[i].Key = key
	}
	usages, err := d.Usage(f.Context(), objects)
	f.requireNoError(err)
	return usages
}

func (f *fixture) assertReason(d *Digest, key, expected string) {
	f.Helper()
	c := policy.Candidate{LastModified: f.getTimeAgo(400 * day), Usage: &f.readUsage(d, key)[0]}
	if got := f.policy.Match(c, f.getTimeAgo(0)).Reason; got != expected {
		f.Errorf("%s: %s, expected %s (%+v)", key, got, expected, c.Usage)
	}
}

func TestOnlyCountedReadsExcludeAnObject(t *testing.T) {
	for _, prefix := range []string{simple, partitioned} {
		f := newFixture(t)
		f.deliverDailyLogs(prefix, 40, 0)
		at := f.getTimeAgo(2 * day)
		f.deliverLog(prefix, at, at,
			request{at: at, key: "app/read"},
			request{at: at, key: "app/crawled", requester: crawler},
			request{at: at, key: "app/ours", agent: "aws-sdk-go-v2/1 app/archiver"},
			request{at: at, key: "app/elsewhere", bucket: "other"},
			request{at: f.getTimeAgo(31 * day), key: "app/long-ago"})
		d := f.openDigest()
		f.assertReason(d, "app/read", policy.ReasonRead)
		for _, key := range []string{"app/crawled", "app/ours", "app/elsewhere", "app/long-ago", "app/rea"} {
			f.assertReason(d, key, policy.ReasonSelected)
		}
	}
}

func TestLogsThatDoNotCoverTheWindowExcludeEveryObject(t *testing.T) {
	for name, prepare := range map[string]func(*fixture){
		"no logs":        func(*fixture) {},
		"begun too late": func(f *fixture) { f.deliverDailyLogs(simple, 28, 0) },
		"a gap":          func(f *fixture) { f.deliverDailyLogs(simple, 40, 20); f.deliverDailyLogs(simple, 14, 0) },
		"switched off":   func(f *fixture) { f.deliverDailyLogs(simple, 40, 5) },
		"ended before a short window": func(f *fixture) {
			f.deliverDailyLogs(simple, 40, 2)
			f.policy.Select.NotAccessedFor = policy.Day
		},
		"of another bucket": func(f *fixture) { f.deliverDailyLogs(simple, 40, 0); f.policy.Source = "s3://other/" },
		"one frozen": func(f *fixture) {
			f.deliverDailyLogs(simple, 40, 0)
			f.logs.Update(f.deliverRead(9*day, "app/b"), func(o *s3server.Object) { o.StorageClass = "GLACIER" })
		},
		"one garbled": func(f *fixture) {
			f.deliverDailyLogs(simple, 40, 0)
			f.logs.PutBytes(f.deliverRead(9*day, "app/b"), []byte("\x1f\x8b\x08 not a log"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			prepare(f)
			f.assertReason(f.openDigest(), "app/a", policy.ReasonNotCovered)
		})
	}
}

func TestALaterRunReadsOnlyNewLogsLateOnesIncluded(t *testing.T) {
	f := newFixture(t)
	f.deliverDailyLogs(partitioned, 40, 0)
	f.deliverRead(3*day, "app/early")
	f.openDigest()
	f.server.Clock.Advance(day)
	// Partitioned by event time, a late log sorts before ones that were digested already.
	f.deliverLog(partitioned, f.getTimeAgo(5*day).Truncate(day), f.getTimeAgo(time.Hour), request{at: f.getTimeAgo(5 * day), key: "app/late"})
	f.logs.Delete(f.logs.Keys(partitioned + "2026/12/20")[0])
	d := f.openDigest()
	if d.Counts.Logs != 1 {
		t.Errorf("read %d logs, expected 1", d.Counts.Logs)
	}
	f.assertReason(d, "app/early", policy.ReasonRead)
	f.assertReason(d, "app/late", policy.ReasonRead)
	f.assertReason(d, "app/other", policy.ReasonSelected)
}

func TestOldAndForeignLogsAreNotListed(t *testing.T) {
	f := newFixture(t)
	for i := range 5000 {
		at := f.getTimeAgo(50*day + time.Duration(i)*time.Minute)
		f.deliverLog(simple, at, at)
		f.deliverLog(partitioned, at, at)
		f.deliverLog("logs/202611112222/us-east-1/other/", f.getTimeAgo(day), f.getTimeAgo(day))
	}
	f.deliverDailyLogs(partitioned, 40, 0)
	f.deliverRead(day, "app/read")
	f.server.ResetCounts()
	d := f.openDigest()
	if lists := f.server.Counts().Ops[s3server.ListObjectsV2].Requests; lists > 7 || d.Counts.Logs > 42 {
		t.Errorf("%d listings and %d logs", lists, d.Counts.Logs)
	}
	f.assertReason(d, "app/read", policy.ReasonRead)
	f.assertReason(d, "app/other", policy.ReasonSelected)
}

func TestAChangedPolicyRebuildsAnInsufficientDigest(t *testing.T) {
	f := newFixture(t)
	f.deliverDailyLogs(simple, 70, 0)
	f.deliverRead(50*day, "app/old")
	f.deliverRead(2*day, "app/twice")
	f.deliverRead(3*day, "app/twice")
	f.deliverLog(simple, f.getTimeAgo(day), f.getTimeAgo(day), request{at: f.getTimeAgo(day), key: "app/crawled", requester: crawler})
	f.assertReason(f.openDigest(), "app/old", policy.ReasonSelected)
	f.policy.Select.NotAccessedFor = 60 * policy.Day
	f.assertReason(f.openDigest(), "app/old", policy.ReasonRead)
	f.policy.AccessLogs.IgnoreReaders = nil
	f.assertReason(f.openDigest(), "app/crawled", policy.ReasonRead)
	f.policy.Select.MaxReads = 1
	f.assertReason(f.openDigest(), "app/twice", policy.ReasonRead)
	f.policy.Select = policy.Select{NotAccessedFor: 10 * policy.Day}
	if d := f.openDigest(); d.Counts.Logs != 0 {
		t.Errorf("a shorter window read %d logs again", d.Counts.Logs)
	}
}

// deliverRandomReads delivers random reads over the past day, and records each key's latest three.
func (f *fixture) deliverRandomReads(random *rand.Rand, logs int, expected map[string][]time.Time) {
	for range logs {
		r := request{at: f.getTimeAgo(time.Duration(random.IntN(80_000)) * time.Second), key: fmt.Sprintf("app/%03d", random.IntN(300))}
		f.deliverLog(simple, r.at, f.getTimeAgo(0), r)
		reads := append(expected[r.key], r.at)
		slices.SortFunc(reads, func(a, b time.Time) int { return b.Compare(a) })
		expected[r.key] = reads[:min(len(reads), 3)]
	}
}

func (f *fixture) assertReads(d *Digest, expected map[string][]time.Time) {
	f.Helper()
	for key, reads := range expected {
		if diff := cmp.Diff(reads, f.readUsage(d, key)[0].Reads); diff != "" {
			f.Fatalf("reads of %s:\n%s", key, diff)
		}
	}
}

func TestCrashesAndConcurrentRunsCountEachReadOnce(t *testing.T) {
	f := newFixture(t)
	f.sizes, f.policy.Select.MaxReads = memoryLimits{pendingBytes: 2000, blockBytes: 1000}, 2
	random, expected := rand.New(rand.NewPCG(1, 2)), map[string][]time.Time{}
	for round := range 8 {
		f.deliverRandomReads(random, 100, expected)
		var writes atomic.Int32
		f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
			if r.Op == s3server.PutObject && (writes.Add(1) > int32(round) || round == 7 && strings.HasSuffix(r.Key, indexName)) {
				return s3server.Fault{Status: http.StatusForbidden, Code: "AccessDenied", Apply: round%2 == 1}
			}
			return s3server.Fault{}
		})
		if _, err := f.tryOpen(); (err == nil) != (writes.Load() <= int32(round) && round != 7) || round == 0 && !errors.Is(err, store.ErrAccessDenied) {
			t.Fatalf("round %d: %v after %d writes", round, err, writes.Load())
		}
		f.server.SetFaults(nil)
		digests, errs := make([]*Digest, 2), make([]error, 2)
		var runs sync.WaitGroup
		for i := range digests {
			runs.Go(func() { digests[i], errs[i] = f.tryOpen() })
		}
		runs.Wait()
		f.requireNoError(errors.Join(errs...))
		for _, d := range digests {
			f.assertReads(d, expected)
		}
		f.server.Clock.Advance(time.Hour)
	}
}

// openWithCrash opens the digest, and stops it at its crashIndex-th write or delete, which takes effect if isApplied.
// It returns that request, or nil if there were fewer.
func (f *fixture) openWithCrash(crashIndex int32, isApplied bool) *s3server.Request {
	ctx, crash := context.WithCancel(f.Context())
	defer crash()
	var changeCount atomic.Int32
	var lastRequest atomic.Pointer[s3server.Request]
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op != s3server.PutObject && r.Op != s3server.DeleteObject && r.Op != s3server.DeleteObjects {
			return s3server.Fault{}
		}
		index := changeCount.Add(1) - 1
		if index != crashIndex {
			return s3server.Fault{Drop: index > crashIndex}
		}
		lastRequest.Store(new(*r))
		return s3server.Fault{Drop: !isApplied, LoseReply: isApplied, After: crash}
	})
	defer f.server.SetFaults(nil)
	if _, err := openDigest(ctx, f.stores, f.state, f.policy, "", f.sizes, nil); lastRequest.Load() == nil {
		f.requireNoError(err)
	}
	return lastRequest.Load()
}

func TestACrashAtAnyWriteOrDeleteLosesNoReadAndLeavesNoNoncurrentVersion(t *testing.T) {
	for _, isApplied := range []bool{false, true} {
		var hasReachedBlockDelete, hasReachedIndexVersionDelete bool
		for crashIndex := int32(0); ; crashIndex++ {
			f := newFixture(t)
			f.cold.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
			expected := map[string][]time.Time{}
			// The second run replaces the first one's table, whose block the third run removes.
			for _, key := range []string{"app/a", "app/b"} {
				f.deliverRead(0, key)
				expected[key] = []time.Time{f.getTimeAgo(0)}
				f.openDigest()
			}
			f.server.Clock.Advance(tableRetention.Std() + day)
			f.deliverRead(0, "app/c")
			expected["app/c"] = []time.Time{f.getTimeAgo(0)}
			request := f.openWithCrash(crashIndex, isApplied)
			if request == nil {
				break
			}
			if request.Op != s3server.PutObject {
				deletesIndex := strings.HasSuffix(strings.Join(request.Keys, "")+request.Key, indexName)
				hasReachedIndexVersionDelete = hasReachedIndexVersionDelete || deletesIndex
				hasReachedBlockDelete = hasReachedBlockDelete || !deletesIndex
			}
			// The earlier reads must now come from the digest.
			for _, key := range f.logs.Keys("")[:2] {
				f.logs.Delete(key)
			}
			f.assertReads(f.openDigest(), expected)
			prefix := layout.State + layout.AccessLogDigests
			versions := slices.DeleteFunc(f.cold.Versions(prefix), func(o s3server.Object) bool { return o.DeleteMarker })
			if keys := f.cold.Keys(prefix); len(versions) != len(keys) {
				t.Errorf("after a crash at %s %s (applied: %t), %d files have %d versions", request.Op, request.Key, isApplied, len(keys), len(versions))
			}
		}
		if !hasReachedBlockDelete || !hasReachedIndexVersionDelete {
			t.Errorf("crashed at the delete of a block: %t; of a version of the index: %t", hasReachedBlockDelete, hasReachedIndexVersionDelete)
		}
	}
}

func TestARunListsVersionsOnceHoweverOftenItSaves(t *testing.T) {
	f := newFixture(t)
	f.sizes = memoryLimits{pendingBytes: 20_000, blockBytes: 4000}
	f.cold.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
	f.deliverRandomReads(rand.New(rand.NewPCG(3, 4)), 1100, map[string][]time.Time{})
	var saveCount, listingCount atomic.Int32
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.PutObject && strings.HasSuffix(r.Key, indexName) {
			saveCount.Add(1)
		} else if r.Op == s3server.ListObjectVersions && strings.HasSuffix(r.Query.Get("prefix"), "/") {
			listingCount.Add(1)
		}
		return s3server.Fault{}
	})
	f.openDigest()
	if saveCount.Load() < 2 || listingCount.Load() != 1 {
		t.Errorf("%d saves and %d listings of the digest's versions, expected several and 1", saveCount.Load(), listingCount.Load())
	}
}

func TestAnInterruptedFirstListingResumes(t *testing.T) {
	f := newFixture(t)
	f.sizes, f.policy.Select.MaxReads = memoryLimits{pendingBytes: 20_000, blockBytes: 4000}, 2
	expected := map[string][]time.Time{}
	f.deliverRandomReads(rand.New(rand.NewPCG(3, 4)), 1100, expected)
	f.server.Clock.Advance(time.Hour)
	last := f.logs.Keys("")[1099]
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Key == last {
			return s3server.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
		}
		return s3server.Fault{}
	})
	if _, err := f.tryOpen(); !errors.Is(err, store.ErrAccessDenied) || !strings.Contains(err.Error(), last) {
		t.Fatalf("Open() = %v, expected a denial that names %s", err, last)
	}
	f.server.SetFaults(nil)
	d := f.openDigest()
	if d.Counts.Logs != 100 {
		t.Errorf("read %d logs, expected the last 100", d.Counts.Logs)
	}
	f.assertReads(d, expected)
}

func TestUnusedBlocksAreRemovedAfterTableRetention(t *testing.T) {
	f := newFixture(t)
	f.deliverRead(day, "app/a")
	f.openDigest()
	first := f.cold.Keys("state/access/")
	f.server.Clock.Advance(16 * day)
	slow := f.openDigest()
	f.deliverRead(0, "app/b")
	f.openDigest()
	f.assertReason(slow, "app/a", policy.ReasonRead)
	f.server.Clock.Advance(16 * day)
	f.openDigest()
	for _, key := range first {
		if _, kept := f.cold.Get(key); kept != strings.HasSuffix(key, indexName) {
			t.Errorf("%s: kept is %v", key, kept)
		}
	}
}

func TestACorruptDigestFailsOnceAndIsRebuilt(t *testing.T) {
	f := newFixture(t)
	f.deliverRead(day, "app/a")
	d := f.openDigest()
	f.cold.PutBytes("state/"+d.statePrefix+d.index.Tables[0].getBlockName(0), []byte("rot"))
	if _, err := d.Usage(t.Context(), []store.Object{{Key: "app/a"}}); !errors.Is(err, errCorrupt) {
		t.Fatalf("Usage() = %v, expected %v", err, errCorrupt)
	}
	f.assertReason(f.openDigest(), "app/a", policy.ReasonRead)
}

func TestAPreviewLeavesNothingBehind(t *testing.T) {
	f := newFixture(t)
	f.deliverRead(2*day, "app/a")
	f.openDigest()
	f.deliverRead(0, "app/b")
	f.server.ResetCounts()
	for _, state := range []*state.Store{f.state, nil} {
		d, err := Preview(t.Context(), f.stores, state, f.policy)
		f.requireNoError(err)
		f.assertReason(d, "app/a", policy.ReasonRead)
		f.assertReason(d, "app/b", policy.ReasonRead)
		f.requireNoError(d.Close())
		if _, err = os.Stat(d.blocks.temporaryDirectory); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the temporary directory: %v", err)
		}
	}
	if puts := f.server.Counts().Ops[s3server.PutObject].Requests; puts > 0 {
		t.Errorf("%d writes", puts)
	}
}

// BenchmarkDigest reads logs from a directory into an archive in a directory, so that the heap is the digest's alone.
// Every line reads another key, which is the worst case.
func BenchmarkDigest(b *testing.B) {
	for _, lines := range []int{1_000_000, 4_000_000} {
		b.Run(fmt.Sprint(lines), func(b *testing.B) {
			f := newFixture(b)
			dir, at := b.TempDir(), time.Now().UTC().Add(-day)
			key := func(i int) string { return fmt.Sprintf("app/2026/%02d/host-%03d/%09d.json", i%12, i%997, i) }
			for first := 0; first < lines; first += 2000 {
				var body []byte
				for i := first; i < first+2000; i++ {
					body = append(body, request{at: at, id: i, key: key(i)}.String()...)
				}
				f.requireNoError(os.WriteFile(fmt.Sprintf("%s/%s-%X", dir, at.Format(timestampLayout), first), body, 0o600))
			}
			f.policy.AccessLogs.Address = address.Address(dir)
			var peak uint64
			for b.Loop() {
				c, err := catalog.Open(b.Context(), catalog.Config{Stores: f.stores, Archive: policy.Archive{Address: address.Address(b.TempDir())}, Create: true})
				f.requireNoError(err)
				f.state = c.State()
				if d := f.openDigest(); d.Counts.Lines != int64(lines) || len(f.readUsage(d, key(lines/2))[0].Reads) != 1 {
					b.Fatalf("digested %+v", d.Counts)
				}
				var memory runtime.MemStats
				runtime.ReadMemStats(&memory)
				peak = memory.HeapSys
			}
			b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
		})
	}
}

func TestAReplicatedLogIsReadThoughItAppearsLongAfterItsTime(t *testing.T) {
	f := newFixture(t)
	f.deliverDailyLogs(simple, 40, 0)
	f.logs.Update(f.deliverRead(day, "app/earlier"), func(o *s3server.Object) { o.Headers = map[string]string{"X-Amz-Replication-Status": "REPLICA"} })
	f.openDigest()
	f.deliverRead(30*time.Hour, "app/late")
	f.assertReason(f.openDigest(), "app/late", policy.ReasonRead)
}

func TestIgnoringAnonymousReadersDoesNotMatchAgentsWithAHyphen(t *testing.T) {
	ignored := newIgnoredReaders([]string{"-"})
	if !ignored.matchesRecord(&record{requester: []byte("-")}) || ignored.matchesRecord(&record{requester: []byte("someone"), agent: []byte("aws-cli/2")}) {
		t.Error(`"-" names the anonymous requester alone`)
	}
}

func TestNoVersionOfTheDigestKeepsAKeyAfterItsLastRead(t *testing.T) {
	const key = "app/erased"
	f := newFixture(t)
	f.cold.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
	f.deliverRead(day, key)
	d := f.openDigest()
	// This is what a crash leaves of a block that was being removed.
	f.requireNoError(f.state.Write(t.Context(), d.statePrefix+"table/0", []byte(key)))
	archive, _, err := f.stores.Open(t.Context(), "s3://cold/", store.Access{})
	f.requireNoError(err)
	f.requireNoError(store.DeleteAsOwner(t.Context(), archive, layout.State+d.statePrefix+"table/0"))
	for _, elapsed := range []time.Duration{d.index.Window.Std(), tableRetention.Std() + day} {
		f.server.Clock.Advance(elapsed)
		d = f.openDigest()
	}
	versions := slices.DeleteFunc(f.cold.Versions(layout.State+layout.AccessLogDigests), func(o s3server.Object) bool { return o.DeleteMarker })
	if len(versions) != 1 || len(d.index.Tables) > 0 {
		t.Errorf("the digest has %d versions of files and %d tables, expected only its current index", len(versions), len(d.index.Tables))
	}
}
