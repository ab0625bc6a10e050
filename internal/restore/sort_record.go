package restore

import (
	"io/fs"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/bundle"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/disksort"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// resolvedCopy is a selected copy on its way through the sorts on disk.
type resolvedCopy struct {
	bundleIndex int
	slot        versionSlot
	manifest.Row
}

// sortRecord is the encoding of a resolvedCopy. Its keys are integers and its zero values are omitted, because each
// record is on disk twice. Only the process that wrote it reads it.
type sortRecord struct {
	BundleIndex  int                  `cbor:"1,keyasint,omitzero"`
	Slot         versionSlot          `cbor:"2,keyasint,omitzero"`
	Key          string               `cbor:"3,keyasint,omitzero"`
	Version      string               `cbor:"4,keyasint,omitzero"`
	ETag         string               `cbor:"5,keyasint,omitzero"`
	Size         int64                `cbor:"6,keyasint,omitzero"`
	StorageClass policy.StorageClass  `cbor:"7,keyasint,omitzero"`
	LastModified time.Time            `cbor:"8,keyasint,omitzero"`
	ObservedAt   time.Time            `cbor:"9,keyasint,omitzero"`
	SHA256       [32]byte             `cbor:"10,keyasint,omitzero"`
	Position     bundle.Position      `cbor:"11,keyasint,omitzero"`
	Headers      store.Headers        `cbor:"12,keyasint,omitzero"`
	Metadata     map[string]string    `cbor:"13,keyasint,omitzero"`
	Tags         map[string]string    `cbor:"14,keyasint,omitzero"`
	KMSKey       string               `cbor:"15,keyasint,omitzero"`
	ACL          store.ACL            `cbor:"16,keyasint,omitzero"`
	Mode         fs.FileMode          `cbor:"17,keyasint,omitzero"`
	File         store.FileAttributes `cbor:"18,keyasint,omitzero"`
}

// These options are valid, so neither call fails. Paths and extended attributes need not be UTF-8.
var (
	sortEncoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339NanoUTC}.EncMode()
	sortDecoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
)

// addTo adds c to sorter under key.
func (c *resolvedCopy) addTo(sorter *disksort.Sorter, key string) error {
	a := c.Attributes
	encoded, err := sortEncoding.Marshal(&sortRecord{
		c.bundleIndex, c.slot, c.Key, c.Version, c.ETag, c.Size, c.StorageClass, c.LastModified, c.ObservedAt, c.SHA256, c.Position,
		a.Headers, a.Metadata, a.Tags, a.KMSKey, a.ACL, a.Mode, a.File,
	})
	if err != nil {
		return err
	}
	return sorter.Add(key, encoded)
}

func decodeResolvedCopy(encoded []byte) (resolvedCopy, error) {
	var r sortRecord
	err := sortDecoding.Unmarshal(encoded, &r)
	return resolvedCopy{r.BundleIndex, r.Slot, manifest.Row{
		Key: r.Key, Version: r.Version, ETag: r.ETag, Size: r.Size, StorageClass: r.StorageClass, LastModified: r.LastModified,
		ObservedAt: r.ObservedAt, SHA256: r.SHA256, Position: r.Position,
		Attributes: &store.Attributes{Headers: r.Headers, Metadata: r.Metadata, Tags: r.Tags, KMSKey: r.KMSKey, ACL: r.ACL, Mode: r.Mode, File: r.File},
	}}, err
}
