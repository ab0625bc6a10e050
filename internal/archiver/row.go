package archiver

import (
	"context"
	"io"
	"maps"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// openObject starts to read item and returns its manifest row. It waits and reads again if the object was written within the
// last second. The body is nil on an error, or if item.result was set.
func (a *Archiver) openObject(ctx context.Context, item *workItem) (manifest.Row, io.ReadCloser, error) {
	info, body, err := a.sourceStore.Get(ctx, item.getReadRef())
	if err == nil && a.wasReadInWriteSecond(&info) {
		_ = body.Close()
		firstRead := info.Object
		a.Sleep(ctx, a.properties.TimestampResolution)
		info, body, err = a.sourceStore.Get(ctx, item.getReadRef())
		if err == nil && a.wasReadInWriteSecond(&info) && !hasSameListing(&firstRead, &info.Object) {
			item.result = newSkipResult(ReasonChanged)
		}
	}
	if err != nil {
		return manifest.Row{}, nil, err
	}
	row, err := a.buildRow(ctx, item, &info)
	if err != nil || item.hasResult() {
		_ = body.Close()
		return row, nil, err
	}
	body, err = checkDeclaredMD5(&info, body)
	return row, body, err
}

// wasReadInWriteSecond reports whether info was read within the store's timestamp resolution (one second in S3) of its
// write. A later write in that interval would have the same modified time.
func (a *Archiver) wasReadInWriteSecond(info *store.Info) bool {
	return a.properties.AssignsModifiedTime && info.ObservedAt.Sub(info.LastModified) < a.properties.TimestampResolution
}

// waitAfterRecentCommit delays the reads of a versioned source until the second of the archive's last commit has passed.
// An older version can have become current since, and two runs' clocks cannot order their reads within one second.
func (a *Archiver) waitAfterRecentCommit(ctx context.Context) {
	if a.isVersioned && a.startTime.Sub(a.latestView.Load().GetLastChangeTime()) < a.properties.TimestampResolution {
		a.Sleep(ctx, a.properties.TimestampResolution)
	}
}

// getNoncurrentObservedAt returns the end of the second of lastModified. That sorts after any read of the previous
// version, and before any read of the next one, which openObject delays until that second has passed.
func getNoncurrentObservedAt(lastModified time.Time) time.Time {
	return lastModified.Add(time.Second - time.Millisecond)
}

// hasSameListing reports whether a and b have the same ETag, size and modified time.
func hasSameListing(a, b *store.Object) bool {
	return a.ETag == b.ETag && a.Size == b.Size && a.LastModified.Equal(b.LastModified)
}

// buildRow returns the manifest row for info, with its tags and ACL. It sets item.result if the object is not archived, and
// records for the deleter any reason in info to keep the source.
func (a *Archiver) buildRow(ctx context.Context, item *workItem, info *store.Info) (manifest.Row, error) {
	switch {
	case item.hasResult():
	case info.IsArchiveObject:
		item.result = newSkipResult(ReasonPartOfArchive)
	case info.ReasonToSkip != "":
		item.result = newSkipResult(info.ReasonToSkip)
	case info.Locked:
		item.result = newSkipResult(ReasonLocked)
	case info.MissingMetadata:
		item.result = newSkipResult(ReasonUnreadableMetadata)
	}
	if item.hasResult() {
		return manifest.Row{}, nil
	}
	matchesListing := hasSameListing(&item.Object, &info.Object)
	attributes, isACLDenied, err := a.readAttributes(ctx, item, info, matchesListing)
	if err != nil {
		return manifest.Row{}, err
	}
	row := manifest.Row{Object: info.Object, ObservedAt: info.ObservedAt, Attributes: &attributes}
	row.Noncurrent = item.Noncurrent
	if row.Noncurrent {
		row.ObservedAt = getNoncurrentObservedAt(row.LastModified)
		if item.DeletedAt != 0 {
			row.Marker = &manifest.DeleteMarker{Since: time.Unix(item.DeletedAt, 0).UTC(), Reason: manifest.OwnerDeleted}
		}
	}
	// The row must sort directly after an earlier copy of the same version, which has older attributes. For a current
	// object that is not guaranteed otherwise, because ObservedAt estimates the store's clock to within a second.
	previousCopy := item.copies.FindCopyOf(&row.Object)
	if previousCopy != nil && (row.Noncurrent || !row.ObservedAt.After(previousCopy.ObservedAt)) {
		row.ObservedAt = previousCopy.ObservedAt.Add(time.Microsecond)
	}
	if !matchesListing || info.StorageClass != item.StorageClass || item.tags != nil && !maps.Equal(item.tags, attributes.Tags) {
		a.reapplyPolicy(item, &row)
	}
	if !item.hasResult() && (a.deletesImmediately() || a.Policy.DeleteSource && item.mayBeArchived()) {
		a.deleter.recordReasonToKeep(info, isACLDenied)
	}
	if !matchesListing && !item.hasResult() {
		return row, a.skipIfRestored(ctx, item)
	}
	return row, nil
}

// readAttributes returns the attributes of info, with the tags and the ACL that need requests of their own.
func (a *Archiver) readAttributes(ctx context.Context, item *workItem, info *store.Info, matchesListing bool) (attributes store.Attributes, isACLDenied bool, err error) {
	attributes = info.Attributes
	if a.properties.ETagCoversAttributes {
		return attributes, info.IsACLUnreadable, nil
	}
	ref := store.Ref{Key: item.Key, Version: info.Version}
	if matchesListing && len(item.tags) == info.TagCount && info.TagCount > 0 {
		attributes.Tags = item.tags
	} else if info.TagCount > 0 || len(item.tags) > 0 || a.deleter.omitsTagCount.Load() {
		attributes.Tags, err = store.GetTags(ctx, a.sourceStore, ref)
	}
	// An archived copy may have an ACL even if no sample of this run found one.
	if err == nil && (item.mayBeArchived() || a.deleter.readsEveryACL()) {
		attributes.ACL, isACLDenied, err = a.deleter.readACL(ctx, ref)
	}
	return attributes, isACLDenied, err
}

// skipIfRestored skips an object that a restore wrote after the listing. filterPage searched for its restore markers
// by the listed modified time, so a later run must process it.
func (a *Archiver) skipIfRestored(ctx context.Context, item *workItem) error {
	item.restoreMarkers = nil
	err := a.attachRestoreMarkers(ctx, []*workItem{item})
	if item.restoreMarkers != nil {
		item.result = newSkipResult(ReasonChanged)
	}
	return err
}

// reapplyPolicy updates item from row, which differs from the listing, and skips it if the policy now excludes it or assigns
// it to another kind of bundle.
func (a *Archiver) reapplyPolicy(item *workItem, row *manifest.Row) {
	listedBundleKey := item.bundleKey
	item.Object = row.Object
	item.tags = row.Attributes.Tags
	if item.tags == nil {
		item.tags = map[string]string{}
	}
	decision := a.applyPolicy(item)
	if !item.hasResult() && (!decision.Selected || item.bundleKey != listedBundleKey) {
		item.result = newSkipResult(ReasonChanged)
	}
}
