package index

import (
	"context"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// A lookup that needs more than maxSeparateReads blocks of a segment also reads gaps of up to maxGapBytes between them,
// which take about as long to transfer as another request would.
const (
	maxSeparateReads = 4
	maxGapBytes      = 512 << 10
)

// Lookup returns, for each of prefixes, the entries whose keys start with it, in key order. It takes two round
// trips, or one if the block indexes are cached, until the blocks need more than maxConcurrentRequests requests.
func (s *Snapshot) Lookup(ctx context.Context, table Table, prefixes []string) ([][]Entry, error) {
	l, err := s.planLookup(ctx, table, prefixes)
	if err != nil {
		return nil, err
	}
	if err := task.Each(ctx, maxConcurrentRequests, l.reads, l.readAndSearch); err != nil {
		return nil, err
	}
	results := make([][]Entry, len(prefixes))
	for i, matches := range l.matches {
		slices.SortFunc(matches, func(a, b match) int {
			if order := strings.Compare(a.Key, b.Key); order != 0 {
				return order
			}
			return b.runNumber - a.runNumber
		})
		for _, newest := range slices.CompactFunc(matches, func(a, b match) bool { return a.Key == b.Key }) {
			if !newest.IsDeletion {
				results[i] = append(results[i], newest.Entry)
			}
		}
	}
	return results, nil
}

// LoadBlockIndexes makes the first round trip of Lookup, whose results the index caches.
func (s *Snapshot) LoadBlockIndexes(ctx context.Context, table Table, prefixes []string) error {
	_, err := s.planLookup(ctx, table, prefixes)
	return err
}

// planLookup reads the block indexes of the segments that may contain prefixes, and returns a lookup with its block reads.
func (s *Snapshot) planLookup(ctx context.Context, table Table, prefixes []string) (*lookup, error) {
	l := &lookup{index: s.index, prefixes: prefixes, matches: make([][]match, len(prefixes))}
	var searches []*segmentSearch
	for runNumber, segments := range flattenRuns(s.tables[table.Name]) {
		searches = append(searches, l.assignPrefixes(runNumber, segments)...)
	}
	return l, task.Each(ctx, maxConcurrentRequests, searches, l.planReads)
}

// PrefixEnd returns the least key that sorts after all keys with the prefix, or "" if there is none.
func PrefixEnd(prefix string) string {
	end := []byte(prefix)
	for i := len(end) - 1; i >= 0; i-- {
		if end[i] < 0xff {
			end[i]++
			return string(end[:i+1])
		}
	}
	return ""
}

type lookup struct {
	index    *Index
	prefixes []string

	mu      sync.Mutex
	reads   []*blockRead
	matches [][]match
}

type match struct {
	Entry
	runNumber int
}

// segmentSearch is a segment and the indexes of the prefixes that overlap its key range.
type segmentSearch struct {
	segment       *segment
	runNumber     int
	prefixIndexes []int
}

// blockSearch is a block and the indexes of the prefixes that overlap its key range.
type blockSearch struct {
	number        int
	prefixIndexes []int
}

// blockRead is one request, for nearby blocks in ascending order.
type blockRead struct {
	index     *blockIndex
	runNumber int
	blocks    []blockSearch
}

// assignPrefixes returns a search for each of segments that may contain one of the lookup's prefixes.
func (l *lookup) assignPrefixes(runNumber int, segments []segment) []*segmentSearch {
	var searches []*segmentSearch
	bySegment := map[int]*segmentSearch{}
	for prefixIndex, prefix := range l.prefixes {
		end := PrefixEnd(prefix)
		first := sort.Search(len(segments), func(i int) bool { return segments[i].LastKey >= prefix })
		for i := first; i < len(segments) && isBefore(segments[i].FirstKey, end); i++ {
			if bySegment[i] == nil {
				bySegment[i] = &segmentSearch{segment: &segments[i], runNumber: runNumber}
				searches = append(searches, bySegment[i])
			}
			bySegment[i].prefixIndexes = append(bySegment[i].prefixIndexes, prefixIndex)
		}
	}
	return searches
}

// planReads searches the segment's cached blocks, and appends reads for the others to l.reads.
func (l *lookup) planReads(ctx context.Context, search *segmentSearch) error {
	index, err := l.index.getBlockIndex(ctx, search.segment)
	if err != nil {
		return err
	}
	byBlock := map[int][]int{}
	var numbers []int
	for _, i := range search.prefixIndexes {
		for number, end := index.findBlock(l.prefixes[i]), index.countBlocksBefore(PrefixEnd(l.prefixes[i])); number < end; number++ {
			if byBlock[number] == nil {
				numbers = append(numbers, number)
			}
			byBlock[number] = append(byBlock[number], i)
		}
	}
	slices.Sort(numbers)
	var gapBytes int64
	if len(numbers) > maxSeparateReads {
		gapBytes = maxGapBytes
	}
	var read *blockRead
	for _, number := range numbers {
		if cached, found := l.index.blocks.get(blockID{index.segmentName, number}); found {
			l.searchBlock(cached, search.runNumber, byBlock[number])
			continue
		}
		if read == nil || !read.canInclude(number, gapBytes, l.index.limits.maxRead) {
			read = &blockRead{index: index, runNumber: search.runNumber}
			l.mu.Lock()
			l.reads = append(l.reads, read)
			l.mu.Unlock()
		}
		read.blocks = append(read.blocks, blockSearch{number, byBlock[number]})
	}
	return nil
}

// canInclude reports whether the read can extend to the block number, with a gap of at most gapBytes and a length of at most
// maxReadBytes.
func (r *blockRead) canInclude(number int, gapBytes, maxReadBytes int64) bool {
	offsets, first, last := r.index.offsets, r.blocks[0].number, r.blocks[len(r.blocks)-1].number
	return offsets[number]-offsets[last+1] <= gapBytes && offsets[number+1]-offsets[first] <= maxReadBytes
}

// readAndSearch fetches the blocks of read, caches them, and adds their matching entries to l.matches.
func (l *lookup) readAndSearch(ctx context.Context, read *blockRead) error {
	blocks, err := l.index.readBlocks(ctx, read.index, read.blocks[0].number, read.blocks[len(read.blocks)-1].number+1)
	if err != nil {
		return err
	}
	for _, search := range read.blocks {
		decoded, err := blocks.decodeBlock(search.number)
		if err != nil {
			return err
		}
		l.index.blocks.add(blockID{read.index.segmentName, search.number}, decoded)
		l.searchBlock(decoded, read.runNumber, search.prefixIndexes)
	}
	return nil
}

// searchBlock adds to l.matches the entries of b that start with one of the prefixes at prefixIndexes.
func (l *lookup) searchBlock(b *block, runNumber int, prefixIndexes []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, prefixIndex := range prefixIndexes {
		prefix := l.prefixes[prefixIndex]
		for i := b.findKey(prefix); i < b.getEntryCount() && strings.HasPrefix(b.keys.getValue(i), prefix); i++ {
			l.matches[prefixIndex] = append(l.matches[prefixIndex], match{cloneEntry(b.getEntry(i)), runNumber})
		}
	}
}

// cloneEntry copies the strings of an entry, which would otherwise keep their whole block in memory.
func cloneEntry(entry Entry) Entry {
	entry.Key = strings.Clone(entry.Key)
	for i, field := range entry.Fields {
		entry.Fields[i] = strings.Clone(field)
	}
	return entry
}
