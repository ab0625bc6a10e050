package deploy

import (
	"maps"
	"slices"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
)

// ListDestinationPrefixes returns, for each bucket to which the request can write, the longest prefix that ends in a
// slash and contains every destination.
func (r Restore) ListDestinationPrefixes() []address.Address {
	objects, prefixes := r.listDestinations()
	byBucket := map[string]address.Address{}
	for _, at := range slices.Concat(objects, prefixes) {
		key := at.Key()
		if common, isSet := byBucket[at.Bucket()]; isSet {
			key = common.Key()
		}
		for key = key[:strings.LastIndexByte(key, '/')+1]; !strings.HasPrefix(at.Key(), key); {
			key = key[:strings.LastIndexByte(key[:len(key)-1], '/')+1]
		}
		byBucket[at.Bucket()] = address.S3(at.Bucket(), key)
	}
	return slices.Sorted(maps.Values(byBucket))
}
