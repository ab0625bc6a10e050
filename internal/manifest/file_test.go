package manifest

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

func TestLookupMakesFewSmallRequests(t *testing.T) {
	for count, expectedRequests := range map[int]int{100: 1, 3 * groupRows: 3} {
		rows := newLogRows(count)
		content := encodeRows(t, rows)
		var lengths []int64
		file, err := Open(t.Context(), int64(len(content)), func(ctx context.Context, offset, length int64) ([]byte, error) {
			lengths = append(lengths, length)
			return newMemoryFetcher(content)(ctx, offset, length)
		})
		if err != nil {
			t.Fatal(err)
		}
		last := len(file.Groups()) - 1
		held, heldErr := file.MayContain(t.Context(), last, rows[count-2].Key)
		_, readErr := file.ReadGroup(t.Context(), last)
		if !held || errors.Join(heldErr, readErr) != nil || len(lengths) != expectedRequests || slices.Max(lengths[:min(2, expectedRequests)]) > 32<<10 {
			t.Errorf("%d rows: held %t, errors %v and %v, requests of %v bytes", count, held, heldErr, readErr, lengths)
		}
	}
}

func TestFilterHoldsEveryKeyAndFewOthers(t *testing.T) {
	rows := newLogRows(groupRows)
	file, err := OpenBytes(t.Context(), encodeRows(t, rows))
	if err != nil {
		t.Fatal(err)
	}
	strangers := 0
	for _, row := range rows {
		if held, err := file.MayContain(t.Context(), 0, row.Key); !held || err != nil {
			t.Fatalf("MayHold(%q) = %t, %v", row.Key, held, err)
		}
		if held, _ := file.MayContain(t.Context(), 0, row.Key+"x"); held {
			strangers++
		}
	}
	if strangers > len(rows)/200 {
		t.Errorf("%d of %d absent keys match", strangers, len(rows))
	}
}

func TestSummaryIsDerivedAndCanBeCompletedLater(t *testing.T) {
	rows := newLogRows(3)
	slices.Reverse(rows)
	encoded, err := Encode(testSummary, rows)
	if err != nil {
		t.Fatal(err)
	}
	encoded.Summary.StoredBytes = 77
	content, err := encoded.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	file, err := OpenBytes(t.Context(), content)
	if err != nil {
		t.Fatal(err)
	}
	expected := testSummary
	expected.ObjectCount, expected.ByteCount, expected.StoredBytes = 3, rows[0].Size+rows[1].Size+rows[2].Size, 77
	expected.FirstKey, expected.LastKey, expected.ModifiedFrom, expected.ModifiedTo = rows[0].Key, rows[2].Key, noon, rows[2].LastModified
	if fmt.Sprint(file.Summary) != fmt.Sprint(expected) {
		t.Errorf("summary %+v, expected %+v", file.Summary, expected)
	}
}

func TestLargestRowsThatS3AllowsComeBack(t *testing.T) {
	attributes := &store.Attributes{Metadata: map[string]string{}, Headers: store.Headers{CacheControl: strings.Repeat("c", 6<<10)}}
	for i := range 100 {
		attributes.Metadata[fmt.Sprint(i)] = strings.Repeat("m", 18)
	}
	rows := newLogRows(600)
	for i := range rows {
		rows[i].Key, rows[i].Attributes = fmt.Sprintf("%01024d", i), attributes
	}
	actual, err := readAll(t.Context(), encodeRows(t, rows))
	if err != nil || len(actual) != len(rows) || !actual[599].Attributes.Equal(attributes) || actual[599].Key != rows[599].Key {
		t.Errorf("read %d rows, error %v", len(actual), err)
	}
}

func TestRowsThatCouldNotBeReadBackAreRefused(t *testing.T) {
	badKey, hugeValue := newLogRows(1), newLogRows(1)
	badKey[0].Key = "\xff"
	hugeValue[0].Attributes = &store.Attributes{KMSKey: strings.Repeat("k", maxPageBytes)}
	for i, rows := range [][]Row{badKey, hugeValue, make([]Row, MaxRows+1)} {
		if _, err := Encode(testSummary, rows); err == nil {
			t.Errorf("case %d was accepted", i)
		}
	}
}

// updateFooterChecksum makes a changed footer pass its checksum.
func updateFooterChecksum(content []byte) []byte {
	if len(content) >= tailBytes {
		if start := int64(len(content)) - getFooterLength(content); start >= footerChecksumBytes {
			copy(content[start-footerChecksumBytes:], computeFooterChecksum(content[start:]))
		}
	}
	return content
}

