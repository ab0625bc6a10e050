package runner

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

const guideArchive = "s3://acme-archive/logs/"

// guideFixture runs the commands of the guides, as they are written there, against the sandbox's S3.
type guideFixture struct {
	storedFixture
}

func newGuideFixture(t *testing.T) *guideFixture {
	sb := sandbox.S3(t)
	sb.Setenv(t)
	sb.S3.Configure(func(o *s3server.Options) { o.RetrievalDelay = time.Nanosecond })
	return &guideFixture{storedFixture{T: t, s3: sb.S3, logs: sb.S3.CreateBucket("acme-logs"), vault: sb.S3.CreateBucket("acme-archive")}}
}

// findCommand returns the arguments of the only command in a guide that contains text.
func (f *guideFixture) findCommand(guide, text string) []string {
	f.Helper()
	content, err := os.ReadFile("../templates/guides/" + guide + ".md.tmpl")
	f.assertNoError(err)
	var commands [][]string
	for line := range strings.Lines(string(content)) {
		if strings.HasPrefix(line, "archiver ") && strings.Contains(line, text) {
			commands = append(commands, strings.Fields(line)[1:])
		}
	}
	if len(commands) != 1 {
		f.Fatalf("the guide %s has %d commands with %q, expected one", guide, len(commands), text)
	}
	return commands[0]
}

func (f *guideFixture) putOnDate(bucket *s3server.Bucket, key, date, body string) {
	modified, err := policy.ParseTime(date)
	f.assertNoError(err)
	bucket.Put(s3server.Object{Key: key, Body: []byte(body), LastModified: modified})
}

func TestGuideRestoresAprilAcrossThreeBuckets(t *testing.T) {
	f := newGuideFixture(t)
	names := []string{"acme-logs", "acme-events", "acme-uploads"}
	for _, name := range names {
		for key, date := range map[string]string{"march": "2026-03-31T23:59:59Z", "first": "2026-04-01", "last": "2026-04-30T23:59:59Z", "may": "2026-05-01"} {
			f.putOnDate(f.s3.CreateBucket(name), key, date, name+key)
		}
		f.runCommand(exitDone, "archive", "s3://"+name+"/", guideArchive, "--delete-source")
	}
	command := f.findCommand("restoring", "--modified-after 2026-04-01")
	f.assertOutput("6 of 6 objects", exitDone, command...)
	copies := f.s3.CreateBucket("copies")
	f.runCommand(exitDone, append(command, "--to", "s3://copies/")...)
	for _, name := range names {
		restored, _ := f.s3.Bucket(name).Get("first")
		copied, _ := copies.Get(name + "/first")
		if keys := f.s3.Bucket(name).Keys(""); !slices.Equal(keys, []string{"first", "last"}) || string(restored.Body) != name+"first" || string(copied.Body) != name+"first" {
			t.Errorf("%s has %q, with %q, copied as %q", name, keys, restored.Body, copied.Body)
		}
	}
}

func TestGuideRestoresOneCustomerAndLinksToTheObjects(t *testing.T) {
	f := newGuideFixture(t)
	f.s3.CreateBucket("acme-support")
	for key, customer := range map[string]string{"a b+c.pdf": "17", "other.pdf": "170"} {
		f.logs.Put(s3server.Object{Key: key, Body: []byte("of " + customer), Metadata: map[string]string{"customer": customer}})
	}
	f.s3.Clock.Advance(time.Minute)
	f.runCommand(exitDone, "archive", "s3://acme-logs/", guideArchive, "--delete-source")
	links := strings.Fields(f.runCommand(exitDone, append(f.findCommand("managing-restores", "--metadata"), "--quiet")...))
	if len(links) != 1 {
		t.Fatalf("the links are %q", links)
	}
	response, err := http.Get(links[0])
	f.assertNoError(err)
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != "of 17" {
		t.Errorf("the link gives %q, %v", body, err)
	}
}

func TestGuideFindsARequestIDInAMonthOfLogs(t *testing.T) {
	f := newGuideFixture(t)
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write([]byte("GET req-0\nPUT req-7f3a9c\n"))
	f.assertNoError(cmp.Or(err, w.Close()))
	f.putOnDate(f.logs, "app/2026/04/02.log.gz", "2026-04-02", compressed.String())
	f.putOnDate(f.logs, "app/2026/04/30.log", "2026-04-30", "GET req-7f3a9c")
	f.putOnDate(f.logs, "app/2026/05/01.log", "2026-05-01", "GET req-7f3a9c\n")
	f.runCommand(exitDone, "archive", "s3://acme-logs/", guideArchive, "--delete-source", "--storage-class", "DEEP_ARCHIVE")

	f.assertOutput("about $", exitSearchFailed, "grep", guideArchive, "req-7f3a9c")
	f.assertOutput("Would read", exitDone, "grep", guideArchive, "req-7f3a9c", "--retrieve", "--dry-run")
	f.assertOutput("above the limit", exitSearchFailed, "grep", guideArchive, "req-7f3a9c", "--retrieve", "--max-cost", "0")
	if count := f.s3.Counts().Ops[s3server.RestoreObject].Requests; count > 0 {
		t.Fatalf("%d retrievals were requested without permission", count)
	}
	for command, expected := range map[string]string{
		"archiver grep": "s3://acme-logs/app/2026/04/02.log.gz:PUT req-7f3a9c\ns3://acme-logs/app/2026/04/30.log:GET req-7f3a9c\n",
		"archiver cat":  "GET req-0\nPUT req-7f3a9c\n",
	} {
		if actual := f.runCommand(exitDone, append(f.findCommand("searching", command), "--quiet")...); actual != expected {
			t.Errorf("%s prints %q, expected %q", command, actual, expected)
		}
	}
}

func TestGuideLeavesWithEveryVersion(t *testing.T) {
	f := newGuideFixture(t)
	f.logs.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
	for _, body := range []string{"first", "second", "third"} {
		f.logs.PutBytes("k", []byte(body))
		f.s3.Clock.Advance(time.Minute)
		f.runCommand(exitDone, "archive", "s3://acme-logs/", guideArchive, "--delete-source")
	}
	f.assertOutput("3 objects", exitDone, f.findCommand("leaving", "--dry-run")...)
	if versions := f.logs.Versions(""); len(versions) > 0 {
		t.Fatalf("%d versions exist before the restore", len(versions))
	}
	command := f.findCommand("leaving", "--wait")
	t.Chdir(t.TempDir())
	f.runCommand(exitDone, command...)
	var bodies []string
	for _, version := range f.logs.Versions("") {
		bodies = append(bodies, string(version.Body))
	}
	if !slices.Equal(bodies, []string{"third", "second", "first"}) {
		t.Errorf("the versions are %q, newest first", bodies)
	}
}
