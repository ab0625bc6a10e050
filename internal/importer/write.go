package importer

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/archiver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

const (
	// shutdownTimeout lets a started commit finish after a cancellation.
	shutdownTimeout = 15 * time.Second
	// maxDuplicateSplits bounds the bundles that end early because a name repeats.
	maxDuplicateSplits = 100

	maxSmallDraftObjects   = 4096
	maxSmallDraftBytes     = 16 << 20
	maxSmallDraftHeapBytes = 1 << 20
)

// earliestTime ranks a member whose modified time is unknown. The first date of the zip format stands for none too.
var (
	earliestTime = time.Unix(1, 0).UTC()
	zipEpoch     = time.Date(1980, 1, 2, 0, 0, 0, 0, time.UTC)
)

// inputError is an error of the file that is imported, as opposed to one of the archive.
type inputError struct{ error }

// fileWriter stores the members of one file in bundles that contain no other file's.
type fileWriter struct {
	*Importer
	file *inputFile
	// shutdownCtx is cancelled shutdownTimeout after the import's context.
	shutdownCtx context.Context
	// nextMemberIndex counts the members that were processed, stored or not.
	nextMemberIndex     int64
	duplicateSplitCount int
	isScanned           bool
	// links is nil unless scanFile has found a hard link.
	links *linkResolver
	body  memberReader

	draft     *catalog.Draft
	keys      map[string]bool
	byteCount int64
	heap      archiver.DraftHeap
}

// memberReader computes a member's MD5, and stores the read error, which distinguishes it from an upload's.
type memberReader struct {
	body    io.Reader
	md5     hash.Hash
	readErr error
}

func (r *memberReader) Read(buffer []byte) (int, error) {
	count, err := r.body.Read(buffer)
	r.md5.Write(buffer[:count])
	if err != nil && !errors.Is(err, io.EOF) {
		r.readErr = err
	}
	return count, err
}

// importFile stores the members of file that no earlier import committed, and sets its result.
func (im *Importer) importFile(ctx context.Context, file *inputFile) error {
	shutdownCtx, cancel := task.WithShutdownTimeout(ctx, shutdownTimeout)
	defer cancel()
	w := &fileWriter{Importer: im, file: file, shutdownCtx: shutdownCtx, body: memberReader{md5: md5.New()}}
	if err := im.readSlots.Acquire(ctx, 1); err != nil {
		return err
	}
	err := w.addMembers(ctx)
	if errors.Is(err, errLinksFound) {
		err = w.restartWithLinks(ctx)
	}
	// Only a small draft gives up its slot during the commit, whose latency would otherwise exceed the time of its read.
	if w.draft == nil || len(w.keys) <= maxSmallDraftObjects && w.byteCount <= maxSmallDraftBytes && w.heap.ByteCount <= maxSmallDraftHeapBytes {
		im.readSlots.Release(1)
	} else {
		defer im.readSlots.Release(1)
	}
	if err == nil {
		err = w.commitDraft()
	}
	if w.draft != nil {
		closeErr := w.draft.Close(shutdownCtx)
		err = cmp.Or(closeErr, err)
	}
	if _, isInputError := errors.AsType[inputError](err); isInputError && ctx.Err() == nil {
		file.result.setStatus(Failed, err.Error())
		return nil
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	file.record.IsDone = true
	file.result.Status = Imported
	return im.saveRecord(shutdownCtx, file)
}

// restartWithLinks discards the draft, and reads the file again. The targets of its hard links had been read before
// they were known to be targets.
func (w *fileWriter) restartWithLinks(ctx context.Context) error {
	if draft := w.draft; draft != nil {
		w.draft = nil
		w.readCount.Add(-int64(len(w.keys)))
		w.readBytes.Add(-w.byteCount)
		if err := draft.Close(w.shutdownCtx); err != nil {
			return err
		}
	}
	if err := w.scanFile(ctx); err != nil {
		return err
	}
	if w.links == nil {
		return inputError{errors.New("it changed while it was read")}
	}
	defer func() { w.links.spool.Release() }()
	w.nextMemberIndex = 0
	w.file.result.SkippedMembers = nil
	w.file.result.FailedMembers = nil
	return w.addMembers(ctx)
}

// addMembers reads the file and passes each member to processMember. It returns errLinksFound if it meets a hard
// link before scanFile has run. The last draft stays uncommitted.
func (w *fileWriter) addMembers(ctx context.Context) error {
	firstNewIndex := w.file.record.getNextMemberIndex()
	linkLimit := w.newContentLimit(w.file)
	for m, err := range w.readMembers(ctx, w.file) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return inputError{err}
		}
		isCommitted := w.nextMemberIndex < firstNewIndex
		var linkTarget *member
		switch {
		case m.isHardLink() && w.links == nil:
			return errLinksFound
		case m.isHardLink():
			linkTarget, err = w.links.resolveLink(m, isCommitted)
			err = cmp.Or(err, linkLimit.consumeBytes(m.size))
		case w.links != nil && m.skipReason != reasonSelfLink:
			err = w.links.spoolIfTarget(m, isCommitted)
		}
		if err != nil {
			return inputError{err}
		}
		if linkTarget != nil {
			err = w.processMember(ctx, linkTarget, false)
		}
		if err == nil {
			err = w.processMember(ctx, m, isCommitted)
		}
		if err != nil {
			return err
		}
		w.nextMemberIndex++
	}
	return nil
}

