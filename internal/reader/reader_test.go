package reader

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/bundle"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader/readertest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const source = readertest.Source

func TestStatAppliesDeleteMarkersAndVersionIDs(t *testing.T) {
	archive := readertest.New(t)
	archive.AddBundle(policy.TarZst, policy.Standard, readertest.Object{Key: "deleted", Body: "x"},
		readertest.Object{Key: "k", Body: "old", Age: time.Hour}, readertest.Object{Key: "noncurrent", Version: "n1", IsNoncurrent: true})
	archive.AddBundle(policy.TarZst, policy.Standard, readertest.Object{Key: "k", Body: "new", Version: "v2"})
	archive.RecordDelete("deleted")
	r := New(archive.Catalog, Options{})
	const absent = "absent"
	for _, c := range []struct {
		key             string
		query           VersionQuery
		expectedVersion string
	}{
		{"k", VersionQuery{}, "v2"},
		{"k", VersionQuery{ID: "null"}, ""},
		{"k", VersionQuery{ID: "v3"}, absent},
		{"k", VersionQuery{AsOf: readertest.Modified.Add(-time.Minute)}, ""},
		{"deleted", VersionQuery{}, absent},
		{"deleted", VersionQuery{AsOf: readertest.Modified}, ""},
		{"noncurrent", VersionQuery{}, "n1"},
		{"noncurrent", VersionQuery{RequireCurrent: true}, absent},
		{"noncurrent", VersionQuery{ID: "n1", RequireCurrent: true}, "n1"},
		{"unknown", VersionQuery{}, absent},
	} {
		selected, err := r.Stat(t.Context(), source.Join(c.key), c.query)
		if errors.Is(err, ErrNotArchived) {
			selected.Version = absent
		} else if err != nil {
			t.Fatal(err)
		}
		if selected.Version != c.expectedVersion {
			t.Errorf("Stat(%s, %+v) selects %q, expected %q", c.key, c.query, selected.Version, c.expectedVersion)
		}
	}
	for match, err := range r.Select(t.Context(), Query{Prefix: source.Join("deleted"), AllVersions: true}) {
		if err != nil || match.IsNewest {
			t.Errorf("a deleted key is listed as newest: %v", err)
		}
	}
}

func TestListPagesWithAndWithoutADelimiter(t *testing.T) {
	archive := readertest.New(t)
	archive.AddKeys("a", "a/1", "b/1", "c", "gone/1")
	archive.AddKeys("a/2", "a0", "b/c/1", "z")
	archive.RecordDelete("gone/1")
	r := New(archive.Catalog, Options{})
	for _, c := range []struct{ prefix, delimiter, expected string }{
		{"", "", "a a/1 a/2 a0 b/1 b/c/1 c z"},
		{"", "/", "a a/ a0 b/ c z"},
		{"b/", "/", "b/1 b/c/"},
		{"a", "/", "a a/ a0"},
		{"gone/", "/", ""},
	} {
		// Pages of one entry resume after every key and every common prefix.
		query := ListQuery{Prefix: source.Join(c.prefix), Delimiter: c.delimiter}
		var names []string
		for hasEntry := true; hasEntry && len(names) < 20; {
			hasEntry = false
			for entry, err := range r.List(t.Context(), query) {
				archive.AssertNoError(err)
				query.After = entry.CommonPrefix
				if query.After == "" {
					query.After = entry.Copy.Address()
				}
				names = append(names, query.After.Key())
				hasEntry = true
				break
			}
		}
		if actual := strings.Join(names, " "); actual != c.expected {
			t.Errorf("%+v lists %q", c, actual)
		}
	}
}

func TestViewChangesOnlyByRefreshOrAge(t *testing.T) {
	archive := readertest.New(t)
	archive.AddKeys("first")
	fixed, aging := New(archive.Catalog, Options{}), New(archive.Catalog, Options{MaxViewAge: time.Nanosecond})
	isArchived := func(r *Reader) bool {
		versions, err := r.ListVersions(t.Context(), source.Join("second"))
		archive.AssertNoError(err)
		return len(versions) > 0
	}
	if isArchived(fixed) || isArchived(aging) {
		t.Fatal("the key is shown before it is archived")
	}
	archive.AddKeys("second")
	if isArchived(fixed) || !isArchived(aging) {
		t.Error("expected only the reader with MaxViewAge to show the new key")
	}
	archive.AssertNoError(fixed.Refresh(t.Context()))
	if !isArchived(fixed) {
		t.Error("the new key is not shown after Refresh")
	}
}

