package catalog

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const (
	manifestExtension = ".parquet"
	idTimeLayout      = "20060102T150405Z"
	// bundleIDTimeLength is the length of a bundle ID up to the end of its five hex digits of microseconds.
	bundleIDTimeLength = len(idTimeLayout + "-00000")
)

var idPattern = regexp.MustCompile(`^\d{8}T\d{6}Z-[0-9a-f]{16}$`)

// Bundle is a committed bundle.
type Bundle struct {
	manifest.Summary
	ManifestBytes int64 `json:"manifest_bytes"`
}

// First is the lowest address in the bundle.
func (b *Bundle) First() address.Address { return b.Root.Join(b.FirstKey) }

// Last is the highest address in the bundle.
func (b *Bundle) Last() address.Address { return b.Root.Join(b.LastKey) }

// MayShareVersions reports whether both the addresses and the modified times of b and other overlap.
func (b *Bundle) MayShareVersions(other *Bundle) bool {
	return Filter{From: b.First(), Through: b.Last(), ModifiedFrom: b.ModifiedFrom, ModifiedTo: b.ModifiedTo}.mayMatch(other)
}

// Name is the bundle's file, relative to the archive.
func (b *Bundle) Name() string { return getBundleName(b.ID, b.Format) }

// ArchivedOn is the date of the bundle's partition, as YYYY-MM-DD.
func (b *Bundle) ArchivedOn() string { return formatPartitionDate(b.ID) }

// FirstArchivedAt is when the bundle, or the first of those that it replaces, was begun.
func (b *Bundle) FirstArchivedAt() time.Time { return parseIDSecond(b.ID) }

func parseIDSecond(id string) time.Time {
	at, _ := time.Parse(idTimeLayout, id[:len(idTimeLayout)]) // NewID wrote it.
	return at
}

// GetIDTime returns the time in a valid bundle ID, with its microseconds, which are random in an ID that 0.1.0 wrote.
func GetIDTime(id string) time.Time {
	microseconds, _ := strconv.ParseInt(id[len(idTimeLayout+"-"):bundleIDTimeLength], 16, 64)
	return parseIDSecond(id).Add(min(time.Duration(microseconds)*time.Microsecond, time.Second-time.Microsecond))
}

// newBundleID is NewID whose hex digits start with the microseconds of at, so that the IDs of one second sort by time too.
func newBundleID(at time.Time) string {
	return fmt.Sprintf("%s-%05x%s", FormatIDTime(at), at.Nanosecond()/int(time.Microsecond), NewID(at)[bundleIDTimeLength:])
}

// GetBundleIDs returns the ID of each of bundles.
func GetBundleIDs(bundles []*Bundle) []string {
	ids := make([]string, len(bundles))
	for i, b := range bundles {
		ids[i] = b.ID
	}
	return ids
}

// NewID returns a unique name that sorts by time.
func NewID(at time.Time) string {
	var random [8]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return FormatIDTime(at) + "-" + hex.EncodeToString(random[:])
}

// FormatIDTime returns the prefix of every id that NewID returns for at.
func FormatIDTime(at time.Time) string { return at.UTC().Format(idTimeLayout) }

// formatPartitionDate returns the date in a bundle ID as YYYY-MM-DD.
func formatPartitionDate(id string) string { return id[:4] + "-" + id[4:6] + "-" + id[6:8] }

// getBundleName returns the key of a bundle's file, relative to the archive.
func getBundleName(id string, format policy.Format) string {
	return layout.Bundles + formatPartitionDate(id) + "/" + id + "." + string(format)
}

// getManifestName returns the key of a bundle's manifest, relative to the archive.
func getManifestName(id string) string {
	return layout.Manifests + "archived_on=" + formatPartitionDate(id) + "/" + id + manifestExtension
}

// BundleKey is a bundle's key in Store.
func (c *Catalog) BundleKey(b *Bundle) string { return c.prefix + b.Name() }

// ManifestKey is the key of a bundle's manifest in Store.
func (c *Catalog) ManifestKey(id string) string { return c.prefix + getManifestName(id) }

// File is a bundle or a manifest as a listing shows it. Its key is the one in Store.
type File struct {
	store.Object
	ID string
	// Format is set for a bundle.
	Format policy.Format
}

// ListBundleFiles lists the stored bundles, committed or not.
func (c *Catalog) ListBundleFiles(ctx context.Context) ([]File, error) {
	return c.listFiles(ctx, layout.Bundles, func(id, extension string) (File, string) {
		return File{ID: id, Format: policy.Format(extension)}, getBundleName(id, policy.Format(extension))
	})
}