// processMember adds m to the draft, unless it is committed already or cannot be stored.
func (w *fileWriter) processMember(ctx context.Context, m *member, isCommitted bool) error {
	row := w.newRow(m)
	if m.isStorable() && w.tombstones.IsRowErased(w.config.KeyRoot.BucketRoot(), &row) {
		m.skipReason = archiver.ReasonErased
		m.unstoredDetail = "a member that is erased from the archive"
	}
	w.recordUnstored(m)
	if !m.isStorable() || isCommitted {
		return nil
	}
	return w.addMember(ctx, m, row)
}

// recordUnstored counts m if it is not stored, and prevents the file's deletion if that would lose something.
func (w *fileWriter) recordUnstored(m *member) {
	result := &w.file.result
	if m.failReason != "" {
		result.FailedMembers.Add(m.failReason, 1)
		result.Detail = cmp.Or(result.Detail, fmt.Sprintf("%.200q: %s", m.name, m.failReason))
	} else if m.skipReason != "" {
		result.SkippedMembers.Add(m.skipReason, 1)
	}
	if unstored := cmp.Or(m.failReason, m.unstoredDetail); unstored != "" && w.file.record.ReasonToKeep == "" {
		w.file.record.ReasonToKeep = "not everything in it is stored: " + unstored
	}
}

// newRow returns the manifest row of m. It ranks the copy by the member's modified time, not the import's, so that every copy that
// a run read later is newer. A member without a plausible time gets the file's, and ranks below every other copy.
func (w *fileWriter) newRow(m *member) manifest.Row {
	row := manifest.Row{
		Key: w.config.KeyRoot.Key() + m.name, Size: m.size, LastModified: m.modifiedTime, StorageClass: policy.Standard,
		ObservedAt: m.modifiedTime.Add(-m.timeUncertainty), Attributes: &m.attributes,
	}
	if w.config.KeyRoot.AssignsModifiedTime() {
		row.LastModified = row.LastModified.Truncate(time.Second)
	}
	switch {
	case m.modifiedTime.Before(zipEpoch), m.modifiedTime.After(w.file.LastModified.Add(policy.Day.Std())):
		row.LastModified = w.file.LastModified
		row.ObservedAt = earliestTime
	case row.ObservedAt.After(w.file.LastModified):
		row.ObservedAt = w.file.LastModified
	}
	row.ObservedAt = row.ObservedAt.Truncate(time.Microsecond)
	return row
}

