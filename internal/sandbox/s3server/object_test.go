package s3server_test

import (
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func TestAnyLegalKeyIsItsOwnObject(t *testing.T) {
	keys := []string{
		"x//y", "x/y", "/lead", "a/../b", ".", "a", "a/b", "dir/", strings.Repeat("k", 1024), "a b", "a+b", "a%2Bb",
		"x[1]", "a?b#c", "caf\u00e9", "cafe\u0301", "x\x10y", "x\uFFFDy", "line\nbreak", `<&">`,
	}
	runOnEachTransport(t, func(f fixture) {
		for _, key := range keys {
			f.putObject(s3.PutObjectInput{Key: &key}, key).assertSuccess(f)
		}
		for _, key := range keys {
			assertEqual(f, f.getObject(s3.GetObjectInput{Key: &key}).assertSuccess(f), key)
		}
		page := newResult(f.client.ListObjectsV2(f.Context(), &s3.ListObjectsV2Input{Bucket: bucket, EncodingType: "url"})).assertSuccess(f)
		var listed []string
		for _, object := range page.Contents {
			listed = append(listed, newResult(url.QueryUnescape(*object.Key)).assertSuccess(f))
		}
		assertEqual(f, listed, slices.Sorted(slices.Values(keys)))
		if _, err := f.client.ListObjectsV2(f.Context(), &s3.ListObjectsV2Input{Bucket: bucket}); err == nil {
			f.Error("a control character did not break a listing without encoding")
		}
		f.putObject(s3.PutObjectInput{Key: aws.String(strings.Repeat("k", 1025))}, "").assertErrorCode(f, "KeyTooLongError")
	})
}

func TestHeadersMetadataAndTagsRoundTrip(t *testing.T) {
	runOnEachTransport(t, func(f fixture) {
		f.putObject(s3.PutObjectInput{
			ContentEncoding: aws.String("gzip"), ContentType: aws.String("text/plain"), Tagging: aws.String("team=a+b&x="),
			Metadata: map[string]string{"Plain": "two  spaces", "word": "=?UTF-8?Q?caf=C3=A9?=", "empty": ""},
		}, "not really gzip").assertSuccess(f)
		head := f.headObject().assertSuccess(f)
		assertEqual(f, []string{*head.ContentEncoding, *head.ContentType}, []string{"gzip", "text/plain"})
		assertEqual(f, head.Metadata, map[string]string{"plain": "two  spaces", "word": "=?UTF-8?Q?caf=C3=A9?=", "empty": ""})
		assertEqual(f, *head.TagCount, 2)
		tags := newResult(f.client.GetObjectTagging(f.Context(), &s3.GetObjectTaggingInput{Bucket: bucket, Key: key})).assertSuccess(f)
		assertEqual(f, *tags.TagSet[0].Value, "a b")
		f.putObject(s3.PutObjectInput{Metadata: map[string]string{"big": strings.Repeat("x", 2046)}}, "").assertErrorCode(f, "MetadataTooLarge")
	})
}

func TestWrongDigestsAreRejected(t *testing.T) {
	runOnEachTransport(t, func(f fixture) {
		f.putObject(s3.PutObjectInput{ContentMD5: aws.String("1B2M2Y8AsgTpgAmY7PhCfg==")}, "123456789").assertErrorCode(f, "BadDigest")
		f.putObject(s3.PutObjectInput{ChecksumCRC64NVME: aws.String("AAAAAAAAAAA=")}, "123456789").assertErrorCode(f, "BadDigest")
		assertEqual(f, f.bucket.Keys(""), nil)
		// The catalogued check value of CRC-64/NVME is ae8b14860a799888.
		out := f.putObject(s3.PutObjectInput{ChecksumAlgorithm: types.ChecksumAlgorithmCrc64nvme}, "123456789").assertSuccess(f)
		assertEqual(f, []string{*out.ChecksumCRC64NVME, *out.ETag}, []string{"rosUhgp5mIg=", `"25f9e794323b453885f5181f1b624d0b"`})
	})
}

func TestStreamedBodyHasItsTrailerChecked(t *testing.T) {
	f := newFixture(t)
	stream := io.MultiReader(strings.NewReader(strings.Repeat("x", 200_000)))
	newResult(f.client.PutObject(f.Context(), &s3.PutObjectInput{Bucket: bucket, Key: key, Body: stream, ContentLength: aws.Int64(200_000)})).assertSuccess(f)
	stored, _ := f.bucket.Get(*key)
	assertEqual(f, stored.Size, 200_000)
	assertEqual(f, stored.Headers["Content-Encoding"], "")
	assertEqual(f, strings.HasPrefix(stored.Checksum, "CRC32:"), true)
}

func TestCorruptionFailsChecksumValidation(t *testing.T) {
	f := newFixture(t)
	f.bucket.PutBytes(*key, []byte("sound"))
	f.bucket.Update(*key, func(o *s3server.Object) { o.Body[0] ^= 1 })
	if err := f.getObject(s3.GetObjectInput{}).err; err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Fatalf("got %v, expected a checksum error", err)
	}
}

