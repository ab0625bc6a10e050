package source

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"testing"
	"testing/synctest"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

func getUnitWeight(store.Object) int64 { return 1 }

func assertCoversSource(t *testing.T, ranges []Range) {
	t.Helper()
	after := ""
	for i, r := range ranges {
		if r.After != after || r.isEmpty() || (r.Through == "") != (i == len(ranges)-1) {
			t.Fatalf("the ranges %q do not cover the source once", ranges)
		}
		after = r.Through
	}
}

func TestSplitIsEvenWhenTheSourceFits(t *testing.T) {
	for _, pages := range []int{0, 1, 2000} {
		synctest.Test(t, func(t *testing.T) {
			const workerCount, pageSize = 4, 20
			b := listKeyLayouts()[1].newBucket(pages, pageSize)
			p, err := (&listing{store: b}).Split(t.Context(), workerCount, getUnitWeight)
			if err != nil || !p.Exact || p.Weight != int64(len(b.keys)) || len(p.Ranges) != max(min(pages, workerCount), 1) {
				t.Fatalf("Split() of %d pages = %+v, %v", pages, p, err)
			}
			assertCoversSource(t, p.Ranges)
			for _, r := range p.Ranges {
				if off := b.countKeys(r) - len(b.keys)/len(p.Ranges); off < -pageSize || off > pageSize {
					t.Errorf("%q is %d keys off its share", r, off)
				}
			}
		})
	}
}

func TestSplitDividesUnlistedRanges(t *testing.T) {
	for _, l := range listKeyLayouts() {
		t.Run(l.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const workerCount = 4
				b, start := l.newBucket(20_000, 8), time.Now()
				p, err := (&listing{store: b}).Split(t.Context(), workerCount, getUnitWeight)
				if err != nil || p.Exact {
					t.Fatalf("Split() = %+v, %v", p, err)
				}
				assertCoversSource(t, p.Ranges)
				largest := 0
				for _, r := range p.Ranges {
					largest = max(largest, b.countKeys(r))
				}
				t.Logf("%d ranges, the largest %d%%, from %d requests in %v",
					len(p.Ranges), largest*100/len(b.keys), b.requests, time.Since(start))
				if largest > len(b.keys)/workerCount*2/3 || b.requests > 2800 {
					t.Error("expected no range above two thirds of a worker's share, from at most 2,800 requests")
				}
			})
		})
	}
}

const billion = 1_000_000_000

// hugeBucket computes its keys, in order, and shows a sample of each page.
type hugeBucket struct {
	store.Store
	key func(i int) string
}

func (hugeBucket) Root() address.Address { return "s3://bucket/" }

func (hugeBucket) Properties() store.Properties { return store.Properties{IsRemote: true} }

func (b hugeBucket) countKeysThrough(position string) int {
	return sort.Search(billion, func(i int) bool { return b.key(i) > position })
}

func (b hugeBucket) List(_ context.Context, q store.ListQuery) (store.Page, error) {
	awaitReply(q)
	var page store.Page
	from := b.countKeysThrough(q.After)
	for i := from; i < min(from+1000, billion); i += 37 {
		page.Objects = append(page.Objects, store.Object{Key: b.key(i)})
	}
	if from+1000 < billion {
		page.Next = b.key(from + 999)
	}
	return page, nil
}

func TestSplitDividesABillionKeys(t *testing.T) {
	const workerCount = 20
	dated := func(i int) string {
		return time.UnixMilli(1.6e12 + int64(i)*100).UTC().Format("logs/2006/01/02/15/0405.000.json")
	}
	tenants, ends := []string{"acme/", "beta/", "big/", "corp/", "zed/"}, []int{1e6, 5e7, 9e8, 9.9e8, billion}
	for name, key := range map[string]func(int) string{
		"hashed":  func(i int) string { return fmt.Sprintf("%016x", uint64(i)*18446744073+uint64(i)*2654435761%billion) },
		"dated":   dated,
		"tenants": func(i int) string { return tenants[sort.SearchInts(ends, i+1)] + dated(i) },
	} {
		synctest.Test(t, func(t *testing.T) {
			b := hugeBucket{key: key}
			p, err := (&listing{store: b}).Split(t.Context(), workerCount, getUnitWeight)
			if err != nil {
				t.Fatal(err)
			}
			assertCoversSource(t, p.Ranges)
			next := billion
			for _, v := range slices.Backward(p.Ranges) {
				start := b.countKeysThrough(v.After)
				if next-start > billion/workerCount {
					t.Errorf("%s: %q holds %d keys, more than a worker's share", name, v, next-start)
				}
				next = start
			}
		})
	}
}
