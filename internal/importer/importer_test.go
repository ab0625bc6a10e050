package importer_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/md5"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/importer"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/must"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

var memberTime = time.Date(2024, 5, 1, 12, 0, 0, 0, time.UTC)

// fixture imports the bucket "tars" into s3://vault/, under s3://logs/, with deletion.
type fixture struct {
	*testing.T
	server      *s3server.Server
	tars, vault *s3server.Bucket
	policy      policy.Policy
	config      importer.Config
}

func newFixture(t *testing.T) *fixture {
	server := s3server.New()
	return &fixture{
		T: t, server: server, tars: server.CreateBucket("tars"), vault: server.CreateBucket("vault"),
		policy: policy.Policy{Source: "s3://tars/", DeleteSource: true, Bundle: policy.Bundle{StorageClass: policy.Standard}},
		config: importer.Config{
			Catalog: catalog.Config{Stores: opener.New(server.Config(), opener.Options{}), Archive: policy.Archive{Address: "s3://vault/"}},
			KeyRoot: "s3://logs/", MaxExpansion: importer.DefaultMaxExpansion,
		},
	}
}

func (f *fixture) openImporter() *importer.Importer {
	f.server.Clock.Advance(2 * time.Second)
	f.config.Policy = new(f.policy.WithDefaults())
	im := must.Get(importer.Open(f.Context(), f.config))
	f.Cleanup(im.Close)
	return im
}

func (f *fixture) runImport() importer.Report { return must.Get(f.openImporter().Run(f.Context())) }

// readArchive returns the newest copy and its content for each key.
func (f *fixture) readArchive() (copies map[string]catalog.Copy, contents map[string]string) {
	archive := must.Get(catalog.Open(f.Context(), f.config.Catalog))
	copies = map[string]catalog.Copy{}
	contents = map[string]string{}
	for versions, err := range must.Get(archive.OpenView(f.Context())).Scan(f.Context(), "") {
		newest := must.Get(versions, err)[0]
		copies[newest.Key] = newest
		body := must.Get(reader.New(archive, reader.Options{}).Open(f.Context(), newest, reader.Range{Length: newest.Size}))
		contents[newest.Key] = string(must.Get(io.ReadAll(body)))
		must.Get(0, body.Close())
	}
	return copies, contents
}

func (f *fixture) assertContents(expected map[string]string) {
	f.Helper()
	if _, actual := f.readArchive(); !maps.Equal(actual, expected) {
		f.Errorf("the archive has %.500q, expected %.500q", actual, expected)
	}
}

func (f *fixture) assertFilesLeft(expected ...string) {
	f.Helper()
	if actual := f.tars.Keys(""); !slices.Equal(actual, expected) {
		f.Errorf("the files left are %q, expected %q", actual, expected)
	}
}

type entry struct {
	tar.Header
	content string
}

func newEntry(name, content string) entry { return entry{Name: name, content: content} }

func encodeTar(entries ...entry) []byte {
	var encoded bytes.Buffer
	w := tar.NewWriter(&encoded)
	for _, e := range entries {
		e.Size = int64(len(e.content))
		e.Mode = cmp.Or(e.Mode, 0o755)
		e.ModTime = cmp.Or(e.ModTime, memberTime)
		must.Get(0, w.WriteHeader(&e.Header))
		must.Get(io.WriteString(w, e.content))
	}
	must.Get(0, w.Close())
	return encoded.Bytes()
}

func encodeZip(method uint16, entries ...entry) []byte {
	var encoded bytes.Buffer
	w := zip.NewWriter(&encoded)
	for _, e := range entries {
		must.Get(io.WriteString(must.Get(w.CreateHeader(&zip.FileHeader{Name: e.Name, Method: method, Modified: memberTime})), e.content))
	}
	must.Get(0, w.Close())
	return encoded.Bytes()
}

