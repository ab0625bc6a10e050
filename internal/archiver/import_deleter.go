package archiver

import (
	"cmp"
	"context"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/source"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// ImportDeleter deletes tar and zip files whose members are archived, through the same guards as any other source.
// It is safe for concurrent use.
type ImportDeleter struct{ *Archiver }

// NewImportDeleter is like New, and replays pending records too. Call Close when done.
func NewImportDeleter(ctx context.Context, config Config) (*ImportDeleter, error) {
	a, err := New(ctx, config)
	if err == nil {
		_, err = a.waitForView()
	}
	if err != nil {
		return nil, err
	}
	return &ImportDeleter{a}, nil
}

// DeleteFile deletes the source object imported unless it has changed. bundle is one of those that contain its members,
// and the caller has verified all of them.
func (d *ImportDeleter) DeleteFile(ctx context.Context, imported store.Object, bundle *catalog.Bundle) (ObjectResult, error) {
	item := &workItem{Object: imported}
	candidate := deleteCandidate{bundle: bundle, result: result{status: Archived}}
	readErr := d.readCandidate(ctx, item, &candidate)
	errorResult, err := d.handleReadError(ctx, readErr)
	if exclusion := cmp.Or(errorResult, item.result); exclusion != nil {
		objectResult := exclusion.toObjectResult(&imported)
		objectResult.Kept = exclusion.reason
		return objectResult, nil
	}
	if err != nil {
		return ObjectResult{}, err
	}
	candidate.page = d.progress.addPage(source.Range{}, 1, nil)
	candidate.page.lastResult = &ObjectResult{}
	err = d.deleter.deleteInBatches(ctx, 1, func(int) deleteCandidate { return candidate })
	return *candidate.page.lastResult, err
}

// readCandidate sets candidate.row to the current state of item, which must be the listed one.
func (d *ImportDeleter) readCandidate(ctx context.Context, item *workItem, candidate *deleteCandidate) error {
	ref := store.Ref{Key: item.Key, ETag: item.ETag}
	info, err := d.sourceStore.Head(ctx, ref)
	if err != nil {
		return err
	}
	if !hasSameListing(&item.Object, &info.Object) {
		return store.ErrPreconditionFailed
	}
	item.StorageClass = info.StorageClass
	row, err := d.buildRow(ctx, item, &info)
	candidate.row = &row
	if err != nil || item.hasResult() || !d.properties.HasFileAttributes {
		return err
	}
	// The store compares a file's content before it deletes it.
	_, body, err := d.sourceStore.Get(ctx, ref)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	row.SHA256, err = hashContent(body)
	return err
}
