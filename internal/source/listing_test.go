package source

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const roundTrip = 100 * time.Millisecond

// awaitReply gives each request a time of its own, so that on a fake clock replies always come in the same order.
func awaitReply(q store.ListQuery) {
	time.Sleep(roundTrip - time.Duration(crc32.ChecksumIEEE([]byte(q.After))%1e6))
}

// bucket is a store that only lists. Small pages let few keys stand for a large source.
type bucket struct {
	store.Store
	keys     []string
	pageSize int
	slow     bool

	mu       sync.Mutex
	deleted  map[string]bool
	requests int
}

func newBucket(keys []string, pageSize int) *bucket {
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	return &bucket{keys: keys, pageSize: pageSize, deleted: map[string]bool{}}
}

func (*bucket) Root() address.Address { return "s3://bucket/" }

func (*bucket) Properties() store.Properties { return store.Properties{IsRemote: true} }

func (b *bucket) List(_ context.Context, q store.ListQuery) (store.Page, error) {
	if !utf8.ValidString(q.After) || len(q.After) > address.MaxKeyBytes {
		return store.Page{}, fmt.Errorf("S3 refuses to list after %q", q.After)
	}
	if b.slow {
		awaitReply(q)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests++
	var page store.Page
	from := sort.Search(len(b.keys), func(i int) bool { return b.keys[i] > q.After && b.keys[i] >= q.Prefix })
	for _, key := range b.keys[from:] {
		switch {
		case !strings.HasPrefix(key, q.Prefix):
			return page, nil
		case b.deleted[key]:
		case len(page.Objects) == b.pageSize:
			page.Next = page.Objects[b.pageSize-1].Key
			return page, nil
		default:
			page.Objects = append(page.Objects, store.Object{Key: key})
		}
	}
	return page, nil
}

func (b *bucket) deleteObjects(objects []store.Object) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, o := range objects {
		b.deleted[o.Key] = true
	}
}

func (b *bucket) countKeys(r Range) int {
	from := sort.Search(len(b.keys), func(i int) bool { return b.keys[i] > r.After })
	return sort.Search(len(b.keys)-from, func(i int) bool { return !r.Contains(b.keys[from+i]) })
}

// recorder keeps the pages of a Read and checks what every source promises about them.
type recorder struct {
	mu                           sync.Mutex
	pages                        []Page
	open                         map[int]string
	partitionCount, maxOpenCount int
	faults                       []error
}

func (r *recorder) visitPage(_ context.Context, page Page) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open == nil {
		r.open = map[int]string{}
	}
	if at, open := r.open[page.Partition]; !open {
		r.partitionCount++
	} else if at != page.Covers.After {
		r.faults = append(r.faults, fmt.Errorf("partition %d jumps from %q to %q", page.Partition, at, page.Covers.After))
	}
	if !slices.IsSortedFunc(page.Objects, func(a, b store.Object) int { return strings.Compare(a.Key, b.Key) }) {
		r.faults = append(r.faults, fmt.Errorf("the page %q is not sorted", page.Covers))
	}
	r.open[page.Partition] = page.Covers.Through
	r.maxOpenCount = max(r.maxOpenCount, len(r.open))
	if page.Last {
		delete(r.open, page.Partition)
	}
	r.pages = append(r.pages, page)
	return nil
}

func (r *recorder) validatePages(ranges []Range) error {
	var covered []Range
	for _, page := range r.pages {
		if left := SubtractRanges([]Range{page.Covers}, covered); len(left) != 1 || left[0] != page.Covers {
			return fmt.Errorf("the page %q is empty or overlaps another", page.Covers)
		}
		covered = AddRange(covered, page.Covers)
	}
	if !slices.Equal(covered, AddRange(ranges)) {
		return fmt.Errorf("pages cover %q, expected %q", covered, ranges)
	}
	if len(r.open) > 0 {
		return fmt.Errorf("partitions were left open: %v", r.open)
	}
	return errors.Join(r.faults...)
}

func (r *recorder) collectKeys() []string {
	var keys []string
	for _, page := range r.pages {
		for _, o := range page.Objects {
			keys = append(keys, o.Key)
		}
	}
	slices.Sort(keys)
	return keys
}

type keyLayout struct {
	name string
	key  func(random *rand.Rand, i, n int) string
}