func TestRanges(t *testing.T) {
	f := newFixture(t)
	f.bucket.PutParts(s3server.Object{Key: *key}, [][]byte{[]byte("012"), []byte("345"), []byte("6789")})
	for header, expected := range map[string]string{
		"bytes=2-6": "23456", "bytes=8-": "89", "bytes=-3": "789", "bytes=7-99": "789", "bytes=5-2": "0123456789",
	} {
		assertEqual(f, f.getObject(s3.GetObjectInput{Range: &header}).assertSuccess(f), expected)
	}
	f.getObject(s3.GetObjectInput{Range: aws.String("bytes=10-")}).assertErrorCode(f, "InvalidRange")
}

func TestConditionalReadsAndWrites(t *testing.T) {
	f := newFixture(t)
	f.setVersioning(s3server.Enabled)
	absent := s3.PutObjectInput{IfNoneMatch: aws.String("*")}
	first := f.putObject(absent, "first").assertSuccess(f)
	f.putObject(absent, "second").assertErrorCode(f, "PreconditionFailed")
	f.putObject(s3.PutObjectInput{IfMatch: first.ETag}, "second").assertSuccess(f)
	f.putObject(s3.PutObjectInput{IfMatch: first.ETag}, "third").assertErrorCode(f, "PreconditionFailed")
	f.getObject(s3.GetObjectInput{IfMatch: first.ETag}).assertErrorCode(f, "PreconditionFailed")
	f.bucket.Delete(*key)
	f.putObject(s3.PutObjectInput{IfMatch: first.ETag}, "third").assertErrorCode(f, "NoSuchKey")
	f.putObject(absent, "third").assertSuccess(f)
}

func TestCopyKeepsAttributesAndRecomputesChecksum(t *testing.T) {
	f := newFixture(t)
	source := f.server.CreateBucket("source").Put(s3server.Object{
		Key: "a b+c", Body: []byte("abc"), Metadata: map[string]string{"m": "1"}, Tags: map[string]string{"t": "2"},
	})
	in := &s3.CopyObjectInput{
		Bucket: bucket, Key: key, CopySource: aws.String("source/a%20b%2Bc"), CopySourceIfMatch: aws.String("other"),
		ChecksumAlgorithm: types.ChecksumAlgorithmSha256, StorageClass: types.StorageClassGlacier,
	}
	newResult(f.client.CopyObject(f.Context(), in)).assertErrorCode(f, "PreconditionFailed")
	in.CopySourceIfMatch = &source.ETag
	out := newResult(f.client.CopyObject(f.Context(), in)).assertSuccess(f)
	assertEqual(f, *out.CopyObjectResult.ChecksumSHA256, "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0=")
	copied, _ := f.bucket.Get(*key)
	assertEqual(f, []map[string]string{copied.Metadata, copied.Tags}, []map[string]string{source.Metadata, source.Tags})
	assertEqual(f, f.server.Counts().Created, map[string]int64{"GLACIER": 1})
}

func TestEncryption(t *testing.T) {
	f := newFixture(t)
	f.bucket.Put(s3server.Object{Key: *key, Body: []byte("secret"), CustomerKeyMD5: "digest"})
	f.getObject(s3.GetObjectInput{}).assertErrorCode(f, "InvalidRequest")
	assertEqual(f, f.getObject(s3.GetObjectInput{SSECustomerKeyMD5: aws.String("digest")}).assertSuccess(f), "secret")

	f.bucket.Configure(func(c *s3server.BucketConfig) { c.KMSKey = "kms-key" })
	first, second := f.putObject(s3.PutObjectInput{}, "same").assertSuccess(f), f.putObject(s3.PutObjectInput{}, "same").assertSuccess(f)
	assertEqual(f, *first.ETag == *second.ETag, false)
	assertEqual(f, *f.headObject().assertSuccess(f).SSEKMSKeyId, "kms-key")
}

