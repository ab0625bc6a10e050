package assumptions_test

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
)

// allowOnObjects grants action on every object of bucket.
func (a *account) allowOnObjects(bucket *string, action string, condition iampolicy.Condition) iampolicy.Statement {
	return iampolicy.Statement{Action: []string{action}, Resource: []string{a.formatS3ARN(*bucket + "/*")}, Condition: condition}
}

// newPrefixClient returns a client that may read bucket, and list only the prefix "allowed/".
func (a *account) newPrefixClient(bucket *string) *s3.Client {
	return a.newRoleClient(bucket, a.allowOnObjects(bucket, "s3:GetObject", nil), iampolicy.Statement{
		Action: []string{iampolicy.ListBucket}, Resource: []string{a.formatS3ARN(*bucket)},
		Condition: iampolicy.Condition{"StringLike": {"s3:prefix": {"allowed/*"}}},
	})
}

func probeMissingKeyPrefix(a *account) error {
	bucket := a.createBucket()
	_, err := a.newPrefixClient(bucket).GetObject(a.ctx, &s3.GetObjectInput{Bucket: bucket, Key: new("allowed/missing")})
	if getResponse(err).StatusCode != http.StatusNotFound {
		return newRefutation("reading a missing key returned %v", err)
	}
	return nil
}

func probeHeadBucketRegion(a *account) error {
	bucket := a.createBucket()
	_, err := a.newPrefixClient(bucket).HeadBucket(a.ctx, &s3.HeadBucketInput{Bucket: bucket})
	if region := getResponse(err).Header.Get("X-Amz-Bucket-Region"); err != nil && region != a.config.Region {
		return newRefutation("x-amz-bucket-region is %q in %v", region, err)
	}
	return nil
}

// accessCheck collects the requests whose outcome is not the expected one.
type accessCheck []string

func (c *accessCheck) compareOutcome(request string, isAllowed bool, err error) {
	if isAllowed && err != nil || !isAllowed && !strings.Contains(fmt.Sprint(err), "AccessDenied") {
		*c = append(*c, fmt.Sprintf("%s: error = %v, expected allowed = %t", request, err, isAllowed))
	}
}

func (c *accessCheck) compareBatchOutcome(request string, isAllowed bool, errorCode string) {
	var err error
	if errorCode != "" {
		err = fmt.Errorf("key error %s", errorCode)
	}
	c.compareOutcome(request, isAllowed, err)
}

func (c accessCheck) getRefutation() error {
	if len(c) == 0 {
		return nil
	}
	return newRefutation("%s", strings.Join(c, "; "))
}

func (a *account) uploadMultipart(client *s3.Client, bucket *string, key string, ifNoneMatch *string) error {
	upload, err := client.CreateMultipartUpload(a.ctx, &s3.CreateMultipartUploadInput{Bucket: bucket, Key: &key, ChecksumAlgorithm: types.ChecksumAlgorithmCrc64nvme})
	if err != nil {
		return err
	}
	part, err := client.UploadPart(a.ctx, &s3.UploadPartInput{
		Bucket: bucket, Key: &key, UploadId: upload.UploadId, PartNumber: new(int32(1)), Body: strings.NewReader("part"),
		ChecksumAlgorithm: types.ChecksumAlgorithmCrc64nvme,
	})
	if err != nil {
		return err
	}
	return getError(client.CompleteMultipartUpload(a.ctx, &s3.CompleteMultipartUploadInput{
		Bucket: bucket, Key: &key, UploadId: upload.UploadId, IfNoneMatch: ifNoneMatch,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: []types.CompletedPart{{ETag: part.ETag, PartNumber: new(int32(1))}}},
	}))
}

