package catalog

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

// probeUploadBytes is enough for the store to send a first part.
const probeUploadBytes = 32 << 20

// ProbeUpload begins to upload a bundle and aborts it, which leaves nothing behind.
func (c *Catalog) ProbeUpload(ctx context.Context, class policy.StorageClass) error {
	key := c.prefix + getBundleName(NewID(time.Now()), policy.Tar)
	options := c.getPutOptions()
	options.StorageClass = class
	upload, err := c.store.Create(ctx, key, options)
	if err != nil {
		return err
	}
	_, err = upload.Write(make([]byte, probeUploadBytes))
	return cmp.Or(err, upload.Abort(), c.store.AbortUploads(ctx, key))
}

// ProbeTable reads the archive's table and writes to it, changing nothing that a reader sees.
func (c *Catalog) ProbeTable(ctx context.Context) error {
	table := c.openTable(c.descriptor.Table)
	_, err := table.client.Header(ctx, table.partition)
	if err == nil {
		_, err = table.client.Query(ctx, table.partition, nodeEnd, nodeEnd)
	}
	if err == nil {
		_, err = table.client.Epoch(ctx, table.partition, rand.Text())
	}
	return table.wrapError(err)
}