func listKeyLayouts() []keyLayout {
	dated := func(days int) func(*rand.Rand, int, int) string {
		return func(random *rand.Rand, i, n int) string {
			at := time.Date(2024, 3, 5, 0, 0, 0, 0, time.UTC).Add(time.Duration(days) * 24 * time.Hour / time.Duration(n) * time.Duration(i))
			return fmt.Sprintf("logs/app/%s/events-%08x.json", at.Format("2006/01/02/15"), random.Uint32())
		}
	}
	spelled := func(alphabet string) func(*rand.Rand, int, int) string {
		chars := []rune(alphabet)
		return func(random *rand.Rand, _, _ int) string {
			key := make([]rune, 16)
			for i := range key {
				key[i] = chars[random.IntN(len(chars))]
			}
			return string(key)
		}
	}
	words := strings.Fields("api billing cache data edge feed gateway hooks index jobs media queue search users web")
	return []keyLayout{
		{"a week", dated(7)},
		{"three years", dated(1100)},
		{"hex", spelled("0123456789abcdef")},
		{"base64", spelled("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_")},
		{"cyrillic", spelled("абвгдежзиклмнопрстуфхцчшэюя")},
		{"counted", func(_ *rand.Rand, i, _ int) string { return fmt.Sprintf("export/part-%012d.csv", i) }},
		{"unpadded", func(_ *rand.Rand, i, _ int) string { return fmt.Sprintf("img/%d.jpg", i) }},
		{"hive", func(random *rand.Rand, i, n int) string {
			return fmt.Sprintf("warehouse/events/year=2025/month=%02d/day=%02d/tenant=%s/%08x.parquet",
				1+i*12/n, 1+random.IntN(28), words[random.IntN(len(words))], random.Uint32())
		}},
		{"deep", func(random *rand.Rand, i, _ int) string {
			key := strings.Repeat("very/long/shared/path/", 10)
			for range 5 {
				key += words[random.IntN(len(words))] + "/"
			}
			return fmt.Sprint(key, i)
		}},
		{"skewed", func(random *rand.Rand, i, n int) string {
			if i%10 == 0 {
				return fmt.Sprintf("%s/%08x", words[random.IntN(len(words))], random.Uint32())
			}
			return "media/" + dated(90)(random, i, n)
		}},
	}
}

func (l keyLayout) newBucket(pages, pageSize int) *bucket {
	random := rand.New(rand.NewPCG(1, 2))
	keys := make([]string, pages*pageSize)
	for i := range keys {
		keys[i] = l.key(random, i, len(keys))
	}
	b := newBucket(keys, pageSize)
	b.slow = true
	return b
}

func TestListingIsParallelAndMakesFewExtraRequests(t *testing.T) {
	sizes := []struct {
		pages, pageSize, requests, roundTrips int
	}{{200, 100, 290, 60}, {2000, 20, 2220, 400}}
	for _, l := range listKeyLayouts() {
		for _, size := range sizes {
			t.Run(fmt.Sprint(l.name, "/", size.pages), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					b, seen, start := l.newBucket(size.pages, size.pageSize), &recorder{}, time.Now()
					var early int
					time.AfterFunc(8*roundTrip+1, func() {
						seen.mu.Lock()
						defer seen.mu.Unlock()
						early = len(seen.pages)
					})
					err := (&listing{store: b}).Read(t.Context(), FullRange(), seen.visitPage)
					if err := errors.Join(err, seen.validatePages(FullRange())); err != nil {
						t.Fatal(err)
					}
					if !slices.Equal(seen.collectKeys(), b.keys) {
						t.Error("the keys listed are not the bucket's")
					}
					trips := int(time.Since(start) / roundTrip)
					t.Logf("%d requests in %d round trips, %d pages in the first 8; %d partitions, %d at once",
						b.requests, trips, early, seen.partitionCount, seen.maxOpenCount)
					if b.requests > size.requests || trips > size.roundTrips || early < 16 || seen.maxOpenCount > 12 {
						t.Errorf("expected at most %d requests, %d round trips and 12 partitions, and 16 early pages",
							size.requests, size.roundTrips)
					}
				})
			})
		}
	}
}

func TestOnePageCostsOneRequest(t *testing.T) {
	for _, keys := range [][]string{nil, {"a"}, {"a", "b", "c"}} {
		b, seen := newBucket(keys, 3), &recorder{}
		err := (&listing{store: b}).Read(t.Context(), FullRange(), seen.visitPage)
		if err := errors.Join(err, seen.validatePages(FullRange())); err != nil || b.requests != 1 {
			t.Errorf("listing %q took %d requests: %v", keys, b.requests, err)
		}
	}
}

