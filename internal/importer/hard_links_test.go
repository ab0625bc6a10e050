package importer_test

import (
	"archive/tar"
	"compress/gzip"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/importer"
)

func newHardLink(name, target string) entry {
	return entry{Name: name, Typeflag: tar.TypeLink, Linkname: target}
}

func TestHardLinksAreImportedWithTheirTargetsContent(t *testing.T) {
	filler, fillerContents := newNumberedEntries(12)
	encoded := encodeTar(slices.Concat(
		[]entry{{Name: "./first", Mode: 0o640, PAXRecords: map[string]string{"SCHILY.xattr.user.note": "x"}, content: "linked"}},
		filler,
		[]entry{
			newHardLink("second", "./first"), newHardLink("third", "second"),
			newHardLink("k000", "k000"), // tar writes this for a file that it was given twice.
			newEntry("other", "linked"), newHardLink("other-link", "other"),
		},
	)...)
	expected := map[string]string{"first": "linked", "second": "linked", "third": "linked", "other": "linked", "other-link": "linked"}
	maps.Copy(expected, fillerContents)
	for name, c := range map[string]struct {
		data                []byte
		bundleObjects       int
		expectedObjectCount int64
	}{
		"one bundle":                   {encoded, 100, 17},
		"compressed":                   {compressGzip(gzip.BestSpeed, encoded), 5, 17},
		"target in a committed bundle": {encoded, 5, 18},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.policy.Bundle.Objects = c.bundleObjects
			f.config.KeyRoot = "/home/"
			f.tars.PutBytes("a.tar", c.data)
			if report := f.runImport(); report.ObjectCount != c.expectedObjectCount || report.SkippedMembers.Total() != 1 {
				t.Errorf("got %+v", report)
			}
			f.assertFilesLeft()
			f.assertContents(expected)
			copies, _ := f.readArchive()
			if t.Failed() {
				return
			}
			getID := func(c catalog.Copy) string { return c.Attributes.File.HardLinkID }
			id := getID(copies["first"])
			if id == "" || getID(copies["second"]) != id || getID(copies["third"]) != id || getID(copies["k000"]) != "" ||
				getID(copies["other"]) == id || getID(copies["other"]) != getID(copies["other-link"]) {
				t.Errorf("the hard link IDs do not match the tar: %+v", copies)
			}
			if !copies["second"].Attributes.Matches(copies["first"].Attributes) {
				t.Errorf("the link has %+v, and its target %+v", copies["second"].Attributes, copies["first"].Attributes)
			}
		})
	}
}

func TestHardLinksCountTowardsTheExpansionLimit(t *testing.T) {
	f := newFixture(t)
	f.config.MaxExpansion = 2
	entries := []entry{newEntry("target", strings.Repeat("x", 1<<20))}
	for i := range 70 {
		entries = append(entries, newHardLink(strings.Repeat("l", i+1), "target"))
	}
	f.tars.PutBytes("a.tar", encodeTar(entries...))
	if file := f.runImport().Files[0]; file.Status != importer.Failed || !strings.Contains(file.Detail, "decompression bomb") {
		t.Errorf("got %+v", file)
	}
	f.assertFilesLeft("a.tar")
}