func compressGzip(level int, data []byte) []byte {
	var compressed bytes.Buffer
	w := must.Get(gzip.NewWriterLevel(&compressed, level))
	must.Get(w.Write(data))
	must.Get(0, w.Close())
	return compressed.Bytes()
}

func newNumberedEntries(count int) (entries []entry, contents map[string]string) {
	contents = map[string]string{}
	for i := range count {
		entries = append(entries, newEntry(fmt.Sprintf("k%03d", i), fmt.Sprint("content ", i)))
		contents[entries[i].Name] = entries[i].content
	}
	return entries, contents
}

func TestEveryFormatIsImportedAndThenDeleted(t *testing.T) {
	f := newFixture(t)
	f.tars.PutBytes("a.tar", encodeTar(newEntry("./", ""), newEntry("./d/", ""), newEntry("./d/é +.txt", "1"), newEntry("./empty/", "")))
	f.tars.PutBytes("b.TGZ", compressGzip(gzip.BestSpeed, encodeTar(newEntry("/b", "2"))))
	f.tars.PutBytes("c.tar.zst", must.Get(zstd.NewWriter(nil)).EncodeAll(encodeTar(newEntry("c", "3")), nil))
	f.tars.PutBytes("d.zip", encodeZip(zip.Deflate, newEntry("z/", ""), newEntry("z/1", "4"), newEntry("z/2", "")))
	f.tars.PutBytes("concatenated.tar", slices.Concat(encodeTar(newEntry("e", "5")), make([]byte, 10240), encodeTar(newEntry("f", "6"))))
	f.tars.PutBytes("misnamed.tar", compressGzip(gzip.BestSpeed, encodeTar(newEntry("g", "7"))))
	f.tars.PutBytes("s3tar.tar", encodeTar(newEntry("toc.csv", "h,1536,1,\"\"\"etag\"\"\"\n"), newEntry("h", "8")))
	f.tars.PutBytes("readme.txt", nil)
	if report := f.runImport(); report.FileCounts[importer.Imported] != 7 || report.DeletedFileCount != 7 || report.ObjectCount != 10 {
		t.Errorf("got %+v", report)
	}
	f.assertFilesLeft("readme.txt")
	f.assertContents(map[string]string{"d/é +.txt": "1", "empty/": "", "b": "2", "c": "3", "z/1": "4", "z/2": "", "e": "5", "f": "6", "g": "7", "h": "8"})
	copies, _ := f.readArchive()
	for key, content := range map[string]string{"b": "2", "z/1": "4"} {
		if c := copies[key]; c.Address() != address.S3("logs", key) || !c.LastModified.Equal(memberTime) || c.ETag != fmt.Sprintf("%x", md5.Sum([]byte(content))) {
			t.Errorf("%s is %+v", key, c.Row)
		}
	}
}

func TestNoFileIsDeletedUnlessAsked(t *testing.T) {
	f := newFixture(t)
	f.policy.DeleteSource = false
	f.tars.PutBytes("a.tar", encodeTar(newEntry("a", "1")))
	f.runImport()
	f.assertFilesLeft("a.tar")
	f.tars.Update("a.tar", func(o *s3server.Object) { o.StorageClass = "DEEP_ARCHIVE" })
	f.policy.DeleteSource = true
	if report := f.runImport(); report.FileCounts[importer.AlreadyImported] != 1 || report.ObjectCount != 0 {
		t.Errorf("got %+v", report)
	}
	f.assertFilesLeft()
}

func TestAFileWhoseBundleIsLostIsImportedAgainBeforeItsDelete(t *testing.T) {
	f := newFixture(t)
	f.policy.DeleteSource = false
	f.tars.PutBytes("a.tar", encodeTar(newEntry("a", "1")))
	f.runImport()
	f.vault.Delete(f.vault.Keys("bundles/")[0])
	f.policy.DeleteSource = true
	f.runImport()
	f.assertFilesLeft()
	f.assertContents(map[string]string{"a": "1"})
}

