package quickstart

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// CreateBucket creates a bucket in the client's region.
func CreateBucket(ctx context.Context, client *s3.Client, name string) error {
	input := &s3.CreateBucketInput{Bucket: &name}
	if region := client.Options().Region; region != "us-east-1" {
		input.CreateBucketConfiguration = &types.CreateBucketConfiguration{LocationConstraint: types.BucketLocationConstraint(region)}
	}
	_, err := client.CreateBucket(ctx, input)
	return err
}

// DeleteBucket deletes a test's bucket with all its versions and delete markers. S3 discards its open uploads.
func DeleteBucket(ctx context.Context, client *s3.Client, name string) error {
	for {
		page, err := client.ListObjectVersions(ctx, &s3.ListObjectVersionsInput{Bucket: &name})
		if err != nil {
			return err
		}
		var deletions []*s3.DeleteObjectInput
		for _, version := range page.Versions {
			deletions = append(deletions, &s3.DeleteObjectInput{Bucket: &name, Key: version.Key, VersionId: version.VersionId})
		}
		for _, marker := range page.DeleteMarkers {
			deletions = append(deletions, &s3.DeleteObjectInput{Bucket: &name, Key: marker.Key, VersionId: marker.VersionId})
		}
		if len(deletions) == 0 {
			_, err := client.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: &name})
			return err
		}
		for _, deletion := range deletions {
			if _, err := client.DeleteObject(ctx, deletion); err != nil {
				return err
			}
		}
	}
}
