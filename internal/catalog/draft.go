package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/bundle"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"golang.org/x/sync/errgroup"
)

// maxDraftAge is well under PurgeDelay, after which an uncommitted bundle may be removed.
const maxDraftAge = 7 * 24 * time.Hour

// DraftOptions describe a bundle to write.
type DraftOptions struct {
	Root         address.Address
	Policy       string
	Format       policy.Format
	StorageClass policy.StorageClass
	AutoExtract  bool
	Lock         *policy.ObjectLock
	SizeHint     int64
	Supersedes   []string
	// Partition is the time in the bundle's ID, which keeps the date and the order of a repacked bundle. It defaults to now.
	Partition time.Time
	// AfterID, if set, is a bundle ID that the new one must sort after. The store's clock orders only whole seconds.
	AfterID string
	// IsFormat1 gives the manifest the columns of format 1. All rows must come from format 1 manifests.
	IsFormat1 bool
	// BeforeCommit, if set, is called before the manifest is stored, and prevents the commit by returning an error.
	BeforeCommit func(ctx context.Context, bundleID string) error
}

// Draft is a bundle that is being written. Its methods are called from one goroutine: Add, then Commit, and
// always Close, after the last delete of its sources.
type Draft struct {
	catalog      *Catalog
	pending      *pendingWriter
	begunAt      time.Time
	isFormat1    bool
	beforeCommit func(context.Context, string) error
	summary      manifest.Summary
	key          string
	putOptions   store.PutOptions
	upload       store.Upload
	writer       *bundle.Writer
	hashingBody  hashingReader
	rows         []manifest.Row
	// mayBeStored is set while the bundle may be stored without a manifest or a table row.
	mayBeStored bool
}

// BeginDraft writes a pending record and starts a bundle. ctx governs the whole upload.
func (c *Catalog) BeginDraft(ctx context.Context, options DraftOptions) (*Draft, error) {
	if err := c.UpgradeFormat(ctx); err != nil {
		return nil, err
	}
	now, err := c.store.Now(ctx)
	if err != nil {
		return nil, err
	}
	if options.Partition.IsZero() {
		options.Partition = now
	}
	if options.AfterID != "" {
		// The times must differ, because a repack replaces the rest of an ID.
		if earliest := GetIDTime(options.AfterID).Add(time.Microsecond); options.Partition.Before(earliest) {
			options.Partition = earliest
		}
	}
	id := newBundleID(options.Partition)
	d := &Draft{
		catalog: c, begunAt: now, isFormat1: options.IsFormat1, key: c.prefix + getBundleName(id, options.Format), putOptions: c.getBundlePutOptions(options, now),
		hashingBody: hashingReader{hash: sha256.New()}, beforeCommit: options.BeforeCommit,
		summary: manifest.Summary{
			ID: id, Format: options.Format, StorageClass: options.StorageClass, Policy: options.Policy,
			Root: options.Root, Supersedes: options.Supersedes, AutoExtract: options.AutoExtract,
		},
	}
	if d.pending, err = c.createPendingRecord(ctx, id, options.Format); err != nil {
		return nil, err
	}
	if options.Format == policy.Raw {
		return d, nil
	}
	if d.upload, err = c.store.Create(ctx, d.key, d.putOptions); err == nil {
		d.writer, err = bundle.NewWriter(d.upload, bundle.Options{Format: options.Format, AutoExtract: options.AutoExtract, SmallFrames: !options.StorageClass.NeedsRetrieval()})
	}
	if err != nil {
		return nil, errors.Join(err, d.Close(ctx))
	}
	return d, nil
}

func (c *Catalog) getBundlePutOptions(options DraftOptions, now time.Time) store.PutOptions {
	put := c.getPutOptions()
	put.StorageClass, put.SizeHint, put.IfAbsent = options.StorageClass, options.SizeHint, true
	if options.AutoExtract {
		put.Attributes.Metadata = map[string]string{"snowball-auto-extract": "true"}
	}
	if options.Lock != nil {
		put.LockMode, put.LockUntil = options.Lock.Mode, now.Add(time.Duration(options.Lock.For))
	}
	return put
}

