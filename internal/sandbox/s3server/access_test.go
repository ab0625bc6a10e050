package s3server_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func TestSignaturesAreVerified(t *testing.T) {
	for code, provider := range map[string]aws.CredentialsProvider{
		"SignatureDoesNotMatch": credentials.NewStaticCredentialsProvider(s3server.AccessKey, "mistyped", ""),
		"AccessDenied":          aws.AnonymousCredentials{},
	} {
		f := newFixture(t, func(o *s3.Options) { o.Credentials = provider })
		f.getObject(s3.GetObjectInput{}).assertErrorCode(f, code)
	}
}

func TestWrongRegionIsToldTheRightOne(t *testing.T) {
	f := newFixture(t)
	f.bucket.Configure(func(c *s3server.BucketConfig) { c.Region = "eu-west-1" })
	reply, ok := errors.AsType[*smithyhttp.ResponseError](f.headObject().err)
	assertEqual(f, ok && reply.HTTPStatusCode() == 301, true)
	assertEqual(f, reply.Response.Header.Get("X-Amz-Bucket-Region"), "eu-west-1")
	location := newResult(f.client.GetBucketLocation(t.Context(), &s3.GetBucketLocationInput{Bucket: bucket})).assertSuccess(f)
	assertEqual(f, location.LocationConstraint, types.BucketLocationConstraintEuWest1)
}

func TestPayerAndOwnerAreChecked(t *testing.T) {
	f := newFixture(t)
	f.bucket.PutBytes(*key, nil)
	f.bucket.Configure(func(c *s3server.BucketConfig) { c.RequesterPays = true })
	f.getObject(s3.GetObjectInput{}).assertErrorCode(f, "AccessDenied")
	f.getObject(s3.GetObjectInput{RequestPayer: "requester", ExpectedBucketOwner: aws.String("999999999999")}).assertErrorCode(f, "AccessDenied")
	f.getObject(s3.GetObjectInput{RequestPayer: "requester", ExpectedBucketOwner: aws.String(s3server.Account)}).assertSuccess(f)
}

func (f fixture) allowActions(actions ...string) {
	f.server.Configure(func(o *s3server.Options) {
		o.Authorize = func(a s3server.Access) bool { return slices.Contains(actions, a.Action) }
	})
}

func TestMissingPermissionsDenyOrOmit(t *testing.T) {
	f := newFixture(t)
	f.allowActions("s3:GetObject")
	f.getObject(s3.GetObjectInput{}).assertErrorCode(f, "AccessDenied")
	etag := f.bucket.Put(s3server.Object{Key: *key, Tags: map[string]string{"a": "b"}}).ETag
	assertEqual(f, f.headObject().assertSuccess(f).TagCount, nil)
	f.getObject(s3.GetObjectInput{VersionId: aws.String("null")}).assertErrorCode(f, "AccessDenied")

	f.allowActions("s3:DeleteObject")
	assertEqual(f, f.deleteBatch(types.ObjectIdentifier{Key: key, ETag: &etag}), map[string]string{*key: "AccessDenied"})
}

func TestAuthorizeSeesTheListedPrefix(t *testing.T) {
	f := newFixture(t)
	var asked s3server.Access
	f.server.Configure(func(o *s3server.Options) {
		o.Authorize = func(a s3server.Access) bool { asked = a; return true }
	})
	newResult(f.client.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: bucket, Prefix: aws.String("logs/")})).assertSuccess(f)
	assertEqual(f, asked, s3server.Access{
		AccessKey: s3server.AccessKey, Op: s3server.ListObjectsV2, Action: "s3:ListBucket", Resource: "arn:aws:s3:::bucket",
		Prefix: "logs/", HasPrefix: true,
	})
}

func TestBucketSettingsAreKept(t *testing.T) {
	f := newFixture(t)
	ctx, name := t.Context(), aws.String("made")
	newResult(f.client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: name})).assertSuccess(f)
	lifecycle := &s3.GetBucketLifecycleConfigurationInput{Bucket: name}
	newResult(f.client.GetBucketLifecycleConfiguration(ctx, lifecycle)).assertErrorCode(f, "NoSuchLifecycleConfiguration")
	newResult(f.client.PutBucketLifecycleConfiguration(ctx, &s3.PutBucketLifecycleConfigurationInput{
		Bucket: name, LifecycleConfiguration: &types.BucketLifecycleConfiguration{
			Rules: []types.LifecycleRule{{Status: "Enabled", Expiration: &types.LifecycleExpiration{Days: aws.Int32(7)}}},
		},
	})).assertSuccess(f)
	assertEqual(f, *newResult(f.client.GetBucketLifecycleConfiguration(ctx, lifecycle)).assertSuccess(f).Rules[0].Expiration.Days, 7)

	newResult(f.client.PutBucketVersioning(ctx, &s3.PutBucketVersioningInput{
		Bucket: name, VersioningConfiguration: &types.VersioningConfiguration{Status: "Enabled"},
	})).assertSuccess(f)
	assertEqual(f, newResult(f.client.GetBucketVersioning(ctx, &s3.GetBucketVersioningInput{Bucket: name})).assertSuccess(f).Status, "Enabled")

	f.server.Bucket(*name).Configure(func(c *s3server.BucketConfig) { c.KMSKey = "kms-key" })
	encryption := newResult(f.client.GetBucketEncryption(ctx, &s3.GetBucketEncryptionInput{Bucket: name})).assertSuccess(f)
	assertEqual(f, *encryption.ServerSideEncryptionConfiguration.Rules[0].ApplyServerSideEncryptionByDefault.KMSMasterKeyID, "kms-key")

	newResult(f.client.DeleteBucketMetricsConfiguration(ctx, &s3.DeleteBucketMetricsConfigurationInput{Bucket: name, Id: key})).assertErrorCode(f, "NotImplemented")
	assertEqual(f, f.server.Buckets(), []string{"bucket", "made"})
}
