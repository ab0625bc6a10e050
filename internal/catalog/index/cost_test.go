package index

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

// generateRows returns entries with random keys and 48 incompressible bytes, like a row's SHA-256 and ETag.
func generateRows(source *rand.ChaCha8, keyPrefix string, count int) []Entry {
	entries := make([]Entry, count)
	for i := range entries {
		hashes := make([]byte, 48)
		_, _ = source.Read(hashes) // It never fails.
		entries[i] = Entry{Key: fmt.Sprintf("%s%016x%016x.json", keyPrefix, source.Uint64(), source.Uint64()), Fields: []string{string(hashes), "STANDARD"}}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	return entries
}

func assertAtMost(t *testing.T, name string, actual, limit int) {
	t.Helper()
	t.Logf("%s = %d", name, actual)
	if actual > limit {
		t.Errorf("%s = %d, expected at most %d", name, actual, limit)
	}
}

func TestReadCostAfterManyInserts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, storage := rand.NewChaCha8([32]byte{}), newMemoryStorage()
		x := newTestIndex(storage, defaultLimits)
		var keys []string
		for range 200 {
			entries := generateRows(source, "s3://bucket/logs/", 600)
			keys = append(keys, entries[len(keys)].Key)
			requireNoError(t, commitInsert(t.Context(), x, entries, 1<<30))
		}
		snapshot := loadSnapshot(t, x)
		tableBytes := int(snapshot.GetStats(testTable).ByteCount)
		assertAtMost(t, "write amplification", storage.counts.writtenBytes/tableBytes, 7)
		assertAtMost(t, "stored bytes per entry", tableBytes/(200*600), 48+17)
		lookUp := func(key string) {
			results, err := snapshot.Lookup(t.Context(), testTable, []string{key})
			if err != nil || len(results[0]) != 1 {
				t.Fatalf("Lookup(%q) = %v, %v, expected one entry", key, results, err)
			}
		}

		const cacheBytes = 512 << 10
		reader := New(Config{Storage: storage, Prefix: testPrefix, CacheBytes: 4 * cacheBytes})
		reader.blocks.maxBytes = cacheBytes
		counts, roundTrips := storage.countRequests(func() {
			snapshot = loadSnapshot(t, reader)
			lookUp(keys[0])
		})
		assertAtMost(t, "requests of a cold lookup", counts.requestCount, 2+2*testTable.MaxRuns)
		assertAtMost(t, "round trips of a cold lookup", roundTrips, 3)
		assertAtMost(t, "bytes of a cold lookup", counts.readBytes, 512<<10)

		var maxBytes, maxRoundTrips int
		for _, key := range keys {
			counts, roundTrips = storage.countRequests(func() { lookUp(key) })
			maxBytes, maxRoundTrips = max(maxBytes, counts.readBytes), max(maxRoundTrips, roundTrips)
		}
		assertAtMost(t, "round trips of a warm lookup", maxRoundTrips, 1)
		assertAtMost(t, "bytes of a warm lookup", maxBytes, 120<<10)
		assertAtMost(t, "bytes in the block cache", reader.blocks.usedBytes, cacheBytes)

		counts, _ = storage.countRequests(func() {
			_, err := reader.Load(t.Context(), snapshot)
			requireNoError(t, err)
		})
		assertAtMost(t, "requests of a refresh", counts.requestCount, 1)

		counts, _ = storage.countRequests(func() {
			_, err := scanEntries(t.Context(), snapshot, "", "")
			requireNoError(t, err)
		})
		assertAtMost(t, "bytes of a full scan", counts.readBytes, tableBytes)
		assertAtMost(t, "requests of a full scan", counts.requestCount, 5*testTable.MaxRuns)
	})
}

func TestMergeWorkIsBounded(t *testing.T) {
	source, storage := rand.NewChaCha8([32]byte{}), newMemoryStorage()
	sizeLimits := limits{block: 1 << 10, segment: 4 << 10, inline: 200, wholeRead: 1 << 10, maxRead: 8 << 10}
	x := newTestIndex(storage, sizeLimits)
	for range testTable.MaxRuns + 1 {
		requireNoError(t, commitInsert(t.Context(), x, generateRows(source, "", 3000), 0))
	}
	const budgetBytes = 64 << 10
	maxReadBytes, transactionCount := 0, 0
	for ; len(flattenRuns(loadSnapshot(t, x).tables[testTable.Name])) > 1 && transactionCount < 100; transactionCount++ {
		storage.counts = requestCounts{}
		requireNoError(t, commitInsert(t.Context(), x, nil, budgetBytes))
		maxReadBytes = max(maxReadBytes, storage.counts.readBytes)
	}
	assertAtMost(t, "bytes that one transaction read", maxReadBytes, 2*budgetBytes)
	assertAtMost(t, "transactions", transactionCount, 2*int(loadSnapshot(t, x).GetStats(testTable).ByteCount)/budgetBytes)
}

func TestAscendingKeysAreRarelyRewritten(t *testing.T) {
	source, storage := rand.NewChaCha8([32]byte{}), newMemoryStorage()
	x := newTestIndex(storage, limits{block: 4 << 10, segment: 32 << 10, inline: 200, wholeRead: 1 << 10, maxRead: 8 << 10})
	for day := range 40 {
		requireNoError(t, commitInsert(t.Context(), x, generateRows(source, fmt.Sprintf("%03d/", day), 1200), 1<<30))
	}
	tableBytes := int(loadSnapshot(t, x).GetStats(testTable).ByteCount)
	assertAtMost(t, "bytes written, in percent of the table", 100*storage.counts.writtenBytes/tableBytes, 150)
}
