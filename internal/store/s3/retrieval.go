package s3

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/internal/backend"
)

// RequestRetrieval falls back to the Standard tier, which is slower and cheaper, where Expedited cannot be had.
func (b *bucket) RequestRetrieval(ctx context.Context, key string, tier policy.Tier, days int) error {
	info, response, err := b.headObject(ctx, store.Ref{Key: key}, nil)
	if err != nil || info.Availability == store.Online && !info.StorageClass.NeedsRetrieval() {
		return err
	}
	request := types.RestoreRequest{
		GlacierJobParameters: &types.GlacierJobParameters{Tier: types.Tier(cmp.Or(tier, policy.TierStandard))},
	}
	// Intelligent-Tiering moves the object back permanently, and refuses a number of days.
	if info.StorageClass != policy.IntelligentTiering {
		request.Days = aws.Int32(int32(min(max(days, 1), math.MaxInt32)))
	}
	isDeepArchive := info.StorageClass == policy.DeepArchive ||
		response.Field("x-amz-archive-status") == string(types.ArchiveStatusDeepArchiveAccess)
	if isDeepArchive && tier == policy.TierExpedited {
		request.GlacierJobParameters.Tier = types.TierStandard
	}
	c := b.newCall(backend.KindRetrieval, "retrieve", "s3:RestoreObject", key)
	input := s3.RestoreObjectInput{Bucket: &b.name, Key: &key, RestoreRequest: &request}
	_, err = b.client.RestoreObject(ctx, &input, c.applyOptions)
	if getErrorCode(err) == codeNoExpedited {
		request.GlacierJobParameters.Tier = types.TierStandard
		_, err = b.client.RestoreObject(ctx, &input, c.applyOptions)
	}
	if code := getErrorCode(err); code == "RestoreAlreadyInProgress" || code == "ObjectAlreadyInActiveTierError" {
		return nil
	}
	// An upgrade must have the Days of the retrieval in progress, which no response reveals. That retrieval continues.
	if info.Availability == store.Retrieving && errors.Is(c.wrapError(err), store.ErrRejected) {
		return nil
	}
	return c.wrapError(err)
}