func TestACLsShowOnlyWhereOwnershipAllows(t *testing.T) {
	f := newFixture(t)
	public := s3.PutObjectInput{ACL: types.ObjectCannedACLPublicRead}
	grants := func() int {
		return len(newResult(f.client.GetObjectAcl(f.Context(), &s3.GetObjectAclInput{Bucket: bucket, Key: key})).assertSuccess(f).Grants)
	}
	f.putObject(public, "").assertErrorCode(f, "AccessControlListNotSupported")
	f.bucket.Configure(func(c *s3server.BucketConfig) { c.Ownership = "ObjectWriter" })
	f.putObject(public, "").assertSuccess(f)
	assertEqual(f, grants(), 2)
	f.bucket.Configure(func(c *s3server.BucketConfig) { c.Ownership = s3server.OwnerEnforced })
	assertEqual(f, grants(), 1)
}

func TestAnnotationsAreDeletedWithTheObject(t *testing.T) {
	f := newFixture(t)
	list := func() []types.AnnotationEntry {
		return newResult(f.client.ListObjectAnnotations(f.Context(), &s3.ListObjectAnnotationsInput{Bucket: bucket, Key: key})).assertSuccess(f).Annotations
	}
	f.bucket.PutBytes(*key, nil)
	newResult(f.client.PutObjectAnnotation(f.Context(), &s3.PutObjectAnnotationInput{
		Bucket: bucket, Key: key, AnnotationName: aws.String("note"), AnnotationPayload: strings.NewReader("text"),
	})).assertSuccess(f)
	assertEqual(f, *list()[0].AnnotationName, "note")
	f.bucket.PutBytes(*key, nil)
	assertEqual(f, len(list()), 0)
}

func (f fixture) restoreObject(tier types.Tier, days *int32) result[*s3.RestoreObjectOutput] {
	return newResult(f.client.RestoreObject(f.Context(), &s3.RestoreObjectInput{
		Bucket: bucket, Key: key,
		RestoreRequest: &types.RestoreRequest{Days: days, GlacierJobParameters: &types.GlacierJobParameters{Tier: tier}},
	}))
}

func TestRetrievalTakesTimeAndExpires(t *testing.T) {
	f := newFixture(t)
	f.server.Clock.Freeze()
	f.server.Clock.Set(time.Date(2030, 1, 1, 6, 0, 0, 0, time.UTC))
	f.putObject(s3.PutObjectInput{StorageClass: types.StorageClassDeepArchive}, "cold").assertSuccess(f)
	f.getObject(s3.GetObjectInput{}).assertErrorCode(f, "InvalidObjectState")
	f.restoreObject(types.TierExpedited, aws.Int32(1)).assertErrorCode(f, "InvalidArgument")
	f.restoreObject(types.TierBulk, aws.Int32(1)).assertSuccess(f)
	f.restoreObject(types.TierBulk, aws.Int32(1)).assertErrorCode(f, "RestoreAlreadyInProgress")
	f.restoreObject(types.TierStandard, aws.Int32(1)).assertSuccess(f)
	assertEqual(f, *f.headObject().assertSuccess(f).Restore, `ongoing-request="true"`)
	f.getObject(s3.GetObjectInput{}).assertErrorCode(f, "InvalidObjectState")

	f.server.Clock.Advance(12 * time.Hour)
	assertEqual(f, *f.headObject().assertSuccess(f).Restore, `ongoing-request="false", expiry-date="Thu, 03 Jan 2030 00:00:00 GMT"`)
	assertEqual(f, f.getObject(s3.GetObjectInput{}).assertSuccess(f), "cold")

	f.server.Clock.Advance(30 * time.Hour)
	assertEqual(f, f.headObject().assertSuccess(f).Restore, nil)
	f.getObject(s3.GetObjectInput{}).assertErrorCode(f, "InvalidObjectState")
}

func TestArchiveTierRetrievalIsPermanent(t *testing.T) {
	f := newFixture(t)
	f.bucket.Put(s3server.Object{Key: *key, Body: []byte("cold"), StorageClass: "INTELLIGENT_TIERING", ArchiveStatus: "ARCHIVE_ACCESS"})
	assertEqual(f, f.headObject().assertSuccess(f).ArchiveStatus, types.ArchiveStatusArchiveAccess)
	f.restoreObject(types.TierStandard, aws.Int32(1)).assertErrorCode(f, "InvalidArgument")
	f.restoreObject(types.TierStandard, nil).assertSuccess(f)
	f.server.Clock.Advance(30 * 24 * time.Hour)
	assertEqual(f, f.getObject(s3.GetObjectInput{}).assertSuccess(f), "cold")
	f.restoreObject(types.TierStandard, nil).assertErrorCode(f, "InvalidObjectState")
}
