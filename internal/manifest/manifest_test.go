package manifest

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/bundle"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

var (
	noon        = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
	testSummary = Summary{ID: "b1", Format: policy.TarZst, StorageClass: policy.Glacier, ArchivedAt: noon, Root: "s3://logs/"}
)

func newLogRows(count int) []Row {
	attributes := &store.Attributes{Headers: store.Headers{ContentType: "application/json"}}
	rows := make([]Row, count)
	for i := range rows {
		key := fmt.Sprintf("app/2026/03/01/events-%07d.json", i)
		sum, etag := sha256.Sum256([]byte(key)), sha256.Sum256([]byte(key+"."))
		rows[i] = Row{
			Key: key, ETag: hex.EncodeToString(etag[:16]), Size: 4000 + int64(sum[0]),
			LastModified: noon.Add(time.Duration(i) * time.Second), StorageClass: policy.Standard,
			ObservedAt: noon.AddDate(0, 1, 0), SHA256: sum, Attributes: attributes,
			Position: bundle.Position{Start: int64(i/200) * 170_000, Length: 170_000, Offset: int64(i%200) * 5120},
		}
	}
	return rows
}

func newUnusualRows() []Row {
	rows := newLogRows(5)
	rows[0].Key, rows[0].Version, rows[0].Noncurrent = "\x00 a\n", "v1", true
	rows[0].Attributes = &store.Attributes{
		Headers: store.Headers{
			ContentType: "a", ContentEncoding: "gzip", ContentLanguage: "fr", ContentDisposition: "caf\xe9",
			CacheControl: "no-store", Expires: "0", WebsiteRedirect: "/b",
		},
		Metadata: map[string]string{"empty": "", "marked": base64Prefix + "QQ==", "owner": "zoë"},
		Tags:     map[string]string{"team": "data", "": "nameless"},
		KMSKey:   "arn:aws:kms:us-east-1:111111111111:key/k",
		ACL: store.NewACL("owner", []store.Grant{
			{GranteeType: store.GranteeID, Grantee: "owner", Permission: store.FullControl},
			{GranteeType: store.GranteeURI, Grantee: "http://groups/a=b", Permission: "READ"},
			{GranteeType: store.GranteeURI, Grantee: "http://groups/a=b", Permission: "READ_ACP"},
		}),
	}
	rows[1].LastModified, rows[1].ObservedAt = time.Unix(1_700_000_000, 123_456_789).UTC(), time.Unix(1_800_000_000, 1).UTC()
	rows[1].Attributes = &store.Attributes{Mode: 0o750 | fs.ModeSetgid, File: store.FileAttributes{
		Type: store.SymbolicLink, LinkTarget: "caf\xe9", Owner: store.FileOwner{IsKnown: true, UID: 1 << 31, GID: 7},
		Xattrs: map[string]string{"user.binary": "\x00\xff"}, HardLinkID: "1:2", Sparse: true,
		Parents: []store.Directory{
			{Mode: 0o777 | fs.ModeSticky, ModifiedSeconds: 1 << 40, ModifiedNanos: 5},
			{Owner: store.FileOwner{IsKnown: true}, Xattrs: map[string]string{"user.binary": "\xff"}},
		},
	}}
	rows[2].LastModified, rows[2].Attributes = time.Unix(-1, 999_999_999).UTC(), &store.Attributes{Tags: map[string]string{"": ""}}
	rows[3].LastModified, rows[3].Attributes = time.Date(30_000, 1, 1, 0, 0, 0, 1, time.UTC), &store.Attributes{}
	rows[4].Key, rows[4].ObservedAt = strings.Repeat("é", 512), time.Time{}
	return rows
}

func encodeRows(t testing.TB, rows []Row) []byte {
	t.Helper()
	encoded, err := Encode(testSummary, rows)
	if err != nil {
		t.Fatal(err)
	}
	content, err := encoded.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func readAll(ctx context.Context, content []byte) ([]Row, error) {
	file, err := OpenBytes(ctx, content)
	if err != nil {
		return nil, err
	}
	return file.ReadAll(ctx)
}

func TestEveryFieldComesBack(t *testing.T) {
	for name, rows := range map[string][]Row{"none": nil, "unusual": newUnusualRows()} {
		actual, err := readAll(t.Context(), encodeRows(t, slices.Clone(rows)))
		if diff := cmp.Diff(rows, actual); err != nil || diff != "" {
			t.Fatalf("%s: error %v, difference:\n%s", name, err, diff)
		}
		for i := range rows {
			if actual[i].Object != rows[i].Object {
				t.Errorf("%#v is not == %#v", actual[i].Object, rows[i].Object)
			}
		}
	}
}

func TestLargeXattrsStayWithinThePageLimit(t *testing.T) {
	rows := newLogRows(batchRows)
	attributes := &store.Attributes{File: store.FileAttributes{Xattrs: map[string]string{"user.large": strings.Repeat("\xff", 64<<10)}}}
	for i := range rows {
		rows[i].Attributes = attributes
	}
	actual, err := readAll(t.Context(), encodeRows(t, rows))
	if err != nil || len(actual) != len(rows) || !actual[len(rows)-1].Attributes.Equal(attributes) {
		t.Fatalf("read %d of %d rows, error %v", len(actual), len(rows), err)
	}
}

func TestRowsAreSortedAndShareAttributes(t *testing.T) {
	expected := newLogRows(2*groupRows + 1)
	rows := slices.Clone(expected)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(rows), func(a, b int) { rows[a], rows[b] = rows[b], rows[a] })
	actual, err := readAll(t.Context(), encodeRows(t, rows))
	if err != nil || !slices.Equal(rows, expected) {
		t.Fatalf("error %v; sorted in place: %t", err, slices.Equal(rows, expected))
	}
	for i, row := range actual {
		if row.Attributes != actual[i/groupRows*groupRows].Attributes {
			t.Fatalf("row %d has attributes of its own", i)
		}
		if row.Attributes = expected[i].Attributes; row != expected[i] {
			t.Fatalf("row %d = %+v, expected %+v", i, row, expected[i])
		}
	}
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	content := encodeRows(t, newUnusualRows()[:2])
	for i := range content {
		bit := byte(1) << (i % 8)
		content[i] ^= bit
		if _, err := readAll(t.Context(), content); !errors.Is(err, ErrCorrupt) {
			t.Fatalf("byte %d of %d: error %v, expected ErrDamaged", i, len(content), err)
		}
		content[i] ^= bit
	}
}

func BenchmarkEncode(b *testing.B) {
	for _, count := range []int{3, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			rows, size := newLogRows(count), 0
			b.ReportAllocs()
			for b.Loop() {
				size = len(encodeRows(b, rows))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/row")
			b.ReportMetric(float64(size)/float64(count), "B/row")
		})
	}
}

func BenchmarkRead(b *testing.B) {
	for _, count := range []int{3, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			content := encodeRows(b, newLogRows(count))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := readAll(b.Context(), content); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/row")
		})
	}
}