// Add appends an object and hashes it. If the row has a hash already, the body must match.
// After any error but bundle.ErrUnsafeName the draft can only be closed.
func (d *Draft) Add(row manifest.Row, body io.Reader) error {
	d.hashingBody.from = body
	d.hashingBody.hash.Reset()
	member := bundle.Member{Key: row.Key, Size: row.Size, ModTime: row.LastModified, Mode: row.Attributes.Mode, File: row.Attributes.File}
	if err := d.writer.Add(member, &d.hashingBody); err != nil {
		return err
	}
	sum := [32]byte(d.hashingBody.hash.Sum(d.hashingBody.sum[:0]))
	if row.SHA256 != [32]byte{} && row.SHA256 != sum {
		return fmt.Errorf("%s does not match its SHA-256: %w", d.summary.Root.Join(row.Key).Printable(), bundle.ErrCorrupt)
	}
	row.SHA256 = sum
	if n := len(d.rows); n > 0 && d.rows[n-1].Attributes.Equal(row.Attributes) {
		row.Attributes = d.rows[n-1].Attributes
	}
	d.rows = append(d.rows, row)
	return nil
}

// ID is the id that the bundle will have.
func (d *Draft) ID() string { return d.summary.ID }

// Rows are the objects added so far. Commit sorts them by key and fills in their positions.
func (d *Draft) Rows() []manifest.Row { return d.rows }

// Commit stores the bundle, then its manifest, then its row in the table. Only after that may sources be deleted.
func (d *Draft) Commit(ctx context.Context) (*Bundle, error) {
	positions, err := d.writer.Positions()
	if err != nil {
		return nil, d.wrapError(err)
	}
	for i := range d.rows {
		d.rows[i].Position = positions[i]
	}
	encoded, err := d.encodeManifest(ctx)
	if err != nil {
		return nil, d.wrapError(err)
	}
	inner, err := encoded.Bytes()
	if err == nil {
		err = d.writer.Close(inner)
	}
	if err != nil {
		return nil, d.wrapError(err)
	}
	d.writer, d.mayBeStored = nil, true
	receipt, err := d.upload.Commit()
	if err != nil {
		return nil, d.wrapError(err)
	}
	return d.commitManifest(ctx, encoded, receipt)
}

// CommitCopy is Add and Commit for a Raw draft: the store copies one object and hashes it.
func (d *Draft) CommitCopy(ctx context.Context, from store.Store, ref store.Ref, row manifest.Row) (*Bundle, error) {
	d.mayBeStored = true
	receipt, err := store.Copy(ctx, d.catalog.store, from, ref, d.key, d.putOptions)
	if err != nil {
		d.mayBeStored = !errors.Is(err, store.ErrUnsupported)
		return nil, d.wrapError(err)
	}
	sum, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(receipt.Checksum, "SHA256:"))
	if err != nil || len(sum) != sha256.Size || receipt.Size != row.Size {
		return nil, d.wrapError(fmt.Errorf("the copy has %d bytes and the checksum %q, not %d bytes and a SHA-256", receipt.Size, receipt.Checksum, row.Size))
	}
	row.SHA256, row.Position = [32]byte(sum), bundle.Position{Length: row.Size}
	d.rows = []manifest.Row{row}
	encoded, err := d.encodeManifest(ctx)
	if err != nil {
		return nil, d.wrapError(err)
	}
	return d.commitManifest(ctx, encoded, receipt)
}

// encodeManifest runs BeforeCommit, sets ArchivedAt to the store's time, and encodes the summary and the rows.
func (d *Draft) encodeManifest(ctx context.Context) (*manifest.Encoded, error) {
	var preparation errgroup.Group
	if d.beforeCommit != nil {
		preparation.Go(func() error { return d.beforeCommit(ctx, d.summary.ID) })
	}
	preparation.Go(func() (err error) {
		d.summary.ArchivedAt, err = d.catalog.store.Now(ctx)
		return err
	})
	if err := preparation.Wait(); err != nil {
		return nil, err
	}
	if d.isFormat1 {
		return manifest.EncodeFormat1(d.summary, d.rows)
	}
	return manifest.Encode(d.summary, d.rows)
}

