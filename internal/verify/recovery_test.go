package verify

import (
	"bytes"
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

func readGuide(t *testing.T, name string) string {
	t.Helper()
	guide, err := os.ReadFile("../../templates/guides/" + name + ".md.tmpl")
	if err != nil {
		t.Fatal(err)
	}
	return string(guide)
}

func TestGuideDescribesEveryColumn(t *testing.T) {
	guide := readGuide(t, "format")
	for _, column := range manifest.Columns() {
		kind, _, _ := strings.Cut(column.Type, "<")
		if !regexp.MustCompile("`" + column.Name + "`[^|\n]*\\| " + kind + " ").MatchString(guide) {
			t.Errorf("the guide lacks %+v", column)
		}
	}
}

func TestGuideRecoversAnObjectWithStockTools(t *testing.T) {
	const key = "app/2026/03/01/a.json"
	sb := sandbox.S3(t)
	sb.S3.Configure(func(o *s3server.Options) { o.RetrievalDelay = time.Nanosecond })
	f := newFixtureOn(t, sb.S3, sb.Config())
	copyOfKey := func() *catalog.Bundle {
		sb.S3.Clock.Advance(2 * time.Second)
		return f.commitBundle(policy.DeepArchive, "app/before", key, "app/behind")
	}
	copyOfKey()
	f.requireNoError(f.catalog.Erase(t.Context(), "e", []catalog.Erasure{{Address: sourceRoot + "app/", Prefix: true, UpTo: sb.S3.Clock.Now()}}))
	copyOfKey()
	copyOfKey()
	expected := f.bodies[key]
	f.requireNoError(f.catalog.ExpireRows(t.Context(), copyOfKey(), []store.Object{{Key: key}}))
	f.requireNoError(f.catalog.TombstoneBundle(t.Context(), copyOfKey(), "expired"))

	var script, lookup string
	for _, block := range regexp.MustCompile("(?s)```shell\n(.*?)```").FindAllStringSubmatch(readGuide(t, "recovery"), -1) {
		if script += block[1]; strings.Contains(block[1], "> found") {
			lookup = script
		}
	}
	path := "PATH="
	for _, tool := range []string{"aws", "duckdb", "zstd", "tar", "sha256sum"} {
		path += filepath.Dir(sandbox.Tool(t, tool)) + ":"
	}
	run := func(script string) (dir string, output []byte, err error) {
		// The guide's wait for a retrieval never ends if it is wrong.
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		cmd := exec.CommandContext(ctx, sandbox.Tool(t, "bash"), "-ec", script)
		cmd.Dir, cmd.Env, cmd.WaitDelay = t.TempDir(), append(sb.Env(), path+os.Getenv("PATH")), time.Second
		output, err = cmd.CombinedOutput()
		return cmd.Dir, output, err
	}
	dir, output, err := run(script)
	if err != nil || !bytes.Contains(output, []byte("team=data")) {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, name := range []string{"object", "extracted/" + key} {
		if actual, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Equal(actual, expected) {
			t.Errorf("%s = %q, error %v; expected %q", name, actual, err, expected)
		}
	}

	// This also covers an archive that lacks some kinds of tombstone.
	for _, tombstone := range f.bucket.Keys("logs/tombstones/") {
		f.bucket.Delete(tombstone)
	}
	f.requireNoError(f.catalog.Erase(t.Context(), "all", []catalog.Erasure{{Address: sourceRoot + key, UpTo: sb.S3.Clock.Now()}}))
	assertNotFound := func(description string) {
		t.Helper()
		dir, output, _ := run(lookup)
		if found, err := os.ReadFile(filepath.Join(dir, "found")); err != nil || len(found)+len(output) > 0 {
			t.Errorf("%s: found %q, error %v\n%s", description, found, err, output)
		}
	}
	assertNotFound("an erased object")

	sb.S3.Clock.Advance(time.Minute)
	now := sb.S3.Clock.Now().UTC().Truncate(time.Second)
	for _, marker := range []*manifest.DeleteMarker{{Since: now, Reason: manifest.KeyDeleted}, nil} {
		sb.S3.Clock.Advance(2 * time.Second)
		draft := f.beginDraft(catalog.DraftOptions{Format: policy.TarZst, StorageClass: policy.Standard})
		row := manifest.Row{Key: key, ETag: "same", LastModified: now, ObservedAt: now, Attributes: &store.Attributes{}, Marker: marker}
		f.requireNoError(draft.Add(row, strings.NewReader("")))
		_, err := draft.Commit(t.Context())
		f.requireNoError(cmp.Or(err, draft.Close(t.Context())))
	}
	assertNotFound("a delete marker on the earlier of two copies that were observed at the same time")
}
