package s3server_test

import (
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func TestPagesOfAnySizeGiveTheSameListing(t *testing.T) {
	f := newFixture(t)
	f.setVersioning(s3server.Enabled)
	for _, key := range []string{"o", "p/a", "p/a/1", "p/a/2", "p/b", "p/gone/1", "p/z/1", "q"} {
		f.bucket.PutBytes(key, nil)
	}
	f.bucket.Delete("p/gone/1")
	for _, test := range []struct {
		delimiter, after string
		expected         []string
	}{
		{"", "", []string{"p/a", "p/a/1", "p/a/2", "p/b", "p/z/1"}},
		{"/", "", []string{"p/a", "p/a/", "p/b", "p/z/"}},
		{"", "p/a/1", []string{"p/a/2", "p/b", "p/z/1"}},
		// S3 documents that it leaves out a common prefix that is not greater than StartAfter.
		{"/", "p/a/1", []string{"p/b", "p/z/"}},
	} {
		for size := int32(1); size <= 6; size++ {
			var got []string
			pages := s3.NewListObjectsV2Paginator(f.client, &s3.ListObjectsV2Input{
				Bucket: bucket, Prefix: aws.String("p/"), Delimiter: &test.delimiter, StartAfter: &test.after, MaxKeys: &size,
			})
			for pages.HasMorePages() {
				page := newResult(pages.NextPage(t.Context())).assertSuccess(f)
				assertEqual(f, *page.KeyCount <= size, true)
				for _, object := range page.Contents {
					got = append(got, *object.Key)
				}
				for _, common := range page.CommonPrefixes {
					got = append(got, *common.Prefix)
				}
			}
			slices.Sort(got)
			assertEqual(f, got, test.expected)
		}
	}
}

func TestVersionListingSurvivesDeletingWhatItListed(t *testing.T) {
	f := newFixture(t)
	f.bucket.PutBytes("a", nil)
	f.setVersioning(s3server.Enabled)
	for _, key := range []string{"a", "a", "a", "a", "b"} {
		f.bucket.PutBytes(key, nil)
	}
	var expected, got []string
	for _, version := range f.bucket.Versions("") {
		expected = append(expected, version.Version)
	}
	pages := s3.NewListObjectVersionsPaginator(f.client, &s3.ListObjectVersionsInput{Bucket: bucket, MaxKeys: aws.Int32(2)})
	for pages.HasMorePages() {
		for _, version := range newResult(pages.NextPage(t.Context())).assertSuccess(f).Versions {
			got = append(got, *version.VersionId)
			f.bucket.DeleteVersion(*version.Key, *version.VersionId)
		}
	}
	assertEqual(f, got, expected)
}
