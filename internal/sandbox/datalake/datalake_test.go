// Package datalake_test applies examples/data-lake to the sandbox.
package datalake_test

import (
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/firehose"
	"github.com/aws/aws-sdk-go-v2/service/firehose/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/terraform"
)

func assertNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRecordsAreBackedUpArchivedAndRestored(t *testing.T) {
	const day, raw = 24 * time.Hour, "lake/raw/"
	sb, ctx := sandbox.Full(t), t.Context()
	sb.S3.Configure(func(o *s3server.Options) { o.RetrievalDelay = time.Nanosecond })
	bucket := sb.S3.CreateBucket("acme-lake")
	network, err := sb.Network(ctx)
	assertNoError(t, err)
	w := terraform.Example(t, "data-lake", sb.Env())
	assertNoError(t, w.SetVariables(map[string]any{"bucket": "acme-lake", "subnet_ids": network.SubnetIDs, "security_group_id": network.SecurityGroupID}))
	for _, command := range [][]string{{"init"}, {"apply", "-auto-approve"}} {
		_, err := w.Run(ctx, command...)
		assertNoError(t, err)
	}

	for n := range 6 { // Three deliveries on each of two days.
		_, err := firehose.NewFromConfig(sb.Config()).PutRecordBatch(ctx, &firehose.PutRecordBatchInput{
			DeliveryStreamName: new("lake"),
			Records:            []types.Record{{Data: fmt.Appendf(nil, "{\"user_id\":\"u%d\",\"event\":\"login\"}\n", n)}},
		})
		if assertNoError(t, err); n == 2 {
			sb.S3.Clock.Advance(day)
		}
	}
	backup := func() map[string]string {
		contents := map[string]string{}
		for _, object := range bucket.Objects(raw) {
			contents[object.Key] = string(object.Body)
		}
		return contents
	}
	sent := backup()

	sb.S3.Clock.Advance(8 * day)
	_, err = sb.Fire(ctx, "lake-raw", sb.S3.Clock.Now())
	assertNoError(t, err)
	assertNoError(t, sb.Wait(ctx))
	if bundles := bucket.Objects("lake/archive/bundles/"); len(sent) != 6 || len(backup()) != 0 || len(bundles) != 2 || bundles[0].StorageClass != "DEEP_ARCHIVE" {
		t.Fatalf("after %d deliveries and a run, the bucket holds %q", len(sent), bucket.Keys(""))
	}

	restore := exec.CommandContext(ctx, sandbox.Runner(t), "restore", "s3://acme-lake/lake/archive/", "--prefix", "s3://acme-lake/"+raw, "--wait")
	restore.Env = sb.Env()
	if out, err := restore.CombinedOutput(); err != nil || !maps.Equal(backup(), sent) {
		t.Errorf("restored %q, expected %q: %v\n%s", backup(), sent, err, out)
	}
	for _, object := range bucket.Objects("") {
		if !strings.Contains(object.KMSKey, ":key/") {
			t.Errorf("%s is not encrypted with the lake's key", object.Key)
		}
	}
	if denials := sb.Denials(); len(denials) > 0 {
		t.Errorf("the roles lack %+v", denials)
	}
}

func TestTheSandboxRejectsSettingsThatCannotConvert(t *testing.T) {
	client := firehose.NewFromConfig(sandbox.Full(t).Config())
	for expected, destination := range map[string]types.ExtendedS3DestinationConfiguration{
		"at least 64":      {BufferingHints: &types.BufferingHints{SizeInMBs: new(int32(5))}},
		"UNCOMPRESSED":     {BufferingHints: &types.BufferingHints{SizeInMBs: new(int32(64))}, CompressionFormat: types.CompressionFormatGzip},
		"one deserializer": {BufferingHints: &types.BufferingHints{SizeInMBs: new(int32(64))}},
		"an error prefix":  {Prefix: new("!{timestamp:yyyy}/")},
	} {
		destination.RoleARN, destination.BucketARN = new("arn:aws:iam::123456789012:role/r"), new("arn:aws:s3:::b")
		destination.DataFormatConversionConfiguration = &types.DataFormatConversionConfiguration{}
		_, err := client.CreateDeliveryStream(t.Context(), &firehose.CreateDeliveryStreamInput{
			DeliveryStreamName: new("s"), ExtendedS3DestinationConfiguration: &destination,
		})
		if !strings.Contains(fmt.Sprint(err), expected) {
			t.Errorf("got %v, expected a refusal with %q", err, expected)
		}
	}
}
