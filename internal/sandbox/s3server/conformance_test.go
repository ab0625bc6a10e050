package s3server_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func TestMetadataIsReturnedAsQWordsForTextAndBWordsForControlCharacters(t *testing.T) {
	f := newFixture(t)
	f.putObject(s3.PutObjectInput{Metadata: map[string]string{
		"text": "=?UTF-8?B?Wm/DqyBhX2I/?=", "control": "=?UTF-8?Q?=01=02?=", "ascii": "=?UTF-8?Q?a_b?=", "tab": "a\tb",
	}}, "").assertSuccess(f)
	assertEqual(f, f.headObject().assertSuccess(f).Metadata, map[string]string{
		"text": "=?UTF-8?Q?Zo=C3=AB_a=5Fb=3F?=", "control": "=?UTF-8?B?AQI=?=", "ascii": "a b", "tab": "a\tb",
	})
}

func TestListingsEchoTheirMarkers(t *testing.T) {
	f := newFixture(t)
	f.bucket.PutBytes("b", nil)
	f.bucket.PutBytes("c", nil)
	in := &s3.ListObjectsV2Input{Bucket: bucket, StartAfter: aws.String("a"), MaxKeys: aws.Int32(1)}
	first := newResult(f.client.ListObjectsV2(f.Context(), in)).assertSuccess(f)
	assertEqual(f, first.StartAfter, in.StartAfter)
	in.ContinuationToken = first.NextContinuationToken
	assertEqual(f, newResult(f.client.ListObjectsV2(f.Context(), in)).assertSuccess(f).ContinuationToken, in.ContinuationToken)

	versions := newResult(f.client.ListObjectVersions(f.Context(), &s3.ListObjectVersionsInput{Bucket: bucket, KeyMarker: key})).assertSuccess(f)
	assertEqual(f, versions.KeyMarker, key)

	uploadID := f.uploadParts("").UploadId
	uploads := newResult(f.client.ListMultipartUploads(f.Context(), &s3.ListMultipartUploadsInput{Bucket: bucket})).assertSuccess(f)
	assertEqual(f, []*string{uploads.NextKeyMarker, uploads.NextUploadIdMarker}, []*string{key, uploadID})
	assertEqual(f, *uploads.IsTruncated, false)
}

func TestInvalidArgumentsGetTheErrorCodesOfS3(t *testing.T) {
	f := newFixture(t)
	etag := f.bucket.PutBytes(*key, nil).ETag
	f.putObject(s3.PutObjectInput{IfMatch: aws.String("*")}, "").assertErrorCode(f, "NotImplemented")
	f.putObject(s3.PutObjectInput{IfMatch: &etag, IfNoneMatch: aws.String("*")}, "").assertErrorCode(f, "NotImplemented")
	f.putObject(s3.PutObjectInput{ContentMD5: aws.String("AAAA")}, "").assertErrorCode(f, "InvalidDigest")
	newResult(f.client.ListObjectsV2(f.Context(), &s3.ListObjectsV2Input{Bucket: bucket, EncodingType: "xml"})).assertErrorCode(f, "InvalidArgument")

	versionID := aws.String("version")
	f.getObject(s3.GetObjectInput{VersionId: versionID}).assertErrorCode(f, "InvalidArgument")
	f.deleteObject(s3.DeleteObjectInput{VersionId: versionID}).assertErrorCode(f, "InvalidArgument")
	batch := newResult(f.client.DeleteObjects(f.Context(), &s3.DeleteObjectsInput{
		Bucket: bucket, Delete: &types.Delete{Objects: []types.ObjectIdentifier{{Key: key, VersionId: versionID}}},
	})).assertSuccess(f)
	assertEqual(f, *batch.Errors[0].Code, "NoSuchVersion")
}

