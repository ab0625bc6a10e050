package deploy

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func TestFunctionRoleReadsRestoredVersionsOnlyWithAllowDownload(t *testing.T) {
	for _, allowDownload := range []bool{false, true} {
		api := newTestAPI("s3://source/app/", false)
		api.AllowDownload = allowDownload
		testRole(t, api, "function", func(s roleSession) {
			s.server.Bucket("source").Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
			for key, isAllowed := range map[string]bool{"app/key": allowDownload, "other/key": false} {
				output, err := s.client.GetObject(s.Context(), &s3.GetObjectInput{Bucket: new("source"), Key: &key, VersionId: new(s.seedObject("source/" + key).Version)})
				if err == nil {
					err = output.Body.Close()
				}
				s.assertAccess("a version of "+key, isAllowed, err)
			}
		})
	}
}