func newRandomBody(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func readRange(t *testing.T, r *Reader, key string, part Range) (string, error) {
	t.Helper()
	c, err := r.Stat(t.Context(), source.Join(key), VersionQuery{})
	if err != nil {
		t.Fatal(err)
	}
	body, err := r.Open(t.Context(), c, part)
	if err != nil {
		return "", err
	}
	defer func() { _ = body.Close() }()
	data, err := io.ReadAll(body)
	return string(data), err
}

func TestOpenReturnsAnyRangeInEveryFormat(t *testing.T) {
	objects := []readertest.Object{{Key: "empty"}, {Key: "large", Body: newRandomBody(2*maxBufferedSize + 3)}, {Key: "small", Body: "0123456789"}}
	for _, format := range policy.Formats() {
		archive := readertest.New(t)
		archive.AddBundle(format, policy.Standard, objects...)
		r := New(archive.Catalog, Options{})
		for _, o := range objects {
			size := int64(len(o.Body))
			for _, part := range []Range{{0, size}, {0, size / 2}, {size / 3, size / 2}, {size / 2, size - size/2}, {size, 0}} {
				actual, err := readRange(t, r, o.Key, part)
				if err != nil || actual != o.Body[part.Offset:][:part.Length] {
					t.Errorf("%s, %s, %+v: read %d bytes, %v", format, o.Key, part, len(actual), err)
				}
			}
			if _, err := readRange(t, r, o.Key, Range{1, size}); !errors.Is(err, ErrInvalidRange) {
				t.Errorf("%s, %s: a range past the end gives %v", format, o.Key, err)
			}
		}
	}
}

func TestOpenNeverCompletesARangeOfACorruptObject(t *testing.T) {
	for _, size := range []int64{1000, 2 * maxBufferedSize} {
		archive := readertest.New(t)
		b := archive.AddBundle(policy.Tar, policy.Standard, readertest.Object{Key: "k", Body: newRandomBody(int(size))})
		archive.CorruptBundle(b, newRandomBody(100))
		for _, part := range []Range{{0, size}, {0, 200}} {
			actual, err := readRange(t, New(archive.Catalog, Options{}), "k", part)
			if !errors.Is(err, bundle.ErrCorrupt) || int64(len(actual)) >= part.Length {
				t.Errorf("%+v of %d bytes: read %d bytes, %v", part, size, len(actual), err)
			}
		}
	}
}

func TestOpenStartsNoRetrieval(t *testing.T) {
	archive := readertest.New(t)
	archive.AddBundle(policy.TarZst, policy.Glacier, readertest.Object{Key: "k", Body: "x"})
	_, err := readRange(t, New(archive.Catalog, Options{}), "k", Range{0, 1})
	if count := archive.S3.Counts().Ops[s3server.RestoreObject].Requests; !errors.Is(err, store.ErrOffline) || count > 0 {
		t.Errorf("Open() fails with %v after %d retrievals", err, count)
	}
}

func TestSelectionFromJSON(t *testing.T) {
	archive := readertest.New(t)
	archive.AddBundle(policy.TarZst, policy.Standard,
		readertest.Object{Key: "logs/february.json", Age: 13 * time.Hour},
		readertest.Object{Key: "logs/midnight.json", Age: 12 * time.Hour, Metadata: map[string]string{"customer": "17"}},
		readertest.Object{Key: "logs/noon.csv", Metadata: map[string]string{"customer": "170"}})
	for document, expected := range map[string]string{
		`{}`:                               "february.json midnight.json noon.csv",
		`{"modified_after":"2026-03-01"}`:  "midnight.json noon.csv",
		`{"modified_before":"2026-03-01"}`: "february.json",
		`{"metadata":{"X-Amz-Meta-Customer":"17"}}`:               "midnight.json",
		`{"include":["/*.json"],"modified_after":"1 March 2026"}`: "midnight.json",
	} {
		var decoded, selection Selection
		archive.AssertNoError(policy.DecodeStrict([]byte(document), &decoded))
		stored, err := json.Marshal(decoded)
		archive.AssertNoError(cmp.Or(err, json.Unmarshal(stored, &selection), selection.Validate()))
		var names []string
		for match, err := range New(archive.Catalog, Options{}).Select(t.Context(), Query{Prefix: source.Join("logs/"), Selection: selection}) {
			archive.AssertNoError(err)
			names = append(names, path.Base(match.Key))
		}
		if actual := strings.Join(names, " "); actual != expected || selection.IsZero() != (document == `{}`) {
			t.Errorf("%s selects %q, expected %q", document, actual, expected)
		}
	}
	for _, document := range []string{`{"modified_since":"2026-03-01"}`, `{"not_accessed_for":"7d"}`, `{"modified_after":"2026-05-01","modified_before":"2026-04-01"}`} {
		var selection Selection
		if json.Unmarshal([]byte(document), &selection) == nil && selection.Validate() == nil {
			t.Errorf("%s is accepted", document)
		}
	}
}
