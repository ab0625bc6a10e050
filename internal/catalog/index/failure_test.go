package index

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

func TestCrashAtEachRequestLeavesChangeInTableOrJournal(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 0))
	storage, x, before := newPopulatedIndex(t, random)
	_, err := x.AppendJournal(t.Context(), "change")
	requireNoError(t, err)
	entries, after, initial := generateEntries(random, "", 60), maps.Clone(before), maps.Clone(storage.objects)
	after.applyEntries(entries)

	for limit, hasCrashed := int64(0), true; hasCrashed; limit++ {
		storage.objects = maps.Clone(initial)
		var requestCount atomic.Int64
		storage.onRequest = func(string, string) error {
			if requestCount.Add(1) > limit {
				return errInjected
			}
			return nil
		}
		err := commitInsert(t.Context(), newTestIndex(storage, smallLimits), entries, 1<<20)
		if hasCrashed = err != nil; hasCrashed && !errors.Is(err, errInjected) || !hasCrashed && limit < 20 {
			t.Fatalf("with a crash after %d requests: error = %v", limit, err)
		}
		storage.onRequest = nil

		recovered := newTestIndex(storage, smallLimits)
		if snapshot := loadSnapshot(t, recovered); len(snapshot.Journal) == 0 {
			assertTable(t, snapshot, after)
		} else {
			assertTable(t, snapshot, before)
		}
		requireNoError(t, commitInsert(t.Context(), recovered, entries, 1<<20))
		requireNoError(t, recovered.RemoveOrphans(t.Context()))
		snapshot := loadSnapshot(t, newTestIndex(storage, smallLimits))
		assertTable(t, snapshot, after)
		assertNoOrphans(t, storage, snapshot)
		if keys := storage.listKeys(journalPrefix); len(keys) != 1 {
			t.Fatalf("journal after recovery = %q, expected one watermark", keys)
		}
	}
}

func TestConcurrentMergesCommitOnlyOne(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 0))
	storage, x, model := newPopulatedIndex(t, random)
	entries, base := generateEntries(random, "", 60), loadSnapshot(t, x)
	first, err := prepareInsert(t.Context(), base, entries, 1<<20)
	requireNoError(t, err)
	second, err := prepareInsert(t.Context(), base, generateEntries(random, "", 60), 1<<20)
	requireNoError(t, err)
	// The uploads of open transactions are unreferenced, but must stay.
	requireNoError(t, x.RemoveOrphans(t.Context()))
	requireNoError(t, first.Commit(t.Context(), nil))
	if err := second.Commit(t.Context(), nil); !errors.Is(err, ErrConflict) {
		t.Fatalf("second Commit() = %v, expected ErrConflict", err)
	}
	model.applyEntries(entries)
	snapshot := loadSnapshot(t, newTestIndex(storage, smallLimits))
	assertTable(t, snapshot, model)
	assertNoOrphans(t, storage, snapshot)
}

func TestCommitWithLostReplyKeepsReferencedSegments(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 0))
	storage, x, model := newPopulatedIndex(t, random)
	storage.onStored = func(key string) error {
		if key == testPrefix+rootKey {
			return store.ErrPreconditionFailed
		}
		return nil
	}
	entries := generateEntries(random, "", 60)
	if err := commitInsert(t.Context(), x, entries, 1<<20); !errors.Is(err, ErrConflict) {
		t.Fatalf("Commit() = %v, expected ErrConflict", err)
	}
	model.applyEntries(entries)
	assertTable(t, loadSnapshot(t, newTestIndex(storage, smallLimits)), model)
}

// observedStorage calls afterGet when a Get has returned.
type observedStorage struct {
	*memoryStorage
	afterGet func()
}

func (o *observedStorage) Get(ctx context.Context, ref store.Ref) (store.Info, io.ReadCloser, error) {
	defer o.afterGet()
	return o.memoryStorage.Get(ctx, ref)
}

func TestLoadRereadsRootIfCommitPrecedesListing(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 0))
	storage, x, model := newPopulatedIndex(t, random)
	_, err := x.AppendJournal(t.Context(), "change")
	requireNoError(t, err)
	entries, previous := generateEntries(random, "", 60), loadSnapshot(t, x)
	model.applyEntries(entries)

	// The reader has its own Storage over the same objects, so that only its listing triggers the commit.
	readerStorage := &memoryStorage{objects: maps.Clone(storage.objects)}
	rootWasRead := make(chan struct{})
	signalRootRead := sync.OnceFunc(func() { close(rootWasRead) })
	reader := newTestIndex(&observedStorage{readerStorage, signalRootRead}, smallLimits)
	readerStorage.onRequest = func(operation, _ string) error {
		if operation != "list" {
			return nil
		}
		<-rootWasRead
		err := commitInsert(t.Context(), x, entries, 1<<20)
		readerStorage.objects = storage.objects
		return err
	}
	assertTable(t, loadSnapshot(t, reader), model)

	refreshed, err := x.Load(t.Context(), previous)
	requireNoError(t, err)
	assertTable(t, refreshed, model)
}

