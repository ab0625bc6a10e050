package quickstart_test

import (
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/quickstart"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func TestDemoReadsAnArchivedObjectThroughTheGateway(t *testing.T) {
	sb := sandbox.S3(t)
	body := []byte("an old photo")
	sb.S3.CreateBucket("acme").Put(s3server.Object{Key: "site/a.png", Body: body, LastModified: time.Now().AddDate(0, -3, 0)})
	err := quickstart.ReadThroughGateway(t.Context(), sb, "s3://acme/site/", "s3://acme/archive/", "s3://acme/site/a.png", body, t.Logf)
	if err != nil {
		t.Fatal(err)
	}
}
