package catalog

import "github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"

// CountRequests returns the requests sent so far through the opener of the catalog, to any store.
func (c *Catalog) CountRequests() store.RequestCounts {
	if counter, ok := c.config.Stores.(interface{ Requests() store.RequestCounts }); ok {
		return counter.Requests()
	}
	return store.RequestCounts{}
}

// GetKeyPrefix returns the prefix of the archive's keys in Store.
func (c *Catalog) GetKeyPrefix() string { return c.prefix }
