package s3_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func versionedBucket(t *testing.T, endpoint *sandbox.Endpoint) store.Store {
	t.Helper()
	s, client := emptyBucket(t, endpoint)
	_, err := client.PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
		Bucket:                  aws.String(s.Root().Bucket()),
		VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
	})
	storetest.Must(t, err)
	return s
}

// moto honours the condition of a single delete and ignores that of a batch.
func TestMoto(t *testing.T) {
	t.Parallel()
	moto := sandbox.MotoS3(t)
	storetest.RunConformance(t, func(t *testing.T) store.Store { s, _ := emptyBucket(t, moto); return s },
		storetest.ConcurrentWriters)
	storetest.CheckRemoval(t, versionedBucket(t, moto))
	storetest.CheckConditionalDelete(t, versionedBucket(t, moto))

	s := versionedBucket(t, moto)
	storetest.Put(t, s, "source", "x")
	storetest.AssertDeleted(t, storetest.NewDeleter(t, s).Delete(t.Context(), storetest.ReadArchived(t, s, "source")))
	storetest.AssertEqual(t, "versions", storetest.ListKeys(t, s, store.ListQuery{Versions: true}), nil)

	_, err := s.Put(t.Context(), "cold", []byte("ice"), store.PutOptions{StorageClass: policy.Glacier})
	storetest.Must(t, err)
	_, _, err = s.Get(t.Context(), store.Ref{Key: "cold"})
	storetest.AssertError(t, err, store.ErrOffline)
	storetest.Must(t, store.RequestRetrieval(t.Context(), s, "cold", policy.TierBulk, 1))
	storetest.AssertBody(t, s, "cold", []byte("ice"))
}

// MinIO ignores the condition of every delete.
func TestMinIO(t *testing.T) {
	t.Parallel()
	minio := sandbox.MinIO(t)
	storetest.RunConformance(t, func(t *testing.T) store.Store { s, _ := emptyBucket(t, minio); return s },
		storetest.ConcurrentWriters, storetest.ConditionalDelete)
	storetest.CheckRemoval(t, versionedBucket(t, minio))

	plain, _ := emptyBucket(t, minio)
	for _, s := range []store.Store{plain, versionedBucket(t, minio)} {
		_, err := store.NewDeleter(t.Context(), s, "logs/")
		storetest.AssertError(t, err, store.ErrUnsafeDelete, "ignores the condition")
		storetest.AssertEqual(t, "what the probe left", storetest.ListKeys(t, s, store.ListQuery{Versions: true}), nil)
	}
	_, err := plain.Put(t.Context(), "cold", nil, store.PutOptions{StorageClass: policy.Glacier})
	storetest.AssertError(t, err, store.ErrUnsupported, "STANDARD")
	_, err = plain.Put(t.Context(), "a//b", nil, store.PutOptions{})
	storetest.AssertError(t, err, store.ErrInvalidKey)
}

// emptyBucket makes a bucket in a store that is not the sandbox's own.
func emptyBucket(t *testing.T, endpoint *sandbox.Endpoint) (store.Store, *s3.Client) {
	t.Helper()
	name := "b" + strings.ToLower(rand.Text())
	client := s3.NewFromConfig(endpoint.Config())
	_, err := client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &name})
	storetest.Must(t, err)
	return openStore(t, opener.New(endpoint.Config(), opener.Options{}), address.S3(name, "")), client
}
