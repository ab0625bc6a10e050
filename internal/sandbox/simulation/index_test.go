package simulation

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	indexPrefix    = "a/index/"
	indexRootKey   = indexPrefix + "root"
	segmentsPrefix = indexPrefix + "segments/"
	journalPrefix  = "a/journal/"
)

// indexBreakpoints reach every request of an index update, and most often its writes.
var indexBreakpoints = []string{
	"", "", "PutObject archive/" + segmentsPrefix, "PutObject archive/" + indexRootKey, "PutObject archive/" + journalPrefix,
	"GetObject archive/" + segmentsPrefix, "DeleteObject archive/" + segmentsPrefix, "DeleteObject archive/" + journalPrefix,
}

// startIndexUpdates starts one update or rebuild of the key index, and often a second one while the first is paused.
func (s *simulation) startIndexUpdates() {
	beforeRoot := []string{"PutObject archive/" + indexRootKey}
	for _, breakpointKinds := range chooseOne(s.random, [][]string{indexBreakpoints}, [][]string{indexBreakpoints, indexBreakpoints}, [][]string{beforeRoot, indexBreakpoints}) {
		isRebuild := s.drawPercent(35)
		s.coverIf(indexUpdatesOverlapped, slices.ContainsFunc(s.suspended, func(p *process) bool { return p.isWritingIndex }))
		s.startProcess(fmt.Sprint("update the key index; rebuild: ", isRebuild), breakpointKinds, func(ctx context.Context, p *process) error {
			c, err := p.openCatalog(ctx)
			if err != nil {
				return err
			}
			if isRebuild {
				return c.RebuildIndex(ctx)
			}
			return c.UpdateIndex(ctx)
		})
	}
}

// damageIndex loses, corrupts or rolls back part of the key index. It is derived data, so nothing puts it back and
// the damage excuses no wrong answer.
func (s *simulation) damageIndex() {
	segmentKeys := s.archiveBucket.Keys(segmentsPrefix)
	switch {
	case len(s.indexRoots) > 1 && s.drawPercent(40):
		s.recordCoverage(indexRootRolledBack)
		s.logf("%s is rolled back", indexRootKey)
		s.archiveBucket.PutBytes(indexRootKey, chooseOne(s.random, s.indexRoots[:len(s.indexRoots)-1]...))
		s.isIndexRolledBack = true
	case len(segmentKeys) > 0 && s.drawPercent(55):
		s.recordCoverage(indexSegmentLost)
		s.hasLostSegment = true
		s.loseOrCorrupt(chooseOne(s.random, segmentKeys...))
	case len(s.indexRoots) > 0:
		s.recordCoverage(indexRootLost)
		s.loseOrCorrupt(indexRootKey)
	}
	s.auditArchive()
}

func (s *simulation) loseOrCorrupt(key string) {
	stored, exists := s.archiveBucket.Get(key)
	s.deleteAllVersions(key)
	if exists && s.drawPercent(40) {
		s.logf("%s is corrupt", key)
		body := slices.Clone(stored.Body)
		body[s.IntN(len(body))] ^= 0x10
		s.archiveBucket.PutBytes(key, body)
	} else {
		s.logf("%s is lost", key)
	}
}

// zstdMagic starts each compressed column of a segment, and the root.
var zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

// expandFrames returns data followed by the content of every zstd frame in it, at any depth. It uses no product code.
func expandFrames(decoder *zstd.Decoder, data []byte) []byte {
	expanded := slices.Clone(data)
	for start := range data {
		if bytes.HasPrefix(data[start:], zstdMagic) {
			// The bytes after a frame cause an error, which comes with the frame's content.
			content, _ := decoder.DecodeAll(data[start:], nil)
			expanded = append(expanded, expandFrames(decoder, content)...)
		}
	}
	return expanded
}

var getZstdDecoder = sync.OnceValue(func() *zstd.Decoder {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(16<<20)) // The options are valid.
	return decoder
})

// assertErasedKeysNotIndexed searches every stored version of the index for the keys whose archived copies are all
// erased: for the key itself where it is long enough to be recognized, and for the SHA-256 of each copy.
func (s *simulation) assertErasedKeysNotIndexed() {
	var content []byte
	for _, o := range slices.Concat(s.archiveBucket.Versions(indexPrefix), s.archiveBucket.Versions(journalPrefix)) {
		content = slices.Concat(content, []byte(o.Key), expandFrames(getZstdDecoder(), o.Body))
	}
	for key, written := range s.written {
		archived := slices.DeleteFunc(slices.Clone(written), func(v *version) bool { return !s.isCommittedBefore(v, s.nextTick()) })
		isIndexed := key == searchableKey && bytes.Contains(content, []byte(key)) ||
			slices.ContainsFunc(archived, func(v *version) bool {
				return bytes.HasPrefix(v.body, []byte("<")) && bytes.Contains(content, v.sum[:])
			})
		isErased := len(archived) > 0 && !slices.ContainsFunc(archived, func(v *version) bool { return !s.isErased(key, v.modified, s.nextTick()) })
		s.coverIf(liveKeyFoundInIndex, isIndexed && !isErased && key == searchableKey)
		// An erasure cannot reach a root or a bundle that is put back afterwards.
		if !isErased || s.isIndexRolledBack || s.damageTick > 0 {
			continue
		}
		s.recordCoverage(indexSearchedForErasedKey)
		if isIndexed {
			s.addViolation(unerased, "the erasure of %q is complete, and the key index still contains it: %q", key, s.archiveBucket.Keys(indexPrefix))
		}
	}
}