// commitManifest commits a stored bundle: it writes its delete markers, journal entry and manifest, and then its table
// row and the Committed flag of its pending record.
func (d *Draft) commitManifest(ctx context.Context, encoded *manifest.Encoded, stored store.PutResult) (*Bundle, error) {
	c := d.catalog
	encoded.Summary.StoredBytes = stored.Size
	encoded.Summary.Checksum = stored.Checksum
	data, err := encoded.Bytes()
	if err != nil {
		return nil, d.wrapError(err)
	}
	b := &Bundle{Summary: encoded.Summary, ManifestBytes: int64(len(data))}
	if err := c.WriteDeleteMarkers(ctx, b.ID, d.rows); err != nil {
		return nil, d.wrapError(err)
	}
	var preparation errgroup.Group
	preparation.Go(func() error { return d.checkAge(ctx) })
	preparation.Go(func() error { return c.announceManifest(ctx, b) })
	if err := preparation.Wait(); err != nil {
		return nil, d.wrapError(err)
	}
	options := c.getPutOptions()
	options.IfAbsent = true
	if _, err := c.store.Put(ctx, c.ManifestKey(b.ID), data, options); err != nil {
		return nil, d.wrapError(err)
	}
	var completion errgroup.Group
	completion.Go(func() error { return d.pending.markCommitted(ctx) })
	completion.Go(func() error { return c.addToTable(ctx, b) })
	if err := completion.Wait(); err != nil {
		return nil, d.wrapError(err)
	}
	d.mayBeStored = false
	hclog.FromContext(ctx).Debug("committed bundle", "bundle", b.ID, "objects", b.ObjectCount, "stored_bytes", b.StoredBytes)
	return b, nil
}

// checkAge fails if the draft was begun more than maxDraftAge ago.
func (d *Draft) checkAge(ctx context.Context) error {
	now, err := d.catalog.store.Now(ctx)
	if err == nil && now.Sub(d.begunAt) > maxDraftAge {
		return errors.New("it was begun more than 7 days ago, too long for it to be committed")
	}
	return err
}

// Close aborts whatever was not committed, and removes the pending record unless ReplayPending must resolve it.
func (d *Draft) Close(ctx context.Context) error {
	defer d.pending.stopRenewing()
	if d.writer != nil {
		d.writer.Abort()
	}
	if d.upload != nil {
		if err := d.upload.Abort(); err != nil {
			return d.wrapError(err)
		}
	}
	if d.mayBeStored {
		return nil
	}
	if err := d.pending.deleteRecord(ctx); err != nil {
		return err
	}
	d.catalog.updateIndexIfDue(ctx)
	return nil
}

func (d *Draft) wrapError(err error) error { return fmt.Errorf("bundle %s: %w", d.summary.ID, err) }

// announceManifest writes the journal entry for the manifest of b.
func (c *Catalog) announceManifest(ctx context.Context, b *Bundle) error {
	return c.announceChange(ctx, change{kind: manifestChange, name: b.ID, byteCount: b.ManifestBytes})
}

// ReplaceManifest stores a manifest that was rebuilt from its bundle, and its row in the table.
func (c *Catalog) ReplaceManifest(ctx context.Context, encoded *manifest.Encoded) (*Bundle, error) {
	data, err := encoded.Bytes()
	if err != nil {
		return nil, err
	}
	if err := c.UpgradeFormat(ctx); err != nil {
		return nil, err
	}
	b := &Bundle{Summary: encoded.Summary, ManifestBytes: int64(len(data))}
	if err := c.announceManifest(ctx, b); err != nil {
		return nil, err
	}
	if _, err := c.store.Put(ctx, c.ManifestKey(b.ID), data, c.getPutOptions()); err != nil {
		return nil, err
	}
	return b, c.addToTable(ctx, b)
}

// hashingReader is io.TeeReader without an allocation for each object.
type hashingReader struct {
	from io.Reader
	hash hash.Hash
	sum  [sha256.Size]byte
}

func (r *hashingReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.hash.Write(p[:n])
	return n, err
}