func TestUnreadableFilesAreToldApart(t *testing.T) {
	sound := encodeRows(t, newLogRows(3))
	edited := func(from, to string) []byte {
		return updateFooterChecksum(bytes.Replace(sound, []byte(from), []byte(to), 1))
	}
	for name, c := range map[string]struct {
		content  []byte
		expected error
	}{
		"empty":       {nil, ErrCorrupt},
		"text":        {bytes.Repeat([]byte("text"), 100), ErrCorrupt},
		"cut":         {sound[:len(sound)-1], ErrCorrupt},
		"headless":    {sound[10:], ErrCorrupt},
		"huge footer": {append(binary.LittleEndian.AppendUint32(slices.Clone(sound), 1<<31), magic...), ErrCorrupt},
		"miscounted":  {edited(`"objects":3`, `"objects":4`), ErrCorrupt},
		"newer":       {edited(versionKey+"\x18\x012", versionKey+"\x18\x013"), ErrNewerVersion},
	} {
		if _, err := readAll(t.Context(), c.content); !errors.Is(err, c.expected) {
			t.Errorf("%s: error %v, expected %v", name, err, c.expected)
		}
	}
	offline := func(context.Context, int64, int64) ([]byte, error) { return nil, os.ErrDeadlineExceeded }
	if _, err := Open(t.Context(), 100, offline); !errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, ErrCorrupt) {
		t.Errorf("failed fetch: error %v", err)
	}
	if _, err := Open(t.Context(), MaxBytes+1, offline); !errors.Is(err, ErrCorrupt) {
		t.Errorf("oversized file: error %v", err)
	}
}

func TestDuckDBReadsTheFileAsItIs(t *testing.T) {
	rows := newLogRows(groupRows + 50)
	copy(rows, newUnusualRows())
	wanted := rows[groupRows].Key
	path := filepath.Join(t.TempDir(), "m.parquet")
	if err := os.WriteFile(path, encodeRows(t, rows), 0o600); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, column := range Columns() {
		names = append(names, column.Name+" "+column.Type)
	}
	const glueTypes = `replace(replace(replace(replace(lower(column_type), 'map(varchar, varchar)', 'map<string,string>'),
		'varchar', 'string'), 'integer', 'int'), ' with time zone', '')`
	for query, expected := range map[string]string{
		"SELECT count(*), count(DISTINCT sha256), any_value(bucket), any_value(bundle) FROM m":                  "4146|4146|logs|b1",
		"SELECT tags['team'], metadata['owner'], headers['content-disposition'] FROM m WHERE version_id = 'v1'": "data|zoë|" + base64Prefix + "Y2Fm6Q==",
		"SELECT epoch_ms(last_modified), last_modified_nanos FROM m WHERE mode = 1512":                          "1700000000123|123456789",
		"SELECT sha256 = sha256(key), cardinality(tags) FROM m WHERE key = '" + wanted + "'":                    "true|0",
		"SELECT decode(value)->>'objects' FROM parquet_kv_metadata('m.parquet') WHERE key = 'archiver.summary'": "4146",
		"SELECT bool_and(bloom_filter_excludes) FROM parquet_bloom_probe('m.parquet', 'key', 'absent')":         "true",
		"SELECT string_agg(column_name || ' ' || " + glueTypes + ", ',') FROM (DESCRIBE m)":                     strings.Join(names, ","),
	} {
		cmd := exec.CommandContext(t.Context(), sandbox.Tool(t, "duckdb"), "-list", "-noheader", "-c",
			"SET autoinstall_known_extensions = false; CREATE VIEW m AS FROM 'm.parquet'; "+query)
		cmd.Dir = filepath.Dir(path)
		if out, err := cmd.CombinedOutput(); err != nil || strings.TrimSpace(string(out)) != expected {
			t.Errorf("%s: %v\n%s\nwant %s", query, err, out, expected)
		}
	}
}

// FuzzRead mends the checksums, which would otherwise stop nearly every input before the parsers.
func FuzzRead(f *testing.F) {
	f.Add(encodeRows(f, newUnusualRows()[:3]))
	f.Add(encodeRows(f, newLogRows(20)))
	f.Fuzz(func(t *testing.T, content []byte) {
		content = updateFooterChecksum(slices.Clone(content))
		file, err := OpenBytes(t.Context(), content)
		if err == nil {
			for i := range file.groups {
				for _, e := range []*extent{&file.groups[i].Data, &file.groups[i].Filter} {
					e.CRC32C = crc32.Checksum(content[e.Offset:][:e.Length], castagnoli)
				}
				if _, err := file.MayContain(t.Context(), i, file.groups[i].FirstKey); err != nil {
					t.Error(err)
				}
			}
			_, err = file.ReadAll(t.Context())
		}
		if err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrNewerVersion) {
			t.Error(err)
		}
	})
}
