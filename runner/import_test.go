package runner

import (
	"archive/tar"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func (f *guideFixture) putTar(bucket *s3server.Bucket, day int, storageClass string) {
	var encoded bytes.Buffer
	w := tar.NewWriter(&encoded)
	content := fmt.Sprintf("request req-%03d\n", day)
	f.assertNoError(w.WriteHeader(&tar.Header{Name: fmt.Sprintf("app/day-%03d.log", day), Size: int64(len(content)), Mode: 0o600, ModTime: time.Unix(1.7e9, 0)}))
	_, err := io.WriteString(w, content)
	f.assertNoError(cmp.Or(err, w.Close()))
	bucket.Put(s3server.Object{Key: fmt.Sprintf("%03d.tar", day), Body: encoded.Bytes(), StorageClass: storageClass})
}

func TestGuideImports100TarsAndRestoresOneMember(t *testing.T) {
	f := newGuideFixture(t)
	tars := f.s3.CreateBucket("acme-tars")
	for day := range 100 {
		f.putTar(tars, day, []string{"STANDARD", "DEEP_ARCHIVE"}[day%2])
	}
	f.s3.Clock.Advance(time.Minute)
	f.assertOutput("becomes s3://acme-logs/app/day-000.log", exitDone, f.findCommand("importing", "--dry-run")...)
	if keys := f.vault.Keys(""); len(keys) > 0 {
		t.Fatalf("the dry run wrote %q", keys)
	}
	base := []string{"import", "s3://acme-tars/", guideArchive, "--key-root", "s3://acme-logs/"}
	f.assertOutput("--key-root is required", exitUsage, base[:3]...)
	f.assertOutput("end it with a slash", exitUsage, "import", "s3://acme-tars/", guideArchive, "--key-root", "s3://acme-logs/app")
	f.assertOutput("above the limit", exitFailed, append(base, "--retrieve", "--max-cost", "0")...)
	f.assertOutput("50 offline files must be retrieved", exitFailed, base...)
	if count := f.s3.Counts().Ops[s3server.RestoreObject].Requests; count != 0 {
		t.Fatalf("%d retrievals without a request for them", count)
	}
	f.assertOutput(`"file_counts":{"already_imported":50,"imported":50}`, exitDone, append(f.findCommand("importing", "--retrieve"), "--json")...)
	f.runCommand(exitDone, f.findCommand("importing", "restore ")...)
	if restored, _ := f.logs.Get("app/day-043.log"); string(restored.Body) != "request req-043\n" || len(f.logs.Keys("")) != 1 || len(tars.Keys("")) != 100 {
		t.Errorf("restored %q of %q, with %d tars left", restored.Body, f.logs.Keys(""), len(tars.Keys("")))
	}
	f.assertOutput("s3://acme-logs/app/day-007.log", exitDone, "grep", guideArchive, "req-007", "--retrieve", "--wait")
	f.assertOutput(`"deleted_file_count":100`, exitDone, append(f.findCommand("importing", "--delete-source"), "--json")...)
}
