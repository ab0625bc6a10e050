package runner

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/usage"
)

func TestUsageGuide(t *testing.T) {
	guide, err := os.ReadFile("../templates/guides/usage.md.tmpl")
	if err != nil {
		t.Fatal(err)
	}
	f := newCommandFixture(t)
	f.s3.CreateBucket("acme-archive")
	for _, directory := range []string{"app/2026", "app/2027", "web/<b>x"} {
		for i := range 4 {
			f.putOldObject("acme-logs", fmt.Sprintf("%s/%d.json", directory, i), make([]byte, 1_000_000))
		}
		f.runCommand(exitDone, "archive s3://acme-logs/ s3://acme-archive/logs/ --delete-source --name "+directory[:3])
		f.s3.Clock.Advance(60 * 24 * time.Hour)
		f.runCommand(exitDone, "prune s3://acme-archive/logs/")
	}
	f.s3.ResetCounts()
	var outputs []string
	for _, match := range regexp.MustCompile(`(?m)^archiver ([^#\n]*)`).FindAllStringSubmatch(string(guide), -1) {
		stdout, _ := f.runCommand(exitDone, match[1])
		outputs = append(outputs, stdout)
	}
	if len(outputs) != 3 {
		t.Fatalf("the guide has %d commands, and this test checks 3", len(outputs))
	}
	f.assertMatches(outputs[0], `^Objects +12$`, `^Original size +12 MB$`, `^Monthly saving +\$0\.0002\d$`, `^Net saving since \d{4}-\d\d +-?\$`,
		`^app +8 +8\.0 MB`, `^GLACIER +12 `, `^s3://acme-logs/web/ +4 `, `^  \d{4}-\d\d +\$[0-9.]+ +│█+$`)
	page := f.readFile("usage.html")
	f.assertMatches(page, `s3://acme-logs/app/2027/`, `s3://acme-logs/web/&lt;b&gt;x/`, `<rect `, `<polyline `)
	f.assertMatches(outputs[2], `^\{[^{\[]*"object_count":12,"byte_count":12000000,`)
	for _, match := range regexp.MustCompile(`"(\w+)":`).FindAllStringSubmatch(outputs[2], -1) {
		if !strings.Contains(string(guide), "`"+match[1]+"`") {
			t.Errorf("the guide does not describe the field %s", match[1])
		}
	}
	if writeCount := f.s3.Counts().Ops[s3server.PutObject].Requests; writeCount > 0 {
		t.Errorf("usage wrote %d objects", writeCount)
	}
}

func TestStorageHistorySurvivesAPurgeByErase(t *testing.T) {
	f := newCommandFixture(t)
	archive := f.s3.CreateBucket("cold")
	f.putOldObject("src", "a", make([]byte, 1<<20))
	f.runCommand(exitDone, "archive s3://src/ s3://cold/ --storage-class standard --format tar")
	f.s3.Clock.Advance(70 * 24 * time.Hour)
	getSecondMonthCost := func() float64 {
		stdout, _ := f.runCommand(exitDone, "usage s3://cold/ --json")
		var report usage.Report
		if err := json.Unmarshal([]byte(stdout), &report); err != nil {
			t.Fatal(err)
		}
		return float64(report.Months[1].StorageCost)
	}
	expected := getSecondMonthCost()
	f.runCommand(exitDone, "erase s3://cold/ s3://src/a")
	f.s3.Clock.Advance(16 * 24 * time.Hour)
	f.runCommand(exitDone, "erase s3://cold/")
	if actual := getSecondMonthCost(); len(archive.Keys("bundles/")) > 0 || !(math.Abs(actual/expected-1) < .01) {
		t.Errorf("storage cost = %g after the purge and %g before; bundles: %q", actual, expected, archive.Keys("bundles/"))
	}
}

func TestHTMLReplacesOnlyAnEarlierPage(t *testing.T) {
	f := newCommandFixture(t)
	f.writeFile("tree/a", "a")
	f.writeFile("index.html", "<!DOCTYPE html><title>mine</title>")
	f.runCommand(exitDone, "archive tree vault")
	for range 2 {
		stdout, _ := f.runCommand(exitDone, "usage vault --html page.html")
		f.assertMatches(stdout, `^Objects +1$`, `no price list`)
	}
	for _, path := range []string{"index.html", "tree", "absent/page.html"} {
		_, stderr := f.runCommand(exitUsage, "usage vault --html "+path)
		f.assertMatches(stderr, `^archiver: --html: `)
	}
	f.assertMatches(f.readFile("index.html"), `mine`)
}