func TestAFileThatIsReplacedDuringItsImportStays(t *testing.T) {
	f := newFixture(t)
	f.tars.PutBytes("a.tar", encodeTar(newEntry("a", "1")))
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.PutObject && strings.HasPrefix(r.Key, "manifests/") {
			f.tars.PutBytes("a.tar", encodeTar(newEntry("b", "2")))
		}
		return s3server.Fault{}
	})
	if report := f.runImport(); report.Files[0].KeptReason == "" {
		t.Errorf("got %+v", report)
	}
	f.assertFilesLeft("a.tar")
}

func TestAFileWithSomethingThatIsNotStoredStays(t *testing.T) {
	f := newFixture(t)
	archive := must.Get(catalog.Open(t.Context(), catalog.Config{Stores: f.config.Catalog.Stores, Archive: f.config.Catalog.Archive, Create: true}))
	now := f.server.Clock.Now()
	must.Get(0, archive.Erase(t.Context(), catalog.NewID(now), []catalog.Erasure{{Address: "s3://logs/erased", UpTo: now}}))
	expected := map[string]string{}
	for name, first := range map[string]entry{
		"erased":    newEntry("erased", "secret"),
		"fifo":      {Name: "pipe", Typeflag: tar.TypeFifo},
		"hard-link": {Name: "link", Typeflag: tar.TypeLink, Linkname: "other"},
		"long-name": newEntry(strings.Repeat("x", 1025), "1"),
		"private":   {Name: "private/", Typeflag: tar.TypeDir, Mode: 0o700},
		"toc":       newEntry("manifest.csv", "another,512,1,x\n"),
	} {
		f.tars.PutBytes(name+".tar", encodeTar(first, newEntry(name+"/stored", "1")))
		expected[name+"/stored"] = "1"
	}
	for range 2 {
		for _, file := range f.runImport().Files {
			if file.IsDeleted || !strings.Contains(file.KeptReason, "not everything") {
				t.Errorf("got %+v", file)
			}
		}
	}
	f.assertContents(expected)
}

func TestAZipWhoseDirectoryEntryHasContentStays(t *testing.T) {
	f := newFixture(t)
	// An S3 key that ends in a slash can have content. archive/zip does not write such an entry, but other libraries do.
	encoded := encodeZip(zip.Store, newEntry("report#", "content"), newEntry("stored", "1"))
	f.tars.PutBytes("a.zip", bytes.ReplaceAll(encoded, []byte("report#"), []byte("report/")))
	if report := f.runImport(); report.FailedMembers.Total() != 1 {
		t.Errorf("got %+v", report)
	}
	f.assertFilesLeft("a.zip")
	f.assertContents(map[string]string{"stored": "1"})
}

func TestConcatenatedZipsAreRefused(t *testing.T) {
	f := newFixture(t)
	f.tars.PutBytes("a.zip", append(encodeZip(zip.Store, newEntry("first", "1")), encodeZip(zip.Store, newEntry("second", "2"))...))
	if report := f.runImport(); report.DeletedFileCount != 0 {
		t.Errorf("got %+v", report)
	}
	f.assertFilesLeft("a.zip")
}

func TestAnImportedCopyNeverOutranksALaterOne(t *testing.T) {
	f := newFixture(t)
	logs := f.server.CreateBucket("logs")
	for _, key := range []string{"older", "future", "undated", "newer"} {
		logs.PutBytes(key, []byte("archived"))
	}
	f.server.Clock.Advance(time.Hour)
	run := coordinator.New(coordinator.Config{
		Stores: f.config.Catalog.Stores.(*opener.Opener), Prices: pricing.DefaultPrices(),
		Job: policy.Job{Archive: f.config.Catalog.Archive, Policy: new(policy.Policy{Source: "s3://logs/", Bundle: f.policy.Bundle}.WithDefaults())},
	})
	defer run.Close()
	must.Get(run.RunLocally(t.Context()))
	f.server.Clock.Advance(time.Hour)
	now := f.server.Clock.Now()
	f.tars.PutBytes("a.tar", encodeTar(
		newEntry("older", "imported"),
		entry{Name: "future", ModTime: now.AddDate(1, 0, 0), content: "imported"},
		entry{Name: "undated", ModTime: time.Unix(0, 0), content: "imported"},
		entry{Name: "newer", ModTime: now.Add(-time.Minute), content: "imported"},
		newEntry("appended", "first"), newEntry("appended", "second"),
	))
	f.runImport()
	f.assertContents(map[string]string{"older": "archived", "future": "archived", "undated": "archived", "newer": "imported", "appended": "second"})
}

