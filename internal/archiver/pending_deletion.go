package archiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

const (
	deletionRecordSuffix = ".deletion.json"
	// maxClockSkew bounds the difference between the clocks of the archive and the source.
	maxClockSkew = 15 * time.Minute
	// maxClockDrift bounds the error of the source's time as extrapolated from the start of the run.
	maxClockDrift = time.Minute
	// maxMarkerTimeSkew bounds how far a delete marker's time may exceed the Date header of a later response. The two
	// come from different servers, and each is rounded to a second.
	maxMarkerTimeSkew = 5 * time.Second
)

// deletionRecord is stored during deletes that take several steps (files, and versions), so that a later run can
// complete them. A listing does not show a partly deleted object.
type deletionRecord struct {
	Owner   lease.Owner           `json:"owner"`
	Source  address.Address       `json:"source"`
	Objects []deletionRecordEntry `json:"objects"`
}

type deletionRecordEntry struct {
	Key              string        `json:"key"`
	Version          string        `json:"version_id,omitempty"`
	ETag             string        `json:"etag"`
	Size             int64         `json:"size"`
	LastModified     time.Time     `json:"last_modified"`
	SHA256           []byte        `json:"sha256"`
	BundleID         string        `json:"bundle"`
	Format           policy.Format `json:"format"`
	Noncurrent       bool          `json:"noncurrent,omitempty"`
	InspectionDigest string        `json:"inspection_digest,omitempty"`
}

// computeInspectionDigest covers the attributes that can change without a new version.
func computeInspectionDigest(tags map[string]string, acl store.ACL) string {
	return fmt.Sprintf("%x", hashAttributes(&store.Attributes{Tags: tags, ACL: acl}))
}

// deleteWithRecord deletes the sources of candidates, under a deletionRecord if a delete takes several steps.
func (d *sourceDeleter) deleteWithRecord(ctx context.Context, candidates []deleteCandidate, sendDeadline time.Time) ([]store.DeleteResult, error) {
	objects := make([]store.ArchivedObject, len(candidates))
	for i := range candidates {
		row := candidates[i].row
		objects[i] = store.ArchivedObject{
			Object: row.Object, SHA256: row.SHA256, Attributes: row.Attributes, AllowUnchecked: d.Policy.AllowUncheckedFiles, SendDeadline: sendDeadline,
		}
	}
	hasVersions := d.isVersioned || slices.ContainsFunc(objects, func(object store.ArchivedObject) bool { return object.Version != "" })
	if d.properties.HasAtomicDeletes || !d.properties.StagesDeletes && !hasVersions {
		return d.deleteAndLogMarkers(ctx, objects)
	}
	record := deletionRecord{Owner: d.Catalog.Owner(), Source: d.Policy.Source, Objects: make([]deletionRecordEntry, len(objects))}
	for i := range candidates {
		row := candidates[i].row
		record.Objects[i] = deletionRecordEntry{
			Key: row.Key, Version: row.Version, ETag: row.ETag, Size: row.Size, LastModified: row.LastModified, SHA256: row.SHA256[:],
			BundleID: candidates[i].bundle.ID, Format: candidates[i].bundle.Format, Noncurrent: row.Noncurrent,
		}
		if d.isInspectable() {
			record.Objects[i].InspectionDigest = computeInspectionDigest(row.Attributes.Tags, row.Attributes.ACL)
		} else {
			record.Objects[i].InspectionDigest = row.Attributes.ComputeFileDigest()
		}
	}
	name := layout.PendingCommits + catalog.NewID(time.Now()) + deletionRecordSuffix
	if err := d.Catalog.State().WriteJSON(ctx, name, record); err != nil {
		return nil, err
	}
	results, err := d.deleteAndLogMarkers(ctx, objects)
	mayBeIncomplete := func(result store.DeleteResult) bool {
		_, isKept := errors.AsType[store.KeptError](result.Err)
		return result.Err != nil && !isKept && !errors.Is(result.Err, store.ErrPreconditionFailed) && !errors.Is(result.Err, store.ErrChecksExpired)
	}
	if err != nil || slices.ContainsFunc(results, mayBeIncomplete) {
		return results, err // The record stays for replayDeletion.
	}
	return results, d.Catalog.State().Remove(ctx, name)
}

// deleteAndLogMarkers deletes objects, and writes the keys on which that may have left a delete marker to ownMarkers.
func (d *sourceDeleter) deleteAndLogMarkers(ctx context.Context, objects []store.ArchivedObject) ([]store.DeleteResult, error) {
	start := d.startTime.Add(time.Since(d.localStartTime) - maxClockDrift)
	results := d.storeDeleter.Delete(ctx, objects)
	var keys []string
	for i, deleteResult := range results {
		if deleteResult.MayHaveLeftMarker {
			keys = append(keys, objects[i].Key)
		}
	}
	return results, d.logOwnMarkers(ctx, keys, start)
}

// logOwnMarkers records that deletes between start and now may have left a marker on each of keys.
func (d *sourceDeleter) logOwnMarkers(ctx context.Context, keys []string, start time.Time) error {
	if len(keys) == 0 {
		return nil
	}
	end, err := d.sourceStore.Now(ctx)
	if err != nil {
		return err
	}
	return d.ownMarkers.writeKeys(ctx, keys, start, end.Add(maxMarkerTimeSkew))
}

