package source

import (
	"bytes"
	"crypto/md5"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/gzip"
	"github.com/parquet-go/parquet-go"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

const (
	daily      = "inventory/logs/daily/"
	newYear    = daily + "2026-01-01T01-00Z/"
	fullSchema = "Size, Key, IsDeleteMarker, Bucket, Owner, IsLatest, VersionId, ETag, StorageClass, LastModifiedDate"
)

type fixture struct {
	*testing.T
	server  *s3server.Server
	stores  store.Opener
	reports *s3server.Bucket
	policy  policy.Policy
}

func newFixture(t *testing.T) *fixture {
	server := s3server.New()
	server.CreateBucket("logs")
	return &fixture{
		T: t, server: server, stores: opener.New(server.Config(), opener.Options{}), reports: server.CreateBucket("reports"),
		policy: policy.Policy{Source: "s3://logs/app/", Inventory: "s3://reports/" + daily},
	}
}

func (f *fixture) deliverReport(directory, format, schema string, files ...[]byte) {
	m := inventoryManifest{SourceBucket: "logs", FileFormat: format, FileSchema: schema}
	for _, file := range files {
		sum := fmt.Sprintf("%x", md5.Sum(file))
		f.reports.PutBytes(daily+"data/"+sum, file)
		m.Files = append(m.Files, inventoryFile{Key: daily + "data/" + sum, Size: int64(len(file)), MD5: sum})
	}
	text, err := json.Marshal(m)
	if err != nil {
		f.Fatal(err)
	}
	f.reports.PutBytes(directory+manifestName, text)
	f.reports.PutBytes(directory+checksumName, fmt.Appendf(nil, "%x\n", md5.Sum(text)))
}

func (f *fixture) openSource() Opened {
	f.Helper()
	opened, err := Open(f.Context(), f.stores, &f.policy)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(opened.Close)
	return opened
}

func (f *fixture) readRanges(from Source, ranges []Range) *recorder {
	f.Helper()
	seen := &recorder{}
	if err := errors.Join(from.Read(f.Context(), ranges, seen.visitPage), seen.validatePages(ranges)); err != nil {
		f.Fatal(err)
	}
	return seen
}

// assertReadFails checks that reading the source fails before it yields anything.
func (f *fixture) assertReadFails(expected string) {
	f.Helper()
	seen := &recorder{}
	opened, err := Open(f.Context(), f.stores, &f.policy)
	if err == nil {
		defer opened.Close()
		err = opened.Read(f.Context(), FullRange(), seen.visitPage)
	}
	if err == nil || !strings.Contains(err.Error(), expected) || len(seen.pages) > 0 {
		f.Errorf("got %v after %d pages, expected %q", err, len(seen.pages), expected)
	}
}

func gzipLines(lines ...string) []byte {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	if _, err := io.WriteString(w, strings.Join(lines, "\n")); err != nil || w.Close() != nil {
		panic("gzip failed in memory")
	}
	return file.Bytes()
}

type parquetRow struct {
	Size     *int64    `parquet:"size"`
	Key      string    `parquet:"key"`
	Marker   bool      `parquet:"is_delete_marker"`
	Bucket   string    `parquet:"bucket,dict"`
	Latest   bool      `parquet:"is_latest"`
	Version  string    `parquet:"version_id,optional"`
	ETag     string    `parquet:"e_tag,optional"`
	Class    string    `parquet:"storage_class,optional"`
	Modified time.Time `parquet:"last_modified_date,timestamp(millisecond)"`
}

func encodeParquet[T any](t testing.TB, rows []T, rowsPerGroup int64) []byte {
	var file bytes.Buffer
	err := parquet.Write(&file, rows, parquet.MaxRowsPerRowGroup(rowsPerGroup), parquet.Compression(&parquet.Snappy), parquet.PageBufferSize(4096))
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestInventoryYieldsLiveObjectsOfTheSourceInOrder(t *testing.T) {
	at := time.Date(2025, 6, 1, 12, 0, 0, 0, time.UTC)
	rows := []struct {
		parquetRow
		encodedKey string
	}{
		{parquetRow{new(int64(5)), "app/a+b", false, "logs", false, "", "old", "STANDARD", at}, "app/a%2Bb"},
		{parquetRow{new(int64(1)), "app/a+b", false, "logs", true, "v2", "e1", "STANDARD_IA", at}, "app/a%2Bb"},
		{parquetRow{new(int64(2)), "app/a b", false, "logs", true, "v3", "e2", "STANDARD", at}, "app/a+b"},
		{parquetRow{nil, "app/deleted", true, "logs", true, "v4", "", "", at}, "app/deleted"},
		{parquetRow{new(int64(0)), "app/a%2Bb", false, "logs", true, "", "e3", "STANDARD", at}, "app%2Fa%252Bb"},
		{parquetRow{new(int64(1)), "apple", false, "logs", true, "", "e", "STANDARD", at}, "apple"},
		{parquetRow{new(int64(1)), "app/x", false, "other", true, "", "e", "STANDARD", at}, "app/x"},
	}
	var (
		lines   []string
		columns []parquetRow
	)
	for _, r := range rows {
		size := ""
		if r.Size != nil {
			size = fmt.Sprint(*r.Size)
		}
		lines = append(lines, fmt.Sprintf(`%q,%q,"%t",%q,"me","%t",%q,%q,%q,"2025-06-01T12:00:00.000Z"`,
			size, r.encodedKey, r.Marker, r.Bucket, r.Latest, r.Version, r.ETag, r.Class))
		columns = append(columns, r.parquetRow)
	}
	expected := []store.Object{
		{Key: "app/a b", Size: 2, ETag: "e2", StorageClass: policy.Standard, LastModified: at},
		{Key: "app/a%2Bb", ETag: "e3", StorageClass: policy.Standard, LastModified: at},
		{Key: "app/a+b", Size: 1, ETag: "e1", StorageClass: policy.StandardIA, LastModified: at},
		{Key: "app/a+b", Size: 5, ETag: "old", StorageClass: policy.Standard, LastModified: at, Version: "null", Noncurrent: true},
	}
	for format, file := range map[string][]byte{"CSV": gzipLines(lines...), "Parquet": encodeParquet(t, columns, 3)} {
		for versions, expected := range map[bool][]store.Object{false: expected[:3], true: expected} {
			f := newFixture(t)
			f.policy.NoncurrentVersions = versions
			f.deliverReport(newYear, format, fullSchema, file)
			page := f.readRanges(f.openSource(), FullRange()).pages[0]
			if diff := cmp.Diff(expected, page.Objects); diff != "" || page.KeysOnly {
				t.Errorf("%s with versions %t (-expected +got):\n%s", format, versions, diff)
			}
		}
	}
}

func TestInventoryDatesKeepTheirUnit(t *testing.T) {
	type inMicroseconds struct {
		Key      string    `parquet:"key"`
		Modified time.Time `parquet:"last_modified_date,timestamp(microsecond)"`
	}
	f, at := newFixture(t), time.Date(2025, 6, 1, 12, 0, 0, 0, time.UTC)
	f.deliverReport(newYear, "Parquet", "", encodeParquet(t, []inMicroseconds{{"app/a", at}}, 1))
	if page := f.readRanges(f.openSource(), FullRange()).pages[0]; !page.Objects[0].LastModified.Equal(at) || !page.KeysOnly {
		t.Errorf("read %+v, expected the time %v and, with no size, KeysOnly", page, at)
	}
}

func TestNewestCompleteReportIsFound(t *testing.T) {
	f := newFixture(t)
	f.deliverReport(daily+"2025-12-31T01-00Z/", "CSV", "Bucket, Key", gzipLines("logs,app/old"))
	f.deliverReport(newYear, "CSV", "Bucket, Key", gzipLines("logs,app/new"))
	f.deliverReport(daily+"2026-01-02T01-00Z/", "CSV", "Bucket, Key", gzipLines("logs,app/unfinished"))
	f.reports.Delete(daily + "2026-01-02T01-00Z/" + checksumName)
	f.reports.PutBytes(daily+"hive/dt=2026-01-03-01-00/symlink.txt", nil)
	f.deliverReport("inventory/other/daily/2026-02-01T01-00Z/", "CSV", "Bucket, Key")
	copied := t.TempDir()
	for _, object := range f.reports.Objects(daily) {
		name := filepath.Join(copied, strings.TrimPrefix(object.Key, daily))
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, object.Body, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for at, expected := range map[string]string{
		"s3://reports/":                                             "app/new",
		"s3://reports/inventory/logs/daily":                         "app/new",
		"s3://reports/" + daily + "2025-12-31T01-00Z":               "app/old",
		"s3://reports/" + daily + "2025-12-31T01-00Z/manifest.json": "app/old",
		copied: "app/new",
		copied + "/2025-12-31T01-00Z/manifest.json": "app/old",
	} {
		f.policy.Inventory = address.Address(at)
		found := f.openSource()
		f.policy.Inventory = found.Inventory
		if got := f.readRanges(found, FullRange()).collectKeys(); !slices.Equal(got, []string{expected}) || f.openSource().Snapshot != found.Snapshot {
			t.Errorf("%s gave %q from %s, expected %q", at, got, found.Inventory, expected)
		}
	}
}

func TestUnusableInventoriesAreRefusedBeforeAnyRow(t *testing.T) {
	good := gzipLines("logs,app/a")
	for expected, spoil := range map[string]func(*fixture){
		"no complete report": func(f *fixture) { f.reports.Delete(newYear + checksumName) },
		"does not match its": func(f *fixture) { f.reports.PutBytes(newYear+manifestName, []byte("{}")) },
		"does not match the": func(f *fixture) { f.reports.PutBytes(f.reports.Keys(daily + "data/")[0], gzipLines("logs,app/b")) },
		"to CSV or Parquet":  func(f *fixture) { f.deliverReport(newYear, "ORC", "struct<bucket:string>", good) },
		"it is not Parquet":  func(f *fixture) { f.deliverReport(newYear, "Parquet", "", good) },
		"no Key column":      func(f *fixture) { f.deliverReport(newYear, "CSV", "Bucket, Name", good) },
		"row 2: ": func(f *fixture) {
			f.deliverReport(newYear, "CSV", "Bucket, Key", gzipLines("logs,app/a", "logs,app/%zz"))
		},
		"unexpected EOF":       func(f *fixture) { f.deliverReport(newYear, "CSV", "Bucket, Key", good[:len(good)-4]) },
		"longer than 1 MiB":    func(f *fixture) { f.deliverReport(newYear, "CSV", "Key", gzipLines(strings.Repeat("a", 3<<20))) },
		"include all versions": func(f *fixture) { f.policy.NoncurrentVersions = true },
		"needs storage class":  func(f *fixture) { f.policy.Select.StorageClasses = []policy.StorageClass{policy.Standard} },
		"the selection needs": func(f *fixture) {
			f.policy.Overrides = &policy.RunOverrides{Select: policy.Select{StorageClasses: []policy.StorageClass{policy.Standard}}}
		},
		"lists the bucket": func(f *fixture) { f.policy.Source = "s3://reports/app/" },
		"several inventories": func(f *fixture) {
			f.policy.Inventory = "s3://reports/inventory/"
			f.deliverReport("inventory/logs/weekly/2026-01-01T01-00Z/", "CSV", "Bucket, Key")
		},
	} {
		f := newFixture(t)
		f.deliverReport(newYear, "CSV", "Bucket, Key", good)
		spoil(f)
		f.assertReadFails(expected)
	}
}

func TestEmptyInventoryIsAnEmptySource(t *testing.T) {
	f := newFixture(t)
	f.deliverReport(newYear, "CSV", "Bucket, Key")
	p, err := f.openSource().Split(t.Context(), 4, getUnitWeight)
	if keys := f.readRanges(f.openSource(), p.Ranges).collectKeys(); err != nil || len(keys) > 0 || !slices.Equal(p.Ranges, FullRange()) {
		t.Errorf("read %q from %+v, %v", keys, p, err)
	}
}

func TestInventorySplitsAndResumes(t *testing.T) {
	const workerCount = 3
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 2))
	var (
		expected []string
		files    [][]byte
	)
	for _, size := range []int{9000, 0, 2500, 500} {
		rows := make([]parquetRow, size)
		for i := range rows {
			rows[i] = parquetRow{Key: fmt.Sprintf("app/%x", random.Uint64()), Bucket: "logs", Latest: true}
			expected = append(expected, rows[i].Key)
		}
		files = append(files, encodeParquet(t, rows, 4000))
	}
	slices.Sort(expected)
	f.deliverReport(newYear, "Parquet", "", files...)
	small, large := f.openSource().Source.(*tableSource), f.openSource().Source.(*tableSource)
	for i := range large.sizes {
		large.sizes[i] *= 10_000
	}
	for _, source := range []*tableSource{small, large} {
		p, err := source.Split(t.Context(), workerCount, getUnitWeight)
		if err != nil || p.Exact != (source == small) || len(p.Ranges) < workerCount {
			t.Fatalf("Split() = %+v, %v", p, err)
		}
		assertCoversSource(t, p.Ranges)
		var got []string
		for _, r := range p.Ranges {
			first := f.readRanges(source, []Range{r}).pages[0]
			share := f.readRanges(source, SubtractRanges([]Range{r}, []Range{first.Covers})).collectKeys()
			for _, o := range first.Objects {
				share = append(share, o.Key)
			}
			if len(share) > len(expected)/len(p.Ranges)+blockRows {
				t.Errorf("%q holds %d of %d keys", r, len(share), len(expected))
			}
			got = append(got, share...)
		}
		if slices.Sort(got); !slices.Equal(got, expected) {
			t.Errorf("the ranges gave %d keys, expected the %d of the inventory", len(got), len(expected))
		}
	}
}

func FuzzInventoryFile(f *testing.F) {
	f.Add([]byte(`"1","a%20b","false","logs","","true","v","e","STANDARD","2025-06-01T12:00:00.000Z"`), fullSchema)
	f.Add([]byte("a\n\"b\"\"\"\n"), "Key")
	f.Fuzz(func(t *testing.T, text []byte, schema string) {
		file := gzipLines(string(text))
		records, err := newCSVRecords(bytes.NewReader(file), int64(len(file)), schema)
		if err != nil {
			t.Fatal(err)
		}
		_ = (&inventory{bucket: "logs"}).addRows(t.Context(), records, func(r row) error {
			if r.Key == "" || r.Size < 0 || r.Noncurrent {
				t.Errorf("read %+v", r)
			}
			return nil
		})
	})
}

func BenchmarkInventory(b *testing.B) {
	lines, random := make([]string, 200_000), rand.New(rand.NewPCG(1, 2))
	for i := range lines {
		lines[i] = fmt.Sprintf(`"4096","app/2026/%x.json","false","logs","","true","","%032x","STANDARD","2025-06-01T12:00:00.000Z"`, random.Uint64(), i)
	}
	file := gzipLines(lines...)
	for b.Loop() {
		records, err := newCSVRecords(bytes.NewReader(file), int64(len(file)), fullSchema)
		if err != nil {
			b.Fatal(err)
		}
		t, err := newTable(func(add func(row) error) error {
			return (&inventory{bucket: "logs"}).addRows(b.Context(), records, add)
		})
		if err != nil {
			b.Fatal(err)
		}
		t.file.Release()
	}
	b.ReportMetric(float64(b.N*len(lines))/b.Elapsed().Seconds(), "rows/s")
}

func TestAManifestOfEmptyEntriesIsRefusedAtTheFirst(t *testing.T) {
	const maxAllocatedBytes = 128 << 20
	f := newFixture(t)
	f.policy.Inventory = "s3://reports/" + newYear + manifestName
	f.reports.PutBytes(newYear+manifestName, []byte(`{"sourceBucket":"logs","files":[`+strings.Repeat("{},", 5_000_000)+"{}]}"))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f.assertReadFails("MD5checksum for each file")
	runtime.ReadMemStats(&after)
	if allocatedBytes := after.TotalAlloc - before.TotalAlloc; allocatedBytes > maxAllocatedBytes {
		t.Errorf("%d bytes were allocated, expected at most %d", allocatedBytes, maxAllocatedBytes)
	}
}
