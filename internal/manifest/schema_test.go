package manifest

import (
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
)

// The documented SQL prefixes "s3://" to a bucket column that has no slash.
func TestBucketColumnHasTheWholeRootOutsideS3(t *testing.T) {
	for root, expected := range map[address.Address]string{"s3://logs/": "logs", "gs://logs/": "gs://logs/", "az://logs/": "az://logs/", "/logs/": "/logs/"} {
		if actual := getBucketColumn(&Summary{Root: root}); actual != expected {
			t.Errorf("the bucket column of %s is %q, expected %q", root, actual, expected)
		}
	}
}