func TestLostOrStaleRootInvalidatesSnapshot(t *testing.T) {
	for name, corrupt := range map[string]func(storage *memoryStorage, staleRoot storedObject){
		"missing root": func(storage *memoryStorage, _ storedObject) { delete(storage.objects, testPrefix+rootKey) },
		"empty root": func(storage *memoryStorage, _ storedObject) {
			storage.objects[testPrefix+rootKey] = storedObject{etag: "empty"}
		},
		"stale root": func(storage *memoryStorage, stale storedObject) { storage.objects[testPrefix+rootKey] = stale },
		"missing journal and root": func(storage *memoryStorage, _ storedObject) {
			maps.DeleteFunc(storage.objects, func(key string, _ storedObject) bool { return !strings.Contains(key, segmentPrefix) })
		},
		"missing journal": func(storage *memoryStorage, _ storedObject) {
			maps.DeleteFunc(storage.objects, func(key string, _ storedObject) bool { return strings.Contains(key, journalPrefix) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(7, 0))
			storage, x, _ := newPopulatedIndex(t, random)
			staleRoot := storage.objects[testPrefix+rootKey]
			requireNoError(t, commitInsert(t.Context(), x, generateEntries(random, "", 60), 1<<20))
			corrupt(storage, staleRoot)
			snapshot := loadSnapshot(t, x)
			if _, err := snapshot.Begin(); snapshot.IsValid || !errors.Is(err, ErrUnreadable) {
				t.Fatalf("IsValid = %t and Begin() = %v, expected false and ErrUnreadable", snapshot.IsValid, err)
			}

			entries, model := generateEntries(random, "", 60), tableModel{}
			requireNoError(t, commitInsert(t.Context(), x, entries, 1<<20))
			model.applyEntries(entries)
			snapshot = loadSnapshot(t, x)
			assertTable(t, snapshot, model)
			assertNoOrphans(t, storage, snapshot)
		})
	}
}

func TestCorruptObjectIsDetected(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 0))
	storage, _, _ := newPopulatedIndex(t, random)
	keys := storage.listKeys("index/")
	for i, key := range keys {
		original := storage.objects[key]
		variants := [][]byte{nil, original.data[:len(original.data)-1], storage.objects[keys[(i+1)%len(keys)]].data}
		for offset := random.IntN(29); offset < len(original.data); offset += 29 {
			flipped := bytes.Clone(original.data)
			flipped[offset] ^= 1 << random.IntN(8)
			variants = append(variants, flipped)
		}
		for variant, data := range variants {
			storage.objects[key] = storedObject{data, "corrupt"}
			if data == nil {
				delete(storage.objects, key)
			}
			snapshot := loadSnapshot(t, newTestIndex(storage, smallLimits))
			_, scanErr := scanEntries(t.Context(), snapshot, "", "")
			_, lookupErr := snapshot.Lookup(t.Context(), testTable, []string{""})
			if snapshot.IsValid && (!errors.Is(scanErr, ErrUnreadable) || !errors.Is(lookupErr, ErrUnreadable)) {
				t.Fatalf("variant %d of %s: scan error %v, lookup error %v, expected ErrUnreadable", variant, key, scanErr, lookupErr)
			}
		}
		storage.objects[key] = original
	}
}

func TestLoadRereadsRootAfterConflictWithCommitThatLacksWatermark(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 0))
	storage, x, model := newPopulatedIndex(t, random)
	snapshot := loadSnapshot(t, x)
	storage.onRequest = func(_, key string) error {
		if strings.Contains(key, watermarkPrefix) {
			return errInjected
		}
		return nil
	}
	entries := generateEntries(random, "", 60)
	if err := commitInsert(t.Context(), newTestIndex(storage, smallLimits), entries, 1<<20); !errors.Is(err, errInjected) {
		t.Fatalf("commitInsert() = %v, expected errInjected", err)
	}
	storage.onRequest = nil
	model.applyEntries(entries)

	entries = generateEntries(random, "", 60)
	for attempt, expectedErr := range []error{ErrConflict, nil} {
		var err error
		snapshot, err = x.Load(t.Context(), snapshot)
		requireNoError(t, err)
		transaction, err := prepareInsert(t.Context(), snapshot, entries, 1<<20)
		requireNoError(t, err)
		if err := transaction.Commit(t.Context(), nil); !errors.Is(err, expectedErr) {
			t.Fatalf("attempt %d: Commit() = %v, expected %v", attempt, err, expectedErr)
		}
	}
	model.applyEntries(entries)
	assertTable(t, loadSnapshot(t, x), model)
}
