package runner

import (
	"context"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/restore"
)

type foundObject struct {
	archive  *catalog.Catalog
	service  *restore.Service
	at       address.Address
	versions catalog.Versions
}

// findObject looks up the arguments ARCHIVE and OBJECT, and fails if the object is not archived.
func (a *app) findObject(ctx context.Context, flags *archiveFlags, args []string) (*foundObject, error) {
	archive, err := flags.parseArchive(args[0])
	if err != nil {
		return nil, err
	}
	found := &foundObject{}
	found.at, err = parseAddress(args[1])
	if err != nil {
		return nil, err
	}
	found.archive, found.service, err = a.openRestores(ctx, archive, found.at)
	if err != nil {
		return nil, err
	}
	found.versions, err = found.service.Versions(ctx, found.at)
	if err != nil {
		return nil, err
	}
	if len(found.versions) == 0 {
		return nil, newNotArchivedError(found.at)
	}
	return found, nil
}

func newNotArchivedError(at address.Address) error {
	return fmt.Errorf("%s is %w: give an original address, as archiver ls shows it", at.Printable(), reader.ErrNotArchived)
}

// addVersionIDFlag requires that cmd has the flags --as-of and --all-versions.
func addVersionIDFlag(cmd *cobra.Command, versionID *string) {
	addValueFlag(cmd, versionID, "version-id", "take the copy with this version `ID`, or whose SHA-256 starts so (see locate)", parseNonEmptyText)
	cmd.MarkFlagsMutuallyExclusive("as-of", "version-id")
	cmd.MarkFlagsMutuallyExclusive("all-versions", "version-id")
}

type listedCopy struct {
	Address      address.Address     `json:"address"`
	Key          string              `json:"key"`
	Size         int64               `json:"size"`
	SHA256       string              `json:"sha256"`
	Bundle       string              `json:"bundle"`
	BundleClass  policy.StorageClass `json:"bundle_class"`
	LastModified time.Time           `json:"last_modified"`
	ArchivedAt   time.Time           `json:"archived_at"`
	ETag         string              `json:"etag"`
	Version      string              `json:"version_id,omitempty"`
	Newest       bool                `json:"newest"`
	ContentType  string              `json:"content_type,omitempty"`
	Metadata     map[string]string   `json:"metadata,omitempty"`
	Tags         map[string]string   `json:"tags,omitempty"`
}

// newListedCopy converts c to the form in which ls and locate print it.
func newListedCopy(c *catalog.Copy, isNewest bool) listedCopy {
	return listedCopy{
		Address: c.Address(), Key: c.Key, Size: c.Size, SHA256: hex.EncodeToString(c.SHA256[:]),
		Bundle: c.Bundle.ID, BundleClass: c.Bundle.StorageClass, LastModified: c.LastModified, ArchivedAt: c.Bundle.ArchivedAt,
		ETag: c.ETag, Version: c.Version, Newest: isNewest,
		ContentType: c.Attributes.Headers.ContentType, Metadata: c.Attributes.Metadata, Tags: c.Attributes.Tags,
	}
}
