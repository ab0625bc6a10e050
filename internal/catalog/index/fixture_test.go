package index

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const testPrefix = "archive/"

var (
	errInjected = errors.New("injected failure")
	testTable   = Table{Name: "rows", MaxRuns: 4}
	// smallLimits give a table of a few hundred entries many blocks and segments.
	smallLimits = limits{block: 64, segment: 600, inline: 200, wholeRead: 250, maxRead: 400}
)

type storedObject struct {
	data []byte
	etag string
}

type requestCounts struct{ requestCount, putCount, readBytes, writtenBytes int }

// memoryStorage is a Storage that counts requests.
type memoryStorage struct {
	// onRequest, if set, runs before each request and can fail it.
	onRequest func(operation, key string) error
	// onStored, if set, runs after each successful Put and can replace its result.
	onStored func(key string) error

	mu      sync.Mutex
	objects map[string]storedObject
	counts  requestCounts
}

func newMemoryStorage() *memoryStorage { return &memoryStorage{objects: map[string]storedObject{}} }

func (m *memoryStorage) handleRequest(operation, key string, handle func() error) error {
	if m.onRequest != nil {
		if err := m.onRequest(operation, key); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.requestCount++
	return handle()
}

func (m *memoryStorage) readObject(key string, offset, length int64) (info store.Info, body io.ReadCloser, err error) {
	err = m.handleRequest("get", key, func() error {
		object, found := m.objects[key]
		if !found {
			return store.ErrNotFound
		}
		data := object.data[min(offset, int64(len(object.data))):min(offset+length, int64(len(object.data)))]
		m.counts.readBytes += len(data)
		info.ETag, body = object.etag, io.NopCloser(bytes.NewReader(data))
		return nil
	})
	return info, body, err
}

func (m *memoryStorage) Get(_ context.Context, ref store.Ref) (store.Info, io.ReadCloser, error) {
	return m.readObject(ref.Key, 0, 1<<40)
}

func (m *memoryStorage) GetRange(_ context.Context, ref store.Ref, offset, length int64) (io.ReadCloser, error) {
	_, body, err := m.readObject(ref.Key, offset, length)
	return body, err
}

func (m *memoryStorage) List(_ context.Context, query store.ListQuery) (page store.Page, err error) {
	err = m.handleRequest("list", query.Prefix, func() error {
		for _, key := range slices.Sorted(maps.Keys(m.objects)) {
			if strings.HasPrefix(key, query.Prefix) {
				page.Objects = append(page.Objects, store.Object{Key: key})
			}
		}
		return nil
	})
	return page, err
}

func (m *memoryStorage) Put(_ context.Context, key string, body []byte, options store.PutOptions) (store.PutResult, error) {
	err := m.handleRequest("put", key, func() error {
		existing, found := m.objects[key]
		if options.IfAbsent && found || options.IfMatch != "" && options.IfMatch != existing.etag {
			return store.ErrPreconditionFailed
		}
		m.counts.putCount++
		m.counts.writtenBytes += len(body)
		m.objects[key] = storedObject{bytes.Clone(body), strconv.FormatUint(rand.Uint64(), 16)}
		return nil
	})
	if err == nil && m.onStored != nil {
		err = m.onStored(key)
	}
	return store.PutResult{}, err
}

func (m *memoryStorage) Remove(_ context.Context, key string) error {
	return m.handleRequest("delete", key, func() error {
		delete(m.objects, key)
		return nil
	})
}

func (m *memoryStorage) Discard(ctx context.Context, key string) error { return m.Remove(ctx, key) }

func (m *memoryStorage) listKeys(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.objects)), func(key string) bool { return !strings.HasPrefix(key, testPrefix+prefix) })
}

// countRequests returns the requests that action makes and their longest serial chain. It must run in a synctest bubble.
func (m *memoryStorage) countRequests(action func()) (counts requestCounts, roundTrips int) {
	m.counts = requestCounts{}
	m.onRequest = func(string, string) error {
		time.Sleep(time.Second)
		return nil
	}
	start := time.Now()
	action()
	m.onRequest = nil
	return m.counts, int(time.Since(start) / time.Second)
}