func TestSlowVisitsKeepPartitionsFewAndLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, seen := listKeyLayouts()[2].newBucket(2000, 20), &recorder{}
		pipeline := make(chan struct{}, 1)
		err := (&listing{store: b}).Read(t.Context(), FullRange(), func(ctx context.Context, page Page) error {
			pipeline <- struct{}{}
			time.Sleep(2 * roundTrip)
			<-pipeline
			return seen.visitPage(ctx, page)
		})
		if err != nil || seen.partitionCount < 4 || seen.partitionCount > 24 {
			t.Errorf("Read() = %v with %d partitions, expected 4 to 24", err, seen.partitionCount)
		}
	})
}

func TestFailedVisitEndsTheListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, failure := listKeyLayouts()[2].newBucket(200, 20), errors.New("visit failed")
		err := (&listing{store: b}).Read(t.Context(), FullRange(), func(ctx context.Context, page Page) error {
			if page.Partition == 1 {
				return failure
			}
			<-ctx.Done()
			return ctx.Err()
		})
		if !errors.Is(err, failure) {
			t.Errorf("Read() = %v, expected %v", err, failure)
		}
	})
}

func TestSplitPointsHaveNoNewDotSegments(t *testing.T) {
	partitionIndex := partitionProgress{lastKey: "a/-", ceiling: "b"}
	for splitPoint, expected := range map[string]bool{"a/.": false, "a/../b": false, "a/.b": true, "a/b.": true} {
		if partitionIndex.canSplitAt(splitPoint) != expected {
			t.Errorf("canCutAt(%q) = %t", splitPoint, !expected)
		}
	}
}

func newKeyGenerator() *rapid.Generator[string] {
	stems := []string{"p", "p/", "p/2026/0", "q", "p" + strings.Repeat("é", 503), "p\U0010FFFF"}
	chars := rapid.RuneFrom([]rune("019afz/ .\x00\x10é\uD7FF\uE000\uFFFD\U0010FFFF"))
	return rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom(stems).Draw(t, "stem") + rapid.StringOfN(chars, 0, 8, 17).Draw(t, "tail")
	})
}

func TestEveryKeyIsListedOnceWhileKeysAreDeleted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBucket(rapid.SliceOfN(newKeyGenerator(), 40, 200).Draw(t, "keys"), rapid.IntRange(1, 4).Draw(t, "page"))
		prefix := rapid.SampledFrom([]string{"", "p", "p/"}).Draw(t, "prefix")
		ranges := SubtractRanges(FullRange(), []Range{{After: newKeyGenerator().Draw(t, "from"), Through: newKeyGenerator().Draw(t, "to")}})
		expected := slices.DeleteFunc(slices.Clone(b.keys), func(key string) bool {
			return !strings.HasPrefix(key, prefix) || !slices.ContainsFunc(ranges, func(r Range) bool { return r.Contains(key) })
		})
		seen := &recorder{}
		err := (&listing{store: b, prefix: prefix}).Read(t.Context(), ranges, func(ctx context.Context, page Page) error {
			b.deleteObjects(page.Objects)
			return seen.visitPage(ctx, page)
		})
		if err := errors.Join(err, seen.validatePages(ranges)); err != nil {
			t.Fatal(err)
		}
		if got := seen.collectKeys(); !slices.Equal(got, expected) {
			t.Fatalf("listed %q, expected %q", got, expected)
		}
	})
}

func TestRangeAlgebraAgreesWithMembership(t *testing.T) {
	positions := strings.Split("a b c d e f g", " ")
	bound := rapid.SampledFrom(append([]string{""}, positions[:6]...))
	ranges := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Range {
		return Range{After: bound.Draw(t, "after"), Through: bound.Draw(t, "through")}
	}), 0, 5)
	rapid.Check(t, func(t *rapid.T) {
		a, b := ranges.Draw(t, "a"), ranges.Draw(t, "b")
		union, remaining := AddRange(a, b...), SubtractRanges(a, b)
		for _, position := range positions {
			in := func(set []Range) bool {
				return slices.ContainsFunc(set, func(r Range) bool { return r.Contains(position) })
			}
			if in(union) != (in(a) || in(b)) || in(remaining) != (in(a) && !in(b)) {
				t.Fatalf("%q is misplaced in the union %q or the difference %q", position, union, remaining)
			}
		}
		for i := 1; i < len(union); i++ {
			if union[i-1].Through == "" || union[i-1].Through >= union[i].After {
				t.Fatalf("the union %q is not merged", union)
			}
		}
	})
}
