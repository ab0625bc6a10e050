package archiver_test

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/archiver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// useInventory has every later run read a report of the source as it is now.
func (f *fixture) useInventory() { f.useInventoryOf(f.logs.Objects("")) }

func (f *fixture) useInventoryOf(objects []s3server.Object) {
	var rows bytes.Buffer
	compressor := gzip.NewWriter(&rows)
	for _, o := range objects {
		fmt.Fprintf(compressor, "logs,%s,%d,%s,%s,STANDARD\n", o.Key, o.Size, o.LastModified.UTC().Format(time.RFC3339), o.ETag)
	}
	f.requireNoError(compressor.Close())
	manifest := fmt.Appendf(nil, `{"sourceBucket":"logs","fileFormat":"CSV","fileSchema":"Bucket, Key, Size, LastModifiedDate, ETag, StorageClass",`+
		`"files":[{"key":"logs/weekly/data/1.gz","size":%d,"MD5checksum":"%x"}]}`, rows.Len(), md5.Sum(rows.Bytes()))
	reports := f.s3.CreateBucket("reports")
	reports.PutBytes("logs/weekly/data/1.gz", rows.Bytes())
	reports.PutBytes("logs/weekly/2027-01-01T01-00Z/manifest.json", manifest)
	reports.PutBytes("logs/weekly/2027-01-01T01-00Z/manifest.checksum", fmt.Appendf(nil, "%x", md5.Sum(manifest)))
	f.policy.Inventory = "s3://reports/logs/weekly/"
}

func TestAStaleRowDoesNotOverrideARestoreMarker(t *testing.T) {
	f := newFixture(t, "k")
	f.s3.Clock.Advance(72 * time.Hour)
	f.useInventory()
	f.runArchiver()
	restored := []catalog.RestoredObject{{Address: "s3://logs/k", SHA256: sha256.Sum256(getBody("k"))}}
	f.requireNoError(f.openCatalog().WriteRestoreMarkers(t.Context(), restored, f.s3.Clock.Now().AddDate(0, 1, 0)))
	f.logs.PutBytes("k", getBody("k"))
	f.s3.Clock.Advance(48 * time.Hour)
	f.runArchiver()
	if left, copies := f.logs.Keys(""), len(f.readVersions()["k"]); len(left) != 1 || copies != 1 {
		t.Errorf("the source holds %q, and the archive %d copies", left, copies)
	}
}

func TestCappedRunsWithAPriorityGetThroughOneInventory(t *testing.T) {
	f := newFixture(t)
	for _, key := range []string{"e", "d", "c", "b", "a"} {
		f.logs.PutBytes(key, getBody(key))
		f.s3.Clock.Advance(time.Minute)
	}
	f.useInventory()
	f.policy.MaxObjectsPerRun, f.policy.Priority = 2, policy.OldestFirst
	f.runArchiver()
	f.runArchiver()
	if left := f.logs.Keys(""); !slices.Equal(left, []string{"a"}) {
		t.Errorf("the source holds %q", left)
	}
}

func TestAnObjectOverFiveTerabytesIsSkippedWithoutARead(t *testing.T) {
	f := newFixture(t, "huge", "small")
	objects := f.logs.Objects("")
	objects[0].Size = 6e12
	f.useInventoryOf(objects)
	if r := f.runArchiver(); r.outcomes["huge"].Reason != archiver.ReasonTooLargeToRead || r.Archived != 1 {
		t.Errorf("got %+v", r.outcomes)
	}
	f.assertSources("huge")
}