func newTestIndex(storage Storage, sizeLimits limits) *Index {
	x := New(Config{Storage: storage, Prefix: testPrefix, PutOptions: func() store.PutOptions { return store.PutOptions{} }})
	x.limits = sizeLimits
	return x
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func loadSnapshot(t *testing.T, x *Index) *Snapshot {
	t.Helper()
	snapshot, err := x.Load(t.Context(), nil)
	requireNoError(t, err)
	return snapshot
}

func beginTransaction(ctx context.Context, snapshot *Snapshot) (*Transaction, error) {
	if snapshot.IsValid {
		return snapshot.Begin()
	}
	return snapshot.BeginRebuild(ctx)
}

// prepareInsert inserts and merges, and leaves the commit to the caller.
func prepareInsert(ctx context.Context, snapshot *Snapshot, entries []Entry, budgetBytes int64) (*Transaction, error) {
	transaction, err := beginTransaction(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	if err := transaction.Insert(ctx, testTable, iterateEntries(entries)); err != nil {
		return nil, err
	}
	return transaction, transaction.Merge(ctx, testTable, budgetBytes)
}

// commitInsert also covers the whole journal.
func commitInsert(ctx context.Context, x *Index, entries []Entry, budgetBytes int64) error {
	snapshot, err := x.Load(ctx, nil)
	if err != nil {
		return err
	}
	transaction, err := prepareInsert(ctx, snapshot, entries, budgetBytes)
	if err != nil {
		return err
	}
	return transaction.Commit(ctx, snapshot.Journal)
}

func iterateEntries(entries []Entry) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for _, entry := range entries {
			if !yield(entry, nil) {
				return
			}
		}
	}
}

func scanEntries(ctx context.Context, snapshot *Snapshot, start, end string) ([]Entry, error) {
	var entries []Entry
	for entry, err := range snapshot.Scan(testTable, start, end).All(ctx) {
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// tableModel is the expected content of a table.
type tableModel map[string]Entry

func (m tableModel) applyEntries(entries []Entry) {
	for _, entry := range entries {
		if entry.IsDeletion {
			delete(m, entry.Key)
		} else {
			m[entry.Key] = entry
		}
	}
}

func (m tableModel) selectRange(start, end string) []Entry {
	var entries []Entry
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if key >= start && (end == "" || key < end) {
			entries = append(entries, m[key])
		}
	}
	return entries
}

func assertEntries(t *testing.T, operation string, expected, actual []Entry) {
	t.Helper()
	isEqual := func(a, b Entry) bool {
		return a.Key == b.Key && slices.Equal(a.Fields, b.Fields) && a.IsDeletion == b.IsDeletion
	}
	if !slices.EqualFunc(expected, actual, isEqual) {
		t.Fatalf("%s (-expected +actual):\n%s", operation, cmp.Diff(expected, actual, cmpopts.EquateEmpty()))
	}
}

func assertTable(t *testing.T, snapshot *Snapshot, model tableModel) {
	t.Helper()
	actual, err := scanEntries(t.Context(), snapshot, "", "")
	requireNoError(t, err)
	assertEntries(t, "scan", model.selectRange("", ""), actual)
}

// assertNoOrphans compares the segment files with those that the root refers to.
func assertNoOrphans(t *testing.T, storage *memoryStorage, snapshot *Snapshot) {
	t.Helper()
	if files, referenced := storage.listKeys(segmentPrefix), snapshot.stored.collectSegmentFiles(); len(files) != len(referenced) {
		t.Fatalf("%d segment files, expected %d", len(files), len(referenced))
	}
}

// generateKey draws from few bytes, so that keys repeat and are prefixes of each other.
func generateKey(random *rand.Rand) string {
	const alphabet = "\x00/ab\xff"
	key := make([]byte, 1+random.IntN(5))
	for i := range key {
		key[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(key)
}

func generateEntries(random *rand.Rand, keyPrefix string, count int) []Entry {
	entries := tableModel{}
	for range count {
		entry := Entry{Key: keyPrefix + generateKey(random), IsDeletion: random.IntN(8) == 0}
		if fieldCount := random.IntN(4); fieldCount > 0 && !entry.IsDeletion {
			for range fieldCount - 1 {
				entry.Fields = append(entry.Fields, []string{"", "repeated"}[random.IntN(2)])
			}
			entry.Fields = append(entry.Fields, fmt.Sprintf("%x", random.Uint64()))
		}
		entries[entry.Key] = entry
	}
	return entries.selectRange("", "")
}

// newPopulatedIndex has testTable.MaxRuns runs, so that the next insert starts a merge.
func newPopulatedIndex(t *testing.T, random *rand.Rand) (*memoryStorage, *Index, tableModel) {
	t.Helper()
	storage, model := newMemoryStorage(), tableModel{}
	x := newTestIndex(storage, smallLimits)
	for range testTable.MaxRuns {
		entries := generateEntries(random, "", 60)
		requireNoError(t, commitInsert(t.Context(), x, entries, 1<<20))
		model.applyEntries(entries)
	}
	return storage, x, model
}