func probeConditionKeys(a *account) error {
	bucket := a.createBucket()
	objects := []string{a.formatS3ARN(*bucket + "/*")}
	client := a.newRoleClient(bucket, iampolicy.AllowCreating("Create", objects), iampolicy.AllowUploadingParts(objects),
		a.allowOnObjects(bucket, "s3:GetObject", nil),
		a.allowOnObjects(bucket, iampolicy.DeleteObject, iampolicy.Condition{"Null": {"s3:if-match": {"false"}}}))
	var check accessCheck
	for _, isConditional := range []bool{false, true} {
		var ifNoneMatch, etag *string
		if createdETag := a.putObject(bucket, "single", "body").ETag; isConditional {
			ifNoneMatch, etag = new("*"), createdETag
		}
		a.putObject(bucket, "batch", "body")
		check.compareOutcome("PutObject", isConditional, getError(client.PutObject(a.ctx, &s3.PutObjectInput{Bucket: bucket, Key: new("put"), IfNoneMatch: ifNoneMatch})))
		check.compareOutcome("multipart upload", isConditional, a.uploadMultipart(client, bucket, "multipart", ifNoneMatch))
		check.compareOutcome("DeleteObject", isConditional, getError(client.DeleteObject(a.ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: new("single"), IfMatch: etag})))
		check.compareBatchOutcome("DeleteObjects", isConditional, a.deleteInBatch(client, bucket, types.ObjectIdentifier{Key: new("batch"), ETag: etag}))
	}
	return check.getRefutation()
}

func probeBatchVersionID(a *account) error {
	bucket := a.createBucket()
	a.putObject(bucket, testKey, "null version")
	versionID := a.putObject(a.enableVersioning(bucket), testKey, "later version").VersionId
	client := a.newRoleClient(bucket, a.allowOnObjects(bucket, iampolicy.DeleteObjectVersion, iampolicy.Condition{"StringNotEquals": {"s3:VersionId": {"null"}}}))
	var check accessCheck
	check.compareBatchOutcome("delete of the null version", false, a.deleteInBatch(client, bucket, types.ObjectIdentifier{Key: new(testKey), VersionId: new("null")}))
	check.compareBatchOutcome("delete of another version", true, a.deleteInBatch(client, bucket, types.ObjectIdentifier{Key: new(testKey), VersionId: versionID}))
	return check.getRefutation()
}

func probeConditionalCopy(a *account) error {
	bucket := a.createBucket()
	a.putObject(bucket, testKey, "body")
	client := a.newRoleClient(bucket, a.allowOnObjects(bucket, "s3:GetObject", nil), iampolicy.AllowCreating("Create", []string{a.formatS3ARN(*bucket + "/*")}))
	var check accessCheck
	check.compareOutcome("CopyObject", true, getError(client.CopyObject(a.ctx, &s3.CopyObjectInput{
		Bucket: bucket, Key: new("copy"), CopySource: new(*bucket + "/" + testKey), IfNoneMatch: new("*"),
		MetadataDirective: types.MetadataDirectiveReplace, TaggingDirective: types.TaggingDirectiveReplace, AnnotationDirective: types.AnnotationDirectiveExclude,
	})))
	return check.getRefutation()
}

func probeGrantHeaderKeys(a *account) error {
	const grant = `uri="http://acs.amazonaws.com/groups/s3/LogDelivery"`
	bucket := a.createBucket()
	must(a.s3.PutBucketOwnershipControls(a.ctx, &s3.PutBucketOwnershipControlsInput{
		Bucket: bucket, OwnershipControls: &types.OwnershipControls{Rules: []types.OwnershipControlsRule{{ObjectOwnership: types.ObjectOwnershipObjectWriter}}},
	}))
	client := a.newRoleClient(bucket, a.allowOnObjects(bucket, iampolicy.PutObject, nil),
		a.allowOnObjects(bucket, "s3:PutObjectAcl", iampolicy.Condition{"StringLike": {"s3:x-amz-grant-read": {"*/LogDelivery*"}}}))
	var check accessCheck
	check.compareOutcome("PutObject", true, getError(client.PutObject(a.ctx, &s3.PutObjectInput{Bucket: bucket, Key: new(testKey), GrantRead: new(grant)})))
	check.compareOutcome("CreateMultipartUpload", true,
		getError(client.CreateMultipartUpload(a.ctx, &s3.CreateMultipartUploadInput{Bucket: bucket, Key: new(testKey), GrantRead: new(grant)})))
	check.compareOutcome("PutObject with another header", false,
		getError(client.PutObject(a.ctx, &s3.PutObjectInput{Bucket: bucket, Key: new(testKey), GrantReadACP: new(grant)})))
	return check.getRefutation()
}

// probeRolePropagation tries STS and S3 with a new role. The stack's apply has tried Batch, Scheduler and Lambda.
func probeRolePropagation(a *account) error {
	bucket := a.createBucket()
	startTime := time.Now()
	a.newRoleClient(bucket)
	if elapsed := time.Since(startTime); elapsed > 2*time.Minute {
		return newRefutation("a new role took %s to work in S3", elapsed)
	}
	a.getStack()
	return nil
}
