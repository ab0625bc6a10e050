package s3

import (
	"context"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

var _ store.OwnerDeleter = (*bucket)(nil)

func (b *bucket) DeleteAsOwner(ctx context.Context, key string) error {
	request := removal{Key: key}
	b.removeOne(ctx, &request)
	return request.err
}
