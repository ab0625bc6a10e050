package search

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gunzip"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader/readertest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

type object = readertest.Object

func gzipText(text string) string {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return compressed.String()
}

// runGrep returns the matches as KEY:NUMBER:LINE, and the keys of the problems.
func runGrep(archive *readertest.Archive, query reader.Query, options GrepOptions) (lines, problems []string) {
	options.ReportProblem = func(p Problem) { problems = append(problems, p.Address.Key()) }
	_, err := Grep(context.Background(), reader.New(archive.Catalog, reader.Options{}), query, options, func(line Line) error {
		lines = append(lines, fmt.Sprintf("%s:%d:%s", line.Copy.Key, line.Number, line.Text))
		return nil
	})
	archive.AssertNoError(err)
	return lines, problems
}

func TestGrepAgreesWithMatchingEachLine(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	words := []string{"req-17", "REQ-17", "req-170", "error", "é", " ", "\n", "\n", "\r\n", "\xff"}
	bodies := map[string]string{}
	bundles := make([][]object, 3)
	for i := range 30 {
		var body strings.Builder
		for range []int{0, 1, 50, 100_000}[min(i, 2+i/29)] {
			body.WriteString(words[random.IntN(len(words))])
		}
		o := object{Key: fmt.Sprintf("%02d", i*7%30), Body: body.String()}
		bodies[o.Key] = o.Body
		if i%4 == 3 {
			o.Body = gzipText(o.Body[:len(o.Body)/2]) + gzipText(o.Body[len(o.Body)/2:]) + strings.Repeat("\x00", i-3)
		}
		bundles[i%3] = append(bundles[i%3], o)
	}
	archive := readertest.New(t)
	for _, objects := range bundles {
		archive.AddBundle(policy.TarZst, policy.Standard, objects...)
	}
	for _, text := range []string{`req-17\b`, `(?i)^req-17`, `error$`, `^$`, `é|error é`, `r\nr`, `error.*req-170`, `\x{FFFD}e`} {
		pattern := regexp.MustCompile(text)
		var expected []string
		for _, key := range slices.Sorted(maps.Keys(bodies)) {
			for i, line := range slices.Collect(strings.Lines(bodies[key])) {
				line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
				if pattern.MatchString(line) {
					expected = append(expected, fmt.Sprintf("%s:%d:%s", key, i+1, line))
				}
			}
		}
		actual, problems := runGrep(archive, reader.Query{}, GrepOptions{Pattern: pattern})
		if !slices.Equal(actual, expected) || len(problems) > 0 {
			t.Errorf("%s: %d lines and the problems %q, expected %d lines", text, len(actual), problems, len(expected))
		}
	}
}

func TestUnreadableObjectsAreReportedAndTheOthersRead(t *testing.T) {
	archive := readertest.New(t)
	b := archive.AddBundle(policy.Tar, policy.Standard,
		object{Key: "z", Body: "match z\nmatch again\n"},
		object{Key: "corrupt", Body: strings.Repeat("match\n", 100_000) + "end of corrupt"},
		object{Key: "invalid.gz", Body: gunzip.Magic},
		object{Key: "a.gz", Body: gzipText("match a\n")},
		object{Key: "zz-long-line.gz", Body: gzipText(strings.Repeat("x", MaxLineBytes+1))})
	archive.CorruptBundle(b, "end of corrupt")
	lines, problems := runGrep(archive, reader.Query{}, GrepOptions{Pattern: regexp.MustCompile("match"), FirstMatchOnly: true})
	if !slices.Equal(lines, []string{"a.gz:1:match a", "z:1:match z"}) || !slices.Equal(problems, []string{"corrupt", "invalid.gz", "zz-long-line.gz"}) {
		t.Errorf("the lines are %.100q and the problems %q", lines, problems)
	}

	var out bytes.Buffer
	stats, err := Cat(t.Context(), reader.New(archive.Catalog, reader.Options{}), reader.Query{}, &out, CatOptions{Decompress: true, ReportProblem: func(Problem) {}})
	if err != nil || stats != (Stats{5, 2}) || out.String() != "match a\nmatch z\nmatch again\n"+strings.Repeat("x", MaxLineBytes+1) {
		t.Errorf("Cat() writes %.100q and returns %+v, %v", out.String(), stats, err)
	}
}

func TestOnlyTheSelectedRangesAreRead(t *testing.T) {
	filler := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(filler)
	archive := readertest.New(t)
	archive.AddBundle(policy.TarZst, policy.Standard, object{Key: "logs/a", Body: "x"}, object{Key: "media", Body: string(filler)}, object{Key: "logs/b", Body: "x"})
	archive.AddBundle(policy.TarZst, policy.DeepArchive, object{Key: "offline", Body: "x"})
	archive.S3.ResetCounts()
	lines, _ := runGrep(archive, reader.Query{Prefix: readertest.Source.Join("logs/")}, GrepOptions{Pattern: regexp.MustCompile("x")})
	if byteCount := archive.S3.Counts().Ops[s3server.GetObject].BytesOut; len(lines) != 2 || byteCount > 100<<10 {
		t.Errorf("found %q after reading %d bytes", lines, byteCount)
	}
}
