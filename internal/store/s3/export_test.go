package s3

import (
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/internal/backend"
)

// WithoutFastPath makes a bucket send everything through the SDK.
func WithoutFastPath(s store.Store) store.Store {
	s.(*bucket).fastPath = nil
	return s
}

const PartBytes = backend.PartBytes

var (
	PartSize      = backend.GetPartSize
	JustBefore    = getPrecedingKey
	IsAWSEndpoint = awsEndpoint.MatchString
)
