package s3server_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// deleteBatch returns the error code of each key that failed.
func (f fixture) deleteBatch(objects ...types.ObjectIdentifier) map[string]string {
	out := newResult(f.client.DeleteObjects(f.Context(), &s3.DeleteObjectsInput{Bucket: bucket, Delete: &types.Delete{Objects: objects}})).assertSuccess(f)
	codes := map[string]string{}
	for _, failure := range out.Errors {
		codes[*failure.Key] = *failure.Code
	}
	assertEqual(f, len(out.Deleted)+len(codes), len(objects))
	return codes
}

func TestDeletesHonourTheirConditions(t *testing.T) {
	runOnEachTransport(t, func(f fixture) {
		etag := f.bucket.PutBytes(*key, []byte("a")).ETag
		f.bucket.PutBytes("changed", []byte("b"))
		f.deleteObject(s3.DeleteObjectInput{IfMatch: aws.String("other")}).assertErrorCode(f, "PreconditionFailed")
		f.deleteObject(s3.DeleteObjectInput{IfMatch: &etag, VersionId: aws.String("null")}).assertErrorCode(f, "NotImplemented")
		assertEqual(f, f.deleteBatch(
			types.ObjectIdentifier{Key: key, ETag: &etag},
			types.ObjectIdentifier{Key: aws.String("changed"), ETag: &etag},
			types.ObjectIdentifier{Key: aws.String("absent"), ETag: &etag},
			types.ObjectIdentifier{Key: aws.String("absent, no condition")},
		), map[string]string{"changed": "PreconditionFailed", "absent": "NoSuchKey"})
		assertEqual(f, f.bucket.Keys(""), []string{"changed"})
		f.deleteObject(s3.DeleteObjectInput{IfMatch: &etag}).assertErrorCode(f, "NoSuchKey")
	})
}

func TestConditionsCanBeIgnored(t *testing.T) {
	f := newFixture(t)
	wrong := aws.String("other")
	f.server.Configure(func(o *s3server.Options) { o.IgnoreDeleteConditions = s3server.InBatches })
	f.bucket.PutBytes(*key, nil)
	f.deleteObject(s3.DeleteObjectInput{IfMatch: wrong}).assertErrorCode(f, "PreconditionFailed")
	f.deleteBatch(types.ObjectIdentifier{Key: key, ETag: wrong})
	assertEqual(f, f.bucket.Keys(""), nil)

	f.server.Configure(func(o *s3server.Options) { o.IgnoreDeleteConditions = s3server.Everywhere })
	f.bucket.PutBytes(*key, nil)
	f.deleteObject(s3.DeleteObjectInput{IfMatch: wrong}).assertSuccess(f)
	assertEqual(f, f.bucket.Keys(""), nil)
}

func TestVersionsMarkersAndTheNullVersion(t *testing.T) {
	f := newFixture(t)
	assertEqual(f, f.putObject(s3.PutObjectInput{}, "before").assertSuccess(f).VersionId, nil)
	f.setVersioning(s3server.Enabled)
	assertEqual(f, *f.headObject().assertSuccess(f).VersionId, "null")
	second := f.putObject(s3.PutObjectInput{}, "second").assertSuccess(f)
	marker := f.deleteObject(s3.DeleteObjectInput{}).assertSuccess(f)
	f.getObject(s3.GetObjectInput{}).assertErrorCode(f, "NoSuchKey")
	f.getObject(s3.GetObjectInput{VersionId: marker.VersionId}).assertErrorCode(f, "MethodNotAllowed")
	assertEqual(f, f.getObject(s3.GetObjectInput{VersionId: second.VersionId}).assertSuccess(f), "second")

	f.deleteObject(s3.DeleteObjectInput{VersionId: second.VersionId}).assertSuccess(f)
	f.deleteObject(s3.DeleteObjectInput{VersionId: marker.VersionId}).assertSuccess(f)
	assertEqual(f, f.getObject(s3.GetObjectInput{}).assertSuccess(f), "before")

	f.setVersioning(s3server.Suspended)
	f.deleteObject(s3.DeleteObjectInput{}).assertSuccess(f)
	left := f.bucket.Versions("")
	assertEqual(f, len(left) == 1 && left[0].DeleteMarker && left[0].Version == "null", true)
}

func TestLockedVersionOutlastsDeletes(t *testing.T) {
	f := newFixture(t)
	locked := s3.PutObjectInput{ObjectLockMode: "COMPLIANCE", ObjectLockRetainUntilDate: aws.Time(time.Now().Add(time.Hour))}
	f.putObject(locked, "").assertErrorCode(f, "InvalidRequest")
	f.bucket.Configure(func(c *s3server.BucketConfig) { c.ObjectLock, c.Versioning = true, s3server.Enabled })
	byID := s3.DeleteObjectInput{VersionId: f.putObject(locked, "").assertSuccess(f).VersionId}
	assertEqual(f, f.headObject().assertSuccess(f).ObjectLockMode, types.ObjectLockModeCompliance)
	f.deleteObject(s3.DeleteObjectInput{}).assertSuccess(f)
	f.deleteObject(byID).assertErrorCode(f, "AccessDenied")
	f.server.Clock.Advance(2 * time.Hour)
	f.deleteObject(byID).assertSuccess(f)
}
