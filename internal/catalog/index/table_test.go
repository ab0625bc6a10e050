package index

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

func TestReadsMatchModelAfterRandomTransactions(t *testing.T) {
	unfinishedMergeCount := 0
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		storage, model := newMemoryStorage(), tableModel{}
		x := newTestIndex(storage, smallLimits)
		for step := range 40 {
			keyPrefix := ""
			if seed%3 == 0 {
				keyPrefix = fmt.Sprintf("a%02d", step) // Ascending keys.
			}
			entries := generateEntries(random, keyPrefix, []int{0, 2, 20, 120}[random.IntN(4)])
			budgetBytes := []int64{0, 1, 2000, 1 << 30}[random.IntN(4)]
			requireNoError(t, commitInsert(t.Context(), x, entries, budgetBytes))
			model.applyEntries(entries)

			snapshot := loadSnapshot(t, x)
			assertTable(t, snapshot, model)
			assertRandomReads(t, random, snapshot, model)
			assertNoOrphans(t, storage, snapshot)
			runs := snapshot.tables[testTable.Name]
			if slices.ContainsFunc(runs, func(r run) bool { return len(r.MergeInputs) > 0 }) {
				unfinishedMergeCount++
			}
			if runCount := len(flattenRuns(runs)); budgetBytes == 1<<30 && runCount > testTable.MaxRuns+1 {
				t.Fatalf("seed %d: %d runs after a complete merge, expected at most %d and one inline", seed, runCount, testTable.MaxRuns)
			}
		}
	}
	if unfinishedMergeCount == 0 {
		t.Fatal("no snapshot had an unfinished merge")
	}
}

func assertRandomReads(t *testing.T, random *rand.Rand, snapshot *Snapshot, model tableModel) {
	t.Helper()
	all := model.selectRange("", "")
	prefixes := []string{generateKey(random), generateKey(random), generateKey(random), "a1"}
	results, err := snapshot.Lookup(t.Context(), testTable, prefixes)
	requireNoError(t, err)
	for i, prefix := range prefixes {
		expected := slices.DeleteFunc(slices.Clone(all), func(entry Entry) bool { return !strings.HasPrefix(entry.Key, prefix) })
		assertEntries(t, fmt.Sprintf("lookup of %q", prefix), expected, results[i])
	}

	start, end := generateKey(random), generateKey(random)
	actual, err := scanEntries(t.Context(), snapshot, start, end)
	requireNoError(t, err)
	assertEntries(t, fmt.Sprintf("scan from %q to %q", start, end), model.selectRange(start, end), actual)

	// A listing with a delimiter returns the first key of each common prefix, and seeks past the others.
	getCommonPrefix := func(key string) string { return key[:strings.Index(key, "/")+1] }
	expected := slices.CompactFunc(all, func(a, b Entry) bool {
		return getCommonPrefix(a.Key) != "" && getCommonPrefix(a.Key) == getCommonPrefix(b.Key)
	})
	actual = nil
	iterator := snapshot.Scan(testTable, "", "")
	for entry, err := range iterator.All(t.Context()) {
		requireNoError(t, err)
		actual = append(actual, entry)
		iterator.Seek(PrefixEnd(getCommonPrefix(entry.Key)))
	}
	assertEntries(t, "scan with seeks", expected, actual)
}

func TestPurgeRemovesObsoleteKeysFromStoredData(t *testing.T) {
	const obsoletePrefix = "a/erased"
	random := rand.New(rand.NewPCG(1, 0))
	storage, x, model := newPopulatedIndex(t, random)
	// A small budget leaves the keys in an unfinished merge, and a small insert leaves them in the root.
	for _, count := range []int{150, 100, 2} {
		entries := generateEntries(random, obsoletePrefix, count)
		requireNoError(t, commitInsert(t.Context(), x, entries, 1))
		model.applyEntries(entries)
	}
	table := testTable
	table.IsObsolete = func(key string) bool { return strings.HasPrefix(key, obsoletePrefix) }
	overlaps := func(firstKey, lastKey string) bool {
		return lastKey >= obsoletePrefix && firstKey < PrefixEnd(obsoletePrefix)
	}
	generation := loadSnapshot(t, x).Generation() + 1
	transactionCount := 0
	for isComplete := false; !isComplete; transactionCount++ {
		transaction, err := loadSnapshot(t, x).Begin()
		requireNoError(t, err)
		isComplete, err = transaction.Purge(t.Context(), table, generation, overlaps, 1000)
		requireNoError(t, err)
		requireNoError(t, transaction.Commit(t.Context(), nil))
	}
	if transactionCount < 2 {
		t.Fatalf("the purge took %d transaction, expected the budget to split it", transactionCount)
	}

	maps.DeleteFunc(model, func(key string, _ Entry) bool { return table.IsObsolete(key) })
	snapshot := loadSnapshot(t, x)
	assertTable(t, snapshot, model)
	assertNoOrphans(t, storage, snapshot)
	for s := range iterateSegments(snapshot.tables[table.Name]) {
		keys := []string{s.FirstKey, s.LastKey}
		for entry, err := range x.newMergeIterator([][]segment{{*s}}, "", "").All(t.Context()) {
			requireNoError(t, err)
			keys = append(keys, entry.Key)
		}
		if slices.ContainsFunc(keys, table.IsObsolete) {
			t.Fatalf("segment %s still has an obsolete key: %q", s.Name, keys)
		}
	}
}

func TestInsertRejectsInvalidEntries(t *testing.T) {
	for name, entries := range map[string][]Entry{
		"empty key":       {{Key: ""}},
		"duplicate key":   {{Key: "a"}, {Key: "a"}},
		"descending keys": {{Key: "b"}, {Key: "a"}},
		"long key":        {{Key: strings.Repeat("k", maxKeyBytes+1)}},
		"too many fields": {{Key: "a", Fields: make([]string, maxFieldCount+1)}},
	} {
		if err := commitInsert(t.Context(), newTestIndex(newMemoryStorage(), smallLimits), entries, 0); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestIndexWorksInDirectory(t *testing.T) {
	directory, err := address.Parse(t.TempDir())
	requireNoError(t, err)
	storage, _, err := opener.New(aws.Config{}, opener.Options{}).Open(t.Context(), directory.Dir(), store.Access{})
	requireNoError(t, err)
	random, model := rand.New(rand.NewPCG(2, 0)), tableModel{}
	x := newTestIndex(storage, smallLimits)
	for range 6 {
		_, err := x.AppendJournal(t.Context(), "manifests/a.parquet")
		requireNoError(t, err)
		entries := generateEntries(random, "", 30)
		requireNoError(t, commitInsert(t.Context(), x, entries, 1<<20))
		model.applyEntries(entries)
	}
	requireNoError(t, x.RemoveOrphans(t.Context()))
	snapshot := loadSnapshot(t, newTestIndex(storage, smallLimits))
	assertTable(t, snapshot, model)
	if len(snapshot.Journal) != 0 {
		t.Fatalf("journal = %v, expected no uncovered entry", snapshot.Journal)
	}
}
