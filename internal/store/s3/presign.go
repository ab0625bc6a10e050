package s3

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/internal/backend"
)

// PresignGet ignores ref.ETag, which would be a header that the downloader must send.
func (b *bucket) PresignGet(ctx context.Context, ref store.Ref, expiry time.Duration) (string, error) {
	input := s3.GetObjectInput{
		Bucket: &b.name, Key: &ref.Key, VersionId: nilIfEmpty(ref.Version), ResponseContentDisposition: aws.String("attachment"),
	}
	if b.access.RequesterPays {
		input.RequestPayer = types.RequestPayerRequester
	}
	request, err := s3.NewPresignClient(b.client).PresignGetObject(ctx, &input, s3.WithPresignExpires(expiry))
	if err != nil {
		return "", backend.NewOpError("presign", b.root.Join(ref.Key), err)
	}
	return request.URL, nil
}
