package s3server_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

var fullPart = bytes.Repeat([]byte("x"), 5<<20)

// uploadParts sends parts, and returns the request that completes them.
func (f fixture) uploadParts(algorithm types.ChecksumAlgorithm, parts ...[]byte) s3.CompleteMultipartUploadInput {
	id := newResult(f.client.CreateMultipartUpload(f.Context(), &s3.CreateMultipartUploadInput{
		Bucket: bucket, Key: key, ChecksumAlgorithm: algorithm,
	})).assertSuccess(f).UploadId
	var sent types.CompletedMultipartUpload
	for i, body := range parts {
		number := aws.Int32(int32(i + 1))
		part := newResult(f.client.UploadPart(f.Context(), &s3.UploadPartInput{
			Bucket: bucket, Key: key, UploadId: id, PartNumber: number, Body: bytes.NewReader(body), ChecksumAlgorithm: algorithm,
		})).assertSuccess(f)
		sent.Parts = append(sent.Parts, types.CompletedPart{
			PartNumber: number, ETag: part.ETag, ChecksumCRC64NVME: part.ChecksumCRC64NVME, ChecksumSHA256: part.ChecksumSHA256,
		})
	}
	return s3.CompleteMultipartUploadInput{Bucket: bucket, Key: key, UploadId: id, MultipartUpload: &sent}
}

func (f fixture) completeUpload(in s3.CompleteMultipartUploadInput) result[*s3.CompleteMultipartUploadOutput] {
	return newResult(f.client.CompleteMultipartUpload(f.Context(), &in))
}

func TestCompleteChecksTheWholeObject(t *testing.T) {
	runOnEachTransport(t, func(f fixture) {
		whole := f.bucket.PutBytes(*key, append(bytes.Clone(fullPart), "end"...))
		right := f.uploadParts(types.ChecksumAlgorithmCrc64nvme, fullPart, []byte("end"))
		right.ChecksumCRC64NVME, right.MpuObjectSize = aws.String(strings.TrimPrefix(whole.Checksum, "CRC64NVME:")), &whole.Size
		wrongSum, wrongSize, taken := right, right, right
		wrongSum.ChecksumCRC64NVME, wrongSize.MpuObjectSize, taken.IfNoneMatch = aws.String("AAAAAAAAAAA="), aws.Int64(1), aws.String("*")
		f.completeUpload(wrongSum).assertErrorCode(f, "BadDigest")
		f.completeUpload(wrongSize).assertErrorCode(f, "InvalidRequest")
		f.completeUpload(taken).assertErrorCode(f, "PreconditionFailed")
		assertEqual(f, strings.HasSuffix(*f.completeUpload(right).assertSuccess(f).ETag, `-2"`), true)
		assertEqual(f, f.getObject(s3.GetObjectInput{}).assertSuccess(f) == string(whole.Body), true)

		attributes := newResult(f.client.GetObjectAttributes(f.Context(), &s3.GetObjectAttributesInput{
			Bucket: bucket, Key: key, ObjectAttributes: []types.ObjectAttributes{"Checksum", "ObjectSize"},
		})).assertSuccess(f)
		assertEqual(f, attributes.Checksum.ChecksumCRC64NVME, right.ChecksumCRC64NVME)
		assertEqual(f, *attributes.ObjectSize, whole.Size)
	})
}

func TestRepeatedCompletionReturnsTheFirstResult(t *testing.T) {
	f := newFixture(t)
	f.setVersioning(s3server.Enabled)
	request := f.uploadParts("", []byte("body"))
	request.IfNoneMatch = aws.String("*")
	first := f.completeUpload(request).assertSuccess(f)
	second := f.completeUpload(request).assertSuccess(f)
	assertEqual(f, []*string{second.ETag, second.VersionId, second.Key}, []*string{first.ETag, first.VersionId, key})
	assertEqual(f, len(f.bucket.Versions("")), 1)

	f.bucket.DeleteVersion(*key, *first.VersionId)
	f.completeUpload(request).assertErrorCode(f, "NoSuchUpload")
}

func TestConditionalCompletionConflictsWithAChangeDuringTheUpload(t *testing.T) {
	f := newFixture(t)
	etag := f.bucket.PutBytes(*key, nil).ETag
	ifMatch := f.uploadParts("", []byte("body"))
	ifMatch.IfMatch = &etag
	f.bucket.PutBytes(*key, nil)
	f.completeUpload(ifMatch).assertErrorCode(f, "ConditionalRequestConflict")

	ifAbsent := f.uploadParts("", []byte("body"))
	ifAbsent.IfNoneMatch = aws.String("*")
	f.bucket.Delete(*key)
	f.completeUpload(ifAbsent).assertErrorCode(f, "ConditionalRequestConflict")
	ifAbsent.IfNoneMatch = nil
	f.completeUpload(ifAbsent).assertSuccess(f)
}

func TestFullObjectUploadComputesMissingPartChecksumsAndKeepsItsType(t *testing.T) {
	f := newFixture(t, func(o *s3.Options) { o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired })
	request := f.uploadParts(types.ChecksumAlgorithmCrc64nvme, []byte("body"))
	part := newResult(f.client.UploadPart(f.Context(), &s3.UploadPartInput{
		Bucket: bucket, Key: key, UploadId: request.UploadId, PartNumber: aws.Int32(1), Body: strings.NewReader("body"),
	})).assertSuccess(f)
	assertEqual(f, part.ChecksumCRC64NVME, request.MultipartUpload.Parts[0].ChecksumCRC64NVME)
	request.ChecksumType = types.ChecksumTypeComposite
	f.completeUpload(request).assertErrorCode(f, "InvalidRequest")
}

func TestSHA256OfPartsIsComposite(t *testing.T) {
	f := newFixture(t)
	out := f.completeUpload(f.uploadParts(types.ChecksumAlgorithmSha256, []byte("abc"))).assertSuccess(f)
	assertEqual(f, *out.ChecksumSHA256, "T4tCwi3TcptRm6b2jS2nzFstYG0F2u1a1RKMwD5sY1g=-1")
	assertEqual(f, out.ChecksumType, types.ChecksumTypeComposite)
}

func TestRejectedUploadsStayUntilAborted(t *testing.T) {
	f := newFixture(t)
	f.completeUpload(f.uploadParts("", []byte("small"), []byte("end"))).assertErrorCode(f, "EntityTooSmall")
	mistaken := f.uploadParts("", []byte("end"))
	mistaken.MultipartUpload.Parts[0].ETag = aws.String("other")
	f.completeUpload(mistaken).assertErrorCode(f, "InvalidPart")
	assertEqual(f, f.bucket.Uploads(), []string{*key, *key})

	pages := s3.NewListMultipartUploadsPaginator(f.client, &s3.ListMultipartUploadsInput{Bucket: bucket, MaxUploads: aws.Int32(1)})
	for pages.HasMorePages() {
		upload := newResult(pages.NextPage(t.Context())).assertSuccess(f).Uploads[0]
		newResult(f.client.AbortMultipartUpload(t.Context(), &s3.AbortMultipartUploadInput{Bucket: bucket, Key: upload.Key, UploadId: upload.UploadId})).assertSuccess(f)
	}
	assertEqual(f, f.bucket.Uploads(), nil)
}
