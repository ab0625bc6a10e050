package catalog

import (
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

// MaxViewLag is how long after a commit a gateway may still serve an older copy from an online bundle. A run waits this
// long before it deletes a source that may have such a copy.
const MaxViewLag = 2 * time.Second

// GetWrittenClass returns the storage class in which b was written: STANDARD in a store without classes.
func (c *Catalog) GetWrittenClass(b *Bundle) policy.StorageClass {
	if !c.store.Properties().HasStorageClasses() {
		return policy.Standard
	}
	return b.StorageClass
}