// ListManifestFiles lists the stored manifests, tombstoned or not.
func (c *Catalog) ListManifestFiles(ctx context.Context) ([]File, error) {
	return c.listFiles(ctx, layout.Manifests, func(id, _ string) (File, string) { return File{ID: id}, getManifestName(id) })
}

// listFiles returns the files under directory. It skips any whose name is not the one that describe derives from its ID.
func (c *Catalog) listFiles(ctx context.Context, directory string, describe func(id, extension string) (File, string)) ([]File, error) {
	var files []File
	for object, err := range c.listObjects(ctx, directory, "") {
		if err != nil {
			return nil, err
		}
		id, extension, _ := strings.Cut(path.Base(object.Key), ".")
		if !idPattern.MatchString(id) {
			continue
		}
		if file, name := describe(id, extension); name == directory+object.Key {
			file.Object = object
			file.Key = c.prefix + name
			files = append(files, file)
		}
	}
	return files, nil
}

// OpenManifest opens a manifest of a known size. Its rows are as stored: tombstones are not applied.
func (c *Catalog) OpenManifest(ctx context.Context, id string, size int64) (*manifest.File, error) {
	ref := store.Ref{Key: c.ManifestKey(id)}
	file, err := manifest.Open(ctx, size, func(ctx context.Context, offset, length int64) ([]byte, error) {
		body, err := c.store.GetRange(ctx, ref, offset, length)
		if err != nil {
			return nil, err
		}
		defer func() { _ = body.Close() }()
		data := make([]byte, length)
		_, err = io.ReadFull(body, data)
		return data, err
	})
	if err == nil && file.Summary.ID != id {
		err = fmt.Errorf("%w: it describes the bundle %q", manifest.ErrCorrupt, file.Summary.ID)
	}
	if err == nil {
		file.Budget = c.readBudget
	}
	return file, c.wrapManifestError(id, err)
}

// wrapManifestError adds the manifest's address to a non-nil err, and advises a reindex if it is missing or corrupt.
func (c *Catalog) wrapManifestError(id string, err error) error {
	switch {
	case err == nil:
		return nil
	case IsMissingOrCorrupt(err):
		return fmt.Errorf("manifest %s: %w; `archiver reindex` rebuilds it from its bundle", c.formatAddress(getManifestName(id)), err)
	}
	return fmt.Errorf("manifest %s: %w", c.formatAddress(getManifestName(id)), err)
}

// IsMissingOrCorrupt reports whether err means that a manifest does not exist or cannot be decoded.
func IsMissingOrCorrupt(err error) bool {
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, manifest.ErrCorrupt)
}

// readSummary reads a bundle's description from its manifest's footer.
func (c *Catalog) readSummary(ctx context.Context, id string, manifestBytes int64) (*Bundle, error) {
	file, err := c.OpenManifest(ctx, id, manifestBytes)
	if err != nil {
		return nil, err
	}
	return &Bundle{Summary: file.Summary, ManifestBytes: manifestBytes}, nil
}

// readBundle returns the bundle of that id, or nil if it has no manifest.
func (c *Catalog) readBundle(ctx context.Context, id string) (*Bundle, error) {
	info, err := c.store.Head(ctx, store.Ref{Key: c.ManifestKey(id)})
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return c.readSummary(ctx, id, info.Size)
}

// FindCommitted returns the bundle of that id, or nil if it has no readable manifest.
func (c *Catalog) FindCommitted(ctx context.Context, id string) (*Bundle, error) {
	if !idPattern.MatchString(id) {
		return nil, nil
	}
	b, err := c.readBundle(ctx, id)
	if IsMissingOrCorrupt(err) {
		return nil, nil
	}
	return b, err
}

// IsStored reports whether a bundle's file is there, with the size and checksum that it was committed with.
func (c *Catalog) IsStored(ctx context.Context, b *Bundle) (bool, error) {
	stored, err := c.store.GetChecksum(ctx, c.BundleKey(b))
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil && stored.Size == b.StoredBytes && (stored.Checksum == "" || stored.Checksum == b.Checksum), err
}

// HasBundleFile reports whether the file of the bundle id exists. It is false for a malformed id.
func (c *Catalog) HasBundleFile(ctx context.Context, id string, format policy.Format) (bool, error) {
	if !idPattern.MatchString(id) {
		return false, nil
	}
	_, err := c.store.Head(ctx, store.Ref{Key: c.prefix + getBundleName(id, format)})
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