func TestAnInterruptedImportResumesWithoutRepeatingABundle(t *testing.T) {
	for name, fault := range map[string]s3server.Fault{
		"before the manifest": {Status: http.StatusBadRequest, Code: "InvalidRequest"},
		"after the manifest":  {},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.policy.Bundle.Objects = 10
			entries, contents := newNumberedEntries(45)
			f.tars.PutBytes("a.tar.gz", compressGzip(gzip.BestSpeed, encodeTar(entries...)))
			var manifestCount atomic.Int32
			f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
				if manifestCount.Load() == 3 && r.Op == s3server.PutObject {
					return s3server.Fault{Status: http.StatusBadRequest, Code: "InvalidRequest"}
				}
				if r.Op == s3server.PutObject && strings.HasPrefix(r.Key, "manifests/") && manifestCount.Add(1) == 3 {
					return fault
				}
				return s3server.Fault{}
			})
			if _, err := f.openImporter().Run(t.Context()); err == nil {
				t.Fatal("the import succeeded")
			}
			f.assertFilesLeft("a.tar.gz")
			f.server.SetFaults(nil)
			f.runImport()
			f.assertContents(contents)
			f.assertFilesLeft()
			if manifests := f.vault.Keys("manifests/"); len(manifests) != 5 {
				t.Errorf("%d bundles, expected 5", len(manifests))
			}
		})
	}
}

func TestBombsAndCorruptFilesCommitNothingAndStay(t *testing.T) {
	f := newFixture(t)
	f.policy.Bundle.Objects = 10
	entries, _ := newNumberedEntries(25)
	zeros := append(slices.Clone(entries), newEntry("zeros", string(make([]byte, 65<<20))))
	flipByte := func(data []byte) []byte { return bytes.Replace(data, []byte("content 1"), []byte("corrupt 1"), 1) }
	zstdFrame := must.Get(zstd.NewWriter(nil, zstd.WithEncoderCRC(false))).EncodeAll(encodeTar(entries...), nil)
	expectedErrors := map[string]string{}
	for name, file := range map[string]struct {
		data          []byte
		expectedError string
	}{
		"bomb.tar.gz":    {compressGzip(gzip.BestSpeed, encodeTar(zeros...)), "decompression bomb"},
		"bomb.zip":       {encodeZip(zip.Deflate, zeros...), "--max-expansion"},
		"padding.tar.gz": {compressGzip(gzip.BestSpeed, append(encodeTar(entries...), make([]byte, 65<<20)...)), "decompression bomb"},
		"crc.tar.gz":     {flipByte(compressGzip(gzip.NoCompression, encodeTar(entries...))), "checksum"},
		"crc.zip":        {flipByte(encodeZip(zip.Store, entries...)), "checksum"},
		"truncated.tzst": {zstdFrame[:len(zstdFrame)-10], "unexpected EOF"},
		"truncated.tar":  {encodeTar(entries...)[:515], "unexpected EOF"},
		"text.tar":       {bytes.Repeat([]byte("text"), 500), "not a tar"},
	} {
		f.tars.PutBytes(name, file.data)
		expectedErrors["s3://tars/"+name] = file.expectedError
	}
	f.tars.PutBytes("valid.tar", encodeTar(newEntry("a", "1")))
	for _, file := range f.runImport().Files {
		if expected := expectedErrors[string(file.Address)]; expected != "" && (file.Status != importer.Failed || file.IsDeleted || !strings.Contains(file.Detail, expected)) {
			t.Errorf("got %+v, expected a failure with %q", file, expected)
		}
	}
	f.assertContents(map[string]string{"a": "1"})
	if left := append(f.vault.Keys("state/pending/"), f.vault.Uploads()...); len(left) > 0 {
		t.Errorf("left unfinished: %q", left)
	}
	f.policy.Source = "s3://tars/bomb.zip"
	f.config.MaxExpansion = 2000
	if report := f.runImport(); report.ObjectCount != 26 {
		t.Errorf("with a higher limit: %+v", report)
	}
}