// addMember writes m to the draft as row, with its MD5 as the ETag. It first commits a full draft, and begins one if needed.
func (w *fileWriter) addMember(ctx context.Context, m *member, row manifest.Row) error {
	if err := w.endFullDraft(ctx, &row); err != nil {
		return err
	}
	if w.draft == nil {
		if err := w.beginDraft(row.Size); err != nil {
			return err
		}
	}
	w.body.body = m.body
	w.body.md5.Reset()
	err := w.draft.Add(row, &w.body)
	if err == nil {
		// A zip member's checksum is verified by the read that reaches its end.
		var probe [1]byte
		_, _ = w.body.Read(probe[:]) // readErr has the error.
	}
	if readErr := w.body.readErr; readErr != nil {
		return inputError{fmt.Errorf("read the member %.200q: %w", m.name, readErr)}
	}
	if err != nil {
		return err
	}
	rows := w.draft.Rows()
	added := &rows[len(rows)-1]
	// S3 gives the same ETag to an object that was uploaded in one part.
	added.ETag = hex.EncodeToString(w.body.md5.Sum(nil))
	w.heap.AddRow(added)
	w.keys[row.Key] = true
	w.byteCount += row.Size
	w.readCount.Add(1)
	w.readBytes.Add(row.Size)
	return nil
}

// endFullDraft commits the draft if next does not fit it. A bundle has each key once, and of two members with one name
// and time, the later bundle's is the newer.
func (w *fileWriter) endFullDraft(ctx context.Context, next *manifest.Row) error {
	limits := w.config.Policy.Bundle
	switch {
	case w.draft == nil:
		return nil
	case w.keys[next.Key]:
		w.duplicateSplitCount++
		if w.duplicateSplitCount > maxDuplicateSplits {
			return inputError{fmt.Errorf("names such as %.200q repeat more than %d times: extract it, and archive the directory", next.Key, maxDuplicateSplits)}
		}
	case len(w.keys) < limits.Objects && w.byteCount+next.Size <= int64(limits.Size) && w.heap.ByteCount < archiver.GetBundleHeapLimit(limits.Objects):
		return nil
	}
	// Only the checksum at the end of a compressed tar shows that the members so far are intact, and that the file is no
	// decompression bomb.
	if w.file.hasTrailingChecksum && !w.isScanned {
		if err := w.scanFile(ctx); err != nil {
			return err
		}
		if w.links != nil {
			return errLinksFound
		}
	}
	return w.commitDraft()
}

// scanFile reads the file to its end once, which verifies it, and sets w.links if it has hard links.
func (w *fileWriter) scanFile(ctx context.Context) error {
	if w.isScanned {
		return nil
	}
	links := &linkResolver{fileID: fmt.Sprintf("%.8x", w.computeFileDigest(w.file)), targets: map[nameDigest]spoolEntry{}}
	for m, err := range w.readMembers(ctx, w.file) {
		if err == nil && m.isHardLink() {
			w.links = links
			err = links.addTargetName(m.linkName)
		}
		if err != nil {
			return inputError{err}
		}
	}
	w.isScanned = true
	return nil
}

// beginDraft opens an empty draft, whose commit first saves its bundle ID in the file's record.
func (w *fileWriter) beginDraft(firstMemberSize int64) (err error) {
	options := archiver.NewDraftOptions(w.config.Policy, w.config.KeyRoot.BucketRoot(), firstMemberSize)
	if earlier := w.file.record.Bundles; len(earlier) > 0 {
		options.AfterID = earlier[len(earlier)-1].ID
	}
	options.BeforeCommit = func(ctx context.Context, bundleID string) error {
		w.file.record.Bundles = append(w.file.record.Bundles, recordedBundle{ID: bundleID, NextMemberIndex: w.nextMemberIndex})
		return w.saveRecord(ctx, w.file)
	}
	w.keys = map[string]bool{}
	w.byteCount = 0
	w.heap = archiver.DraftHeap{}
	w.draft, err = w.catalog.BeginDraft(w.shutdownCtx, options)
	return err
}

// commitDraft commits and closes the draft, if there is one, and adds its totals to the file's result.
func (w *fileWriter) commitDraft() error {
	draft := w.draft
	if draft == nil {
		return nil
	}
	w.draft = nil
	bundle, err := draft.Commit(w.shutdownCtx)
	if err == nil {
		result := &w.file.result
		result.ObjectCount += bundle.ObjectCount
		result.ByteCount += bundle.ByteCount
		result.BundleCount++
		result.StoredBytes += bundle.StoredBytes
	}
	return cmp.Or(err, draft.Close(w.shutdownCtx))
}