func TestTagsOfAKeyBehindADeleteMarkerAreMethodNotAllowed(t *testing.T) {
	f := newFixture(t)
	f.setVersioning(s3server.Enabled)
	f.bucket.PutBytes(*key, nil)
	f.bucket.Delete(*key)
	newResult(f.client.GetObjectTagging(f.Context(), &s3.GetObjectTaggingInput{Bucket: bucket, Key: key})).assertErrorCode(f, "MethodNotAllowed")
	newResult(f.client.GetObjectAcl(f.Context(), &s3.GetObjectAclInput{Bucket: bucket, Key: key})).assertErrorCode(f, "NoSuchKey")
}

func TestTheServiceRootAllowsOnlyGet(t *testing.T) {
	f := newFixture(t)
	assertEqual(f, *newResult(f.client.ListBuckets(f.Context(), nil)).assertSuccess(f).Buckets[0].Name, *bucket)
	for _, method := range []string{http.MethodHead, http.MethodPost, http.MethodPut, http.MethodDelete} {
		response := httptest.NewRecorder()
		f.server.ServeHTTP(response, httptest.NewRequest(method, "/", nil))
		assertEqual(f, response.Code, http.StatusMethodNotAllowed)
		assertEqual(f, response.Header().Get("Allow"), http.MethodGet)
		assertEqual(f, strings.Contains(response.Body.String(), "<Code>MethodNotAllowed</Code>"), method != http.MethodHead)
	}
}

func TestADefaultRetentionIsStoredAndLocksNewVersions(t *testing.T) {
	const day = 24 * time.Hour
	f := newFixture(t)
	f.setVersioning(s3server.Enabled)
	f.server.Clock.Freeze()
	putRule := func(rule *types.ObjectLockRule) result[*s3.PutObjectLockConfigurationOutput] {
		return newResult(f.client.PutObjectLockConfiguration(f.Context(), &s3.PutObjectLockConfigurationInput{
			Bucket: bucket, ObjectLockConfiguration: &types.ObjectLockConfiguration{ObjectLockEnabled: "Enabled", Rule: rule},
		}))
	}
	getRule := func() *types.ObjectLockRule {
		input := &s3.GetObjectLockConfigurationInput{Bucket: bucket}
		return newResult(f.client.GetObjectLockConfiguration(f.Context(), input)).assertSuccess(f).ObjectLockConfiguration.Rule
	}
	for period, retention := range map[time.Duration]types.DefaultRetention{
		3 * day:   {Mode: "GOVERNANCE", Days: aws.Int32(3)},
		730 * day: {Mode: "COMPLIANCE", Years: aws.Int32(2)},
	} {
		putRule(&types.ObjectLockRule{DefaultRetention: &retention}).assertSuccess(f)
		for _, invalid := range []types.DefaultRetention{
			{Mode: "COMPLIANCE"}, {Days: aws.Int32(1)}, {Mode: "COMPLIANCE", Days: aws.Int32(-1)},
			{Mode: "COMPLIANCE", Years: aws.Int32(101)}, {Mode: "COMPLIANCE", Days: aws.Int32(1), Years: aws.Int32(1)},
		} {
			putRule(&types.ObjectLockRule{DefaultRetention: &invalid}).assertErrorCode(f, "MalformedXML")
		}
		rule := getRule()
		assertEqual(f, rule != nil, true)
		stored := rule.DefaultRetention
		assertEqual(f, stored.Mode, retention.Mode)
		assertEqual(f, []*int32{stored.Days, stored.Years}, []*int32{retention.Days, retention.Years})
		f.putObject(s3.PutObjectInput{}, "locked").assertSuccess(f)
		object, _ := f.bucket.Get(*key)
		assertEqual(f, object.LockMode, string(retention.Mode))
		assertEqual(f, object.LockUntil.Sub(f.server.Clock.Now()), period)
	}
	putRule(nil).assertSuccess(f)
	assertEqual(f, getRule() == nil, true)
	f.putObject(s3.PutObjectInput{}, "not locked").assertSuccess(f)
	assertEqual(f, f.headObject().assertSuccess(f).ObjectLockMode, "")
}
