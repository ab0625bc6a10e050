package runner

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func TestGoSourceTreeComesBackIdentical(t *testing.T) {
	r := newStoredFixture(t)
	goRoot, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	r.assertNoError(err)
	tree := os.DirFS(filepath.Join(strings.TrimSpace(string(goRoot)), "src"))
	var originals []s3server.Object
	r.assertNoError(fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		body, err := fs.ReadFile(tree, name)
		originals = append(originals, s3server.Object{
			Key: "src/" + name, Body: body, Metadata: map[string]string{"depth": strings.Repeat("x", 1+strings.Count(name, "/"))},
			Headers: map[string]string{"Content-Type": "text/x" + path.Ext(name), "Cache-Control": "max-age=60"},
		})
		r.logs.Put(originals[len(originals)-1])
		return err
	}))
	r.s3.Clock.Advance(time.Minute)

	r.runCommand(exitDone, "archive", "s3://logs/src/", storedArchive, "--delete-source")
	if left := len(r.logs.Keys("")); left > 0 || len(originals) < 5000 {
		t.Fatalf("%d of %d sources are left", left, len(originals))
	}
	r.runCommand(exitRetrieving, "restore", storedArchive, "--prefix", "s3://logs/src/")
	r.s3.Clock.Advance(6 * time.Hour)
	r.runCommand(exitDone, "restore", storedArchive, "--prefix", "s3://logs/src/")
	for _, expected := range originals {
		got, found := r.logs.Get(expected.Key)
		if !found || !bytes.Equal(got.Body, expected.Body) || !maps.Equal(got.Headers, expected.Headers) || !maps.Equal(got.Metadata, expected.Metadata) {
			t.Fatalf("%s came back with %d bytes, %v and %v", expected.Key, len(got.Body), got.Headers, got.Metadata)
		}
	}
}