func TestALocalFileKeepsItsMembersAttributes(t *testing.T) {
	f := newFixture(t)
	directory := t.TempDir()
	must.Get(0, os.WriteFile(filepath.Join(directory, "home.tar"), encodeTar(
		entry{Name: "file", Mode: 0o640, Uid: 12, Gid: 34, PAXRecords: map[string]string{"SCHILY.xattr.user.note": "x"}, content: "1"},
		entry{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "file"},
	), 0o600))
	must.Get(0, os.WriteFile(filepath.Join(directory, "escaping.tar"), encodeTar(newEntry("../outside", "1")), 0o600))
	f.policy.Source = address.Address(filepath.ToSlash(directory)).Dir()
	f.policy.AllowUncheckedFiles = true
	f.config.KeyRoot = "/home/"
	if report := f.runImport(); report.DeletedFileCount != 1 || report.FailedMembers.Total() != 1 {
		t.Errorf("got %+v", report)
	}
	copies, _ := f.readArchive()
	file := copies["file"]
	if len(copies) != 2 || file.Address() != "/home/file" || file.Attributes.Mode != 0o640 || file.Attributes.File.Xattrs["user.note"] != "x" ||
		file.Attributes.File.Owner != (store.FileOwner{IsKnown: true, UID: 12, GID: 34}) || copies["link"].Attributes.File.LinkTarget != "file" {
		t.Errorf("got %+v", copies)
	}
	if left := must.Get(os.ReadDir(directory)); len(left) != 1 || left[0].Name() != "escaping.tar" {
		t.Errorf("left %v", left)
	}
}

func TestZerosAfterACompressedTarAreIgnored(t *testing.T) {
	f := newFixture(t)
	compressZstd := func(data []byte) []byte { return must.Get(zstd.NewWriter(nil)).EncodeAll(data, nil) }
	expected := map[string]string{}
	for _, zeroCount := range []int{1, 5, 10240} {
		for extension, compress := range map[string]func([]byte) []byte{
			".tgz": func(data []byte) []byte { return compressGzip(gzip.BestSpeed, data) }, ".tzst": compressZstd,
		} {
			name := fmt.Sprint(zeroCount, extension)
			encoded := encodeTar(newEntry(name, "content"))
			padded := slices.Concat(compress(encoded[:515]), compress(encoded[515:]), make([]byte, zeroCount))
			f.tars.PutBytes(name, padded)
			expected[name] = "content"
			if zeroCount == 10240 {
				f.tars.PutBytes("followed"+extension, append(padded, compress(encodeTar(newEntry("after the zeros", "")))...))
			}
		}
	}
	f.runImport()
	f.assertContents(expected)
	f.assertFilesLeft("followed.tgz", "followed.tzst")
}