// replayDeletion completes the deletionRecord called name if its owner's lease has expired, and then removes it.
func (d *sourceDeleter) replayDeletion(ctx context.Context, name string, now time.Time, tombstones *catalog.Tombstones) error {
	if !strings.HasSuffix(name, deletionRecordSuffix) {
		return nil
	}
	record, revision, err := d.Catalog.State().ReadJSON[deletionRecord](ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil || !lease.IsExpired(record.Owner, d.Catalog.Owner(), now.Sub(revision.WrittenAt)) {
		return err
	}
	if err := d.checkPreconditions(ctx); err != nil {
		return err
	}
	isBundleLive := map[string]bool{}
	var objects []store.ArchivedObject
	for _, entry := range record.Objects {
		if _, isChecked := isBundleLive[entry.BundleID]; !isChecked {
			exists, err := d.Catalog.HasBundleFile(ctx, entry.BundleID, entry.Format)
			if err != nil {
				return err
			}
			hasTombstoneFile, err := d.Catalog.HasBundleTombstone(ctx, entry.BundleID)
			if err != nil {
				return err
			}
			isBundleLive[entry.BundleID] = exists && !hasTombstoneFile && !tombstones.IsBundleTombstoned(entry.BundleID)
		}
		object := store.ArchivedObject{
			Key: entry.Key, Version: entry.Version, ETag: entry.ETag, Size: entry.Size, LastModified: entry.LastModified,
			Noncurrent: entry.Noncurrent, BegunAt: revision.WrittenAt, InspectionDigest: entry.InspectionDigest,
		}
		// If the bundle is missing or tombstoned, a file's SHA256 stays zero. Resume then fails the comparison and
		// renames the file back.
		if isBundleLive[entry.BundleID] {
			copy(object.SHA256[:], entry.SHA256)
		} else if !d.properties.StagesDeletes {
			continue
		}
		objects = append(objects, object)
	}
	isResumed, err := d.resumeDeletion(ctx, record.Source, objects)
	if !isResumed || err != nil {
		return err
	}
	if !d.properties.StagesDeletes {
		keys := make([]string, len(record.Objects))
		for i, entry := range record.Objects {
			keys[i] = entry.Key
		}
		if err := d.logOwnMarkers(ctx, keys, revision.WrittenAt.Add(-maxClockSkew)); err != nil {
			return err
		}
	}
	return d.Catalog.State().Remove(ctx, name)
}

// resumeDeletion completes an interrupted deletion of objects, or returns false if recordSource is outside this run's
// source or deletion is disabled. Staged files are resumed even then, because no listing would show them.
func (d *sourceDeleter) resumeDeletion(ctx context.Context, recordSource address.Address, objects []store.ArchivedObject) (bool, error) {
	storeDeleter := d.storeDeleter
	switch {
	case !d.properties.StagesDeletes:
		if recordSource != d.Policy.Source && !d.Policy.Source.Contains(recordSource) || storeDeleter == nil || d.getDisabledErr() != nil {
			return false, nil
		}
	case recordSource != d.Policy.Source:
		return false, nil
	case storeDeleter == nil:
		var err error
		if storeDeleter, err = store.NewDeleter(ctx, d.sourceStore, d.Source.Prefix); err != nil {
			return false, err
		}
	}
	objects, err := d.dropChangedVersions(ctx, objects)
	if err == nil {
		hclog.FromContext(ctx).Debug("resuming an interrupted deletion", "source", recordSource.Printable(), "object_count", len(objects))
		err = storeDeleter.Resume(ctx, objects)
	}
	if err != nil {
		return false, d.disableIfUnsafe(ctx, err)
	}
	return true, nil
}

// dropChangedVersions removes from a resumed deletion the versions whose tags, ACL or annotations have changed since
// it began. They stay in the bucket, under a delete marker if they have one.
func (d *sourceDeleter) dropChangedVersions(ctx context.Context, objects []store.ArchivedObject) ([]store.ArchivedObject, error) {
	hasChanged := make([]bool, len(objects))
	err := task.EachIndexed(ctx, maxConcurrentPageRequests, objects, func(ctx context.Context, i int, object store.ArchivedObject) error {
		if object.Version == "" {
			return nil
		}
		ref := store.Ref{Key: object.Key, Version: object.Version}
		unsupportedAttributes, annotationsErr := store.FindUnsupportedAttributes(ctx, d.sourceStore, ref)
		acl, aclErr := store.GetACL(ctx, d.sourceStore, ref)
		tags, tagsErr := store.GetTags(ctx, d.sourceStore, ref)
		err := cmp.Or(annotationsErr, aclErr, tagsErr)
		if errors.Is(err, store.ErrNotFound) {
			return nil // Its delete marker may remain.
		}
		hasChanged[i] = unsupportedAttributes != "" || object.InspectionDigest != "" && object.InspectionDigest != computeInspectionDigest(tags, acl)
		return err
	})
	var unchanged []store.ArchivedObject
	for i := range objects {
		if !hasChanged[i] {
			unchanged = append(unchanged, objects[i])
		}
	}
	return unchanged, err
}
