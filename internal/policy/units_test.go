package policy

import (
	"flag"
	"log"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// TestMain seeds the property tests; -rapid.seed on the command line still wins.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func assertParsed[T comparable](t *testing.T, parse func(string) (T, error), spellings map[T][]string) {
	t.Helper()
	for expected, texts := range spellings {
		for _, text := range texts {
			if actual, err := parse(text); err != nil || actual != expected {
				t.Errorf("%q = %v, %v; expected %v", text, actual, err, expected)
			}
		}
	}
}

func assertRejected[T any](t *testing.T, parse func(string) (T, error), causes map[string][]string) {
	t.Helper()
	for cause, texts := range causes {
		for _, text := range texts {
			if actual, err := parse(text); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%.50q = %v, %v; expected an error with %q", text, actual, err, cause)
			}
		}
	}
}

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	assertParsed(t, ParseDuration, map[Duration][]string{
		0:                          {"0", "0d"},
		30 * Day:                   {"30d", "30D", " 30 days ", "30\u00a0Days", "720h", "1mo", "4w2d", "4 weeks, 2 days"},
		365 * Day:                  {"1y", "1 year"},
		Duration(90 * time.Minute): {"90min", "1h30m", "1.5h", "1,5h", "90m0s"},
	})
	assertRejected(t, ParseDuration, map[string][]string{
		"for months":     {"1m", "6M", "1y6m"},
		"no unit":        {"30"},
		"1500 or 1.500":  {"1,500d"},
		"not a duration": {"", "-1d", "d", "30x", "30d ago", "1e3d", strings.Repeat("1d", 1<<20)},
		"too large":      {"300y", "200y200y", "99999999999999999999d"},
		"a number":       {"1.2.3d"},
	})
}

func TestSizesAsPeopleTypeThem(t *testing.T) {
	assertParsed(t, ParseSize, map[Size][]string{
		200 * MB:  {"200MB", "200mb", "200 M", "0.2GB", "0,2 GB", "200000000", "200,000,000", "200_000 kB", "200 000 000 bytes"},
		128 * KiB: {"128KiB", "128ki", "131,072", "0.125MiB"},
	})
	assertRejected(t, ParseSize, map[string][]string{
		"ambiguous":    {"1,500MB"},
		"whole number": {"1.5", "1.000"},
		"not a size":   {"", "MB", "-1", "5 apples", "1e6"},
		"too large":    {"10000000TB"},
	})
}

func TestTimesAsPeopleTypeThem(t *testing.T) {
	day := time.Date(2026, 3, 31, 0, 0, 0, 0, time.UTC)
	assertParsed(t, ParseTime, map[time.Time][]string{
		day: {"2026-03-31", "2026/3/31", "2026.03.31", "20260331", "31/03/2026", "3/31/2026", "31.3.2026", "31 march 2026", "Mar 31st, 2026", "31-Mar-2026"},
		day.Add(14 * time.Hour): {
			"2026-03-31T14:00:00Z", "2026-03-31t14:00z", "2026-03-31 14:00", "2026-03-31 14:00:00.000 UTC", "2026-03-31T16:00:00+02:00",
			"2026-03-31 09:00:00 -0500", "20260331T140000Z", "3/31/2026 2:00 pm", "Tue, 31 Mar 2026 14:00:00 GMT",
		},
		time.Date(2026, 3, 3, 0, 0, 0, 0, time.UTC): {"03/03/2026"},
	})
	assertRejected(t, ParseTime, map[string][]string{
		"2024-02-01 or 2024-01-02": {"01/02/2024", "1.2.2024 10:00"},
		"not a date":               {"", "2026", "2026-02-30", "31/03/26", "13/13/2026", "yesterday", "2026-03-31 14:00 EST", "0001-01-01"},
	})
}

func TestChoicesAsPeopleTypeThem(t *testing.T) {
	assertParsed(t, ParseStorageClass, map[StorageClass][]string{
		DeepArchive: {"DEEP_ARCHIVE", "deep-archive", "DeepArchive", "S3 Glacier Deep Archive"},
		GlacierIR:   {"glacier_ir", "Glacier Instant Retrieval"},
		OneZoneIA:   {"One Zone-IA"},
	})
	assertParsed(t, ParseFormat, map[Format][]string{TarZst: {".tar.zst", "zstd"}, TarGz: {"tgz", "TAR.GZ"}, Zip: {"ZIP"}})
	assertParsed(t, ParseTier, map[Tier][]string{TierBulk: {"bulk", "BULK"}})
	assertParsed(t, ParsePriority, map[Priority][]string{OldestFirst: {"oldest", "oldest_first"}})
	assertParsed(t, ParseGroupBy, map[GroupBy][]string{"prefix:1": {"prefix", "Prefix: 01"}, ByDay: {"DAY"}})
	assertRejected(t, ParseFormat, map[string][]string{"tar.zst, tar.gz, tar or zip": {"raw", "7z", ""}})
	assertRejected(t, ParseAnySourceClass, map[string][]string{"without a retrieval": {"GLACIER"}})
	assertRejected(t, ParseGroupBy, map[string][]string{"not a grouping": {"prefix:0", "prefix:-1", "prefix:99", "week"}})
}

func TestEveryValueReadsBackFromItsText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64Range(0, 100_000).Draw(t, "count")
		d := Duration(n) * rapid.SampledFrom([]Duration{1, 1e6, 1e9, 60e9, Day}).Draw(t, "unit")
		if actual, err := ParseDuration(d.String()); actual != d || err != nil {
			t.Errorf("%s = %d, %v; expected %d", d, actual, err, d)
		}
		s := Size(n) * rapid.SampledFrom([]Size{1, KB, KiB, MB, GiB, TB}).Draw(t, "size")
		if actual, err := ParseSize(s.String()); actual != s || err != nil {
			t.Errorf("%s = %d, %v; expected %d", s, actual, err, s)
		}
		at := time.Unix(0, int64(d)/2).UTC()
		if actual, err := ParseTime(FormatTime(at)); !actual.Equal(at) || err != nil {
			t.Errorf("%s = %s, %v", FormatTime(at), actual, err)
		}
	})
}