func TestAnImportThatIsKilledAtAnyRequestLosesNothingAndResumes(t *testing.T) {
	entries, contents := newNumberedEntries(3)
	encoded := encodeTar(entries...)
	for _, versioning := range []s3server.Versioning{s3server.Unversioned, s3server.Enabled} {
		wasKilledAfterDelete := false
		for wasKilled, lastRequest := true, int64(1); wasKilled; lastRequest++ {
			f := newFixture(t)
			f.policy.Bundle.Objects = 2
			f.tars.Configure(func(config *s3server.BucketConfig) { config.Versioning = versioning })
			f.tars.PutBytes("a.tar", encoded)
			im := f.openImporter()
			var requestCount atomic.Int64
			// The last request takes effect without a reply, and no later one does.
			f.server.SetFaults(func(*s3server.Request) (fault s3server.Fault) {
				if number := requestCount.Add(1); number >= lastRequest {
					fault = s3server.Fault{Status: http.StatusForbidden, Code: "AccessDenied", Apply: number == lastRequest}
				}
				return fault
			})
			_, _ = im.Run(t.Context())
			wasKilled = requestCount.Load() >= lastRequest
			f.server.SetFaults(nil)
			f.server.Clock.Advance(time.Hour)
			f.config.Catalog.Stores = opener.New(f.server.Config(), opener.Options{})
			_, exists := f.tars.Get("a.tar")
			wasKilledAfterDelete = wasKilledAfterDelete || wasKilled && !exists
			if _, err := f.openImporter().Run(t.Context()); (err == nil) != exists || err != nil && !strings.Contains(err.Error(), "contains no file") {
				t.Errorf("the tar exists: %t, and the second import returned %v", exists, err)
			}
			f.assertContents(contents)
			if versions, manifests := f.tars.Versions("a.tar"), f.vault.Keys("manifests/"); len(versions) != 0 || len(manifests) != 2 {
				t.Errorf("%d versions of the tar and %d bundles, expected 0 and 2", len(versions), len(manifests))
			}
			if t.Failed() {
				t.Fatalf("killed at request %d with versioning %q", lastRequest, versioning)
			}
		}
		if !wasKilledAfterDelete {
			t.Errorf("no kill followed the delete with versioning %q", versioning)
		}
	}
}

func TestTheLastOfRepeatedMembersIsNewestWhileTheLocalClockIsAhead(t *testing.T) {
	f := newFixture(t)
	f.server.Clock.Freeze()
	var entries []entry
	expected := map[string]string{}
	for i := range 20 {
		name, content := fmt.Sprint("k", i/4), fmt.Sprint("content ", i)
		entries = append(entries, newEntry(name, content))
		expected[name] = content
	}
	f.tars.PutBytes("a.tar", encodeTar(entries...))
	im := f.openImporter()
	// Each estimate of the store's time is then the last microsecond of the second in its Date header.
	f.server.Clock.Advance(-time.Second)
	must.Get(im.Run(t.Context()))
	f.assertContents(expected)
}

// A repack keeps only the time of an ID, so bundles with equal times could change their order.
func TestTheBundlesOfAFileHaveDistinctIDTimes(t *testing.T) {
	f := newFixture(t)
	f.server.Clock.Freeze()
	for i := range 12 {
		name := fmt.Sprint("k", i)
		f.tars.PutBytes(name+".tar", encodeTar(newEntry(name, "earlier"), newEntry(name, "later")))
	}
	im := f.openImporter()
	f.server.Clock.Advance(-time.Second)
	must.Get(im.Run(t.Context()))
	archive := must.Get(catalog.Open(f.Context(), f.config.Catalog))
	keyCount := 0
	for versions, err := range must.Get(archive.OpenView(t.Context())).Scan(t.Context(), "") {
		if err != nil || len(versions) != 2 {
			t.Fatalf("Scan() yields %d versions and %v, expected 2 versions", len(versions), err)
		}
		keyCount++
		if later, earlier := versions[0].Bundle.ID, versions[1].Bundle.ID; !catalog.GetIDTime(later).After(catalog.GetIDTime(earlier)) {
			t.Errorf("the bundles %s and %s of %s have the same time", earlier, later, versions[0].Key)
		}
	}
	if keyCount != 12 {
		t.Errorf("the archive has %d keys, expected 12", keyCount)
	}
}
