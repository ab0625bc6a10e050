package prune_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/keylist"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// readGuideQueries are the guide's SQL blocks, joined under each heading.
func readGuideQueries(t *testing.T) map[string]string {
	guide, err := os.ReadFile("../../templates/guides/querying.md.tmpl")
	if err != nil {
		t.Fatal(err)
	}
	queries, heading := map[string]string{}, ""
	for _, match := range regexp.MustCompile("(?ms)^##+ ([^\n]*)|^```sql\n(.*?)```").FindAllStringSubmatch(string(guide), -1) {
		if match[1] != "" {
			heading = match[1]
		} else {
			queries[heading] += match[2]
		}
	}
	return queries
}

// downloadTables copies the manifests and tombstones to a/ in a new directory, and returns that directory.
func (f *fixture) downloadTables() string {
	dir := f.TempDir()
	for _, file := range slices.Concat(f.bucket.Objects("a/manifests/"), f.bucket.Objects("a/tombstones/")) {
		path := filepath.Join(dir, file.Key)
		f.requireNoError(os.MkdirAll(filepath.Dir(path), 0o700))
		f.requireNoError(os.WriteFile(path, file.Body, 0o600))
	}
	return dir
}

// runDuckDB runs statements on the files that downloadTables wrote to dir, and returns their result as CSV.
func (f *fixture) runDuckDB(dir, statements string) string {
	cmd := exec.CommandContext(f.Context(), sandbox.Tool(f.T, "duckdb"), "-csv", "-bail", "-cmd", "SET autoinstall_known_extensions = false")
	cmd.Dir, cmd.Stdin, cmd.Env = filepath.Join(dir, "a"), strings.NewReader(statements), []string{"TZ=Asia/Tokyo", "HOME=" + dir}
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.Fatalf("%v: %s", err, out)
	}
	return strings.ReplaceAll(string(out), "\r\n", "\n")
}

func TestViewsAndReadersAgreeOnAVersionThatWasStoredTwice(t *testing.T) {
	f := newFixture(t)
	f.server.Clock.Set(f.getTime().Truncate(day).Add(day))
	modifiedAt := f.getTime().Add(-day)
	mergeable := catalog.DraftOptions{StorageClass: policy.StandardIA, Format: policy.TarZst}
	// commitVersion stores a version of key whose tag and ACL are label. A noncurrent row has no time of its read.
	commitVersion := func(options catalog.DraftOptions, key, version, label string, isNoncurrent bool) {
		row := f.newRow(object{key: key, body: version})
		row.Attributes.Tags = map[string]string{"label": label}
		row.Version, row.LastModified, row.Noncurrent = version, modifiedAt, isNoncurrent
		row.Attributes.ACL = store.NewACL(label, []store.Grant{{GranteeType: store.GranteeID, Grantee: "reader", Permission: "READ"}})
		if isNoncurrent {
			row.ObservedAt = modifiedAt.Add(time.Second - time.Microsecond)
		}
		draft := f.beginDraft(options)
		f.requireNoError(draft.Add(row, strings.NewReader(version)))
		f.commitDraft(draft)
	}
	// A merge combines the first of these copies with bundles that were begun after the second.
	commitVersion(mergeable, "current-again", "v1", "earlier", true)
	commitVersion(standardClass, "current-again", "v1", "later", false)
	for i := range 8 {
		f.commitBundle(mergeable, object{key: "filler" + strconv.Itoa(i)})
	}
	// v2 is observed between the two observed_at values of v1, and so is not the newest version.
	commitVersion(standardClass, "then-noncurrent", "v2", "other", false)
	commitVersion(standardClass, "then-noncurrent", "v1", "earlier", false)
	commitVersion(standardClass, "then-noncurrent", "v1", "later", true)
	commitVersion(standardClass, "deleted", "v1", "earlier", false)
	commitVersion(standardClass, "deleted", "v1", "later", true)
	f.commitBundle(standardClass, object{key: "deleted", age: 2 * day, ttl: "1d"}, object{key: "other"})
	// DuckDB needs a file of each kind of tombstone.
	f.commitBundle(standardClass, object{key: "erased"})
	f.eraseKeys("erased")
	f.runPrune(newPolicy(policy.Retention{TTLTag: "ttl"}))

	queries := readGuideQueries(t)
	assertAgreement := func() {
		t.Helper()
		const query = "SELECT key, version_id, element_at(tags, 'label'), acl_owner FROM %s WHERE version_id <> '' ORDER BY key, version_id;"
		const expectedVersions = "current-again,v1,later,later\ndeleted,v1,later,later\nthen-noncurrent,v1,later,later\nthen-noncurrent,v2,other,other\n"
		const expectedObjects = "current-again,v1,later,later\nthen-noncurrent,v1,later,later\n"
		var lines []string
		for _, c := range f.listCopies() {
			if c.Version != "" {
				lines = append(lines, strings.Join([]string{c.Key, c.Version, c.Attributes.Tags["label"], c.Attributes.ACL.Owner}, ",")+"\n")
			}
		}
		if actual := strings.Join(slices.Sorted(slices.Values(lines)), ""); actual != expectedVersions {
			t.Errorf("readers return\n%sexpected\n%s", actual, expectedVersions)
		}
		f.assertCurrent("deleted", time.Time{}, "")
		dir := f.downloadTables()
		for view, expected := range map[string]string{"logs_versions": expectedVersions, "logs_objects": expectedObjects} {
			_, actual, _ := strings.Cut(f.runDuckDB(dir, queries["In DuckDB"]+queries["The views"]+fmt.Sprintf(query, view)), "\n")
			if actual != expected {
				t.Errorf("%s has\n%sexpected\n%s", view, actual, expected)
			}
		}
	}
	assertAgreement()
	f.advanceClock(200 * day)
	f.commitBundle(standardClass, object{key: "expired", age: 2 * day, ttl: "1d"}, object{key: "last"})
	f.runPrune(newPolicy(policy.Retention{TTLTag: "ttl"}))
	if report := f.runPrune(new(policy.Policy{Source: root}.WithDefaults())); report.Repacked.BundleCount < 9 {
		t.Fatalf("report = %+v, expected a merge of 9 bundles", report)
	}
	assertAgreement()
}

func TestViewsAndReadersAgreeOnCopiesThatWereObservedAtTheSameTime(t *testing.T) {
	f := newFixture(t)
	startTime := f.getTime()
	// beginCopy begins a bundle with key, whose tag is label, delay after startTime.
	beginCopy := func(delay time.Duration, key, body, label string, others ...object) *catalog.Draft {
		row := f.newRow(object{key: key, body: body})
		row.Attributes.Tags = map[string]string{"label": label}
		row.LastModified, row.ObservedAt = startTime.Add(-day), startTime.Add(-day)
		draft := f.beginDraft(catalog.DraftOptions{Partition: startTime.Add(delay)}, others...)
		f.requireNoError(draft.Add(row, strings.NewReader(body)))
		return draft
	}
	// Concurrent runs store one noncurrent version, and commit in the reverse order.
	earlier := beginCopy(0, "concurrent", "v1", "earlier")
	f.commitDraft(beginCopy(time.Second, "concurrent", "v1", "later"))
	f.commitDraft(earlier)
	// An import stores the members that repeat a name and a time in successive bundles, within one second.
	for i := range 4 {
		f.commitDraft(beginCopy(time.Duration(i)*time.Millisecond, "repeated", strconv.Itoa(i), "earlier", object{key: "erased" + strconv.Itoa(i)}))
	}
	f.commitDraft(beginCopy(4*time.Millisecond, "repeated", "last", "later"))
	// Only the first of two copies has a delete marker.
	marked := beginCopy(0, "deleted", "v1", "earlier")
	marked.Rows()[0].Marker = &manifest.DeleteMarker{Since: startTime, Reason: manifest.KeyDeleted}
	f.commitDraft(marked)
	f.commitDraft(beginCopy(time.Second, "deleted", "v1", "later"))
	// The erasure repacks the earlier bundles of "repeated". DuckDB also needs a file of row tombstones.
	f.commitBundle(standardClass, object{key: "expired", age: 2 * day, ttl: "1d"}, object{key: "other"})
	f.eraseKeys("erased*")
	f.runPrune(newPolicy(policy.Retention{TTLTag: "ttl"}))

	view, err := f.openCatalog().OpenView(t.Context())
	f.requireNoError(err)
	var readerRows, readerBundles string
	for versions, err := range view.Scan(t.Context(), "") {
		f.requireNoError(err)
		if c, isCurrent := versions.Pick("", time.Time{}); isCurrent && c.Key != "other" {
			readerRows += c.Key + "," + c.Attributes.Tags["label"] + "\n"
			readerBundles += c.Bundle.ID + "\n"
		}
	}
	const expected = "concurrent,later\nrepeated,later\n"
	if readerRows != expected {
		t.Errorf("readers return\n%sexpected\n%s", readerRows, expected)
	}
	dir, queries := f.downloadTables(), readGuideQueries(t)
	for columns, expected := range map[string]string{"key, element_at(tags, 'label')": expected, "bundle": readerBundles} {
		query := "SELECT " + columns + " FROM logs_objects WHERE key <> 'other' ORDER BY key;"
		if _, actual, _ := strings.Cut(f.runDuckDB(dir, queries["In DuckDB"]+queries["The views"]+query), "\n"); actual != expected {
			t.Errorf("logs_objects has\n%sexpected\n%s", actual, expected)
		}
	}
}

func TestTheGuidesQueriesShowOnlyWhatARestoreWould(t *testing.T) {
	f := newFixture(t)
	march := time.Date(2026, 3, 15, 0, 0, 0, 0, time.UTC)
	// Each of these would be found by every query.
	add := func(options catalog.DraftOptions, modified time.Time, ttl string, keys ...string) *catalog.Bundle {
		draft := f.beginDraft(options)
		for _, key := range keys {
			o := object{key: key, body: strings.Repeat("x", 2000), age: f.getTime().Sub(modified), ttl: "never"}
			row := f.newRow(o)
			row.Attributes.Headers.ContentType, row.Attributes.Tags["team"], row.Attributes.Tags["ttl"] = "image/png", "billing", ttl
			f.requireNoError(draft.Add(row, strings.NewReader(o.body)))
		}
		return f.commitDraft(draft)
	}
	const odd = `app/it's, "odd"`
	add(standardClass, march, "never", odd, "app/erased", "app/gone/a", "app/overwritten", "app/rewritten")
	add(standardClass, march, "never", odd)
	add(inClass(policy.Glacier), march, "never", "app/erased", "app/gone/b")
	add(inClass(policy.Glacier), march, "never", "app/erased", "app/gone/c", "app/overwritten")
	add(standardClass, march, "1d", "app/expired-whole")
	draft := f.beginDraft(standardClass, object{key: "web/plain"}, object{key: "app/overwritten", body: "new"})
	expired := f.newRow(object{key: "app/expired-row", body: "old", age: 2 * day, ttl: "1d"})
	f.requireNoError(draft.Add(expired, strings.NewReader("old")))
	f.commitDraft(draft)
	f.commitBundle(standardClass, object{key: "app/rolled-back", body: "v1"})
	f.commitBundle(standardClass, object{key: "app/rolled-back", body: "v2", age: 2 * day, ttl: "1d"})
	f.runPrune(newPolicy(policy.Retention{TTLTag: "ttl"}))
	changedBefore := f.getTime().Add(-time.Hour)
	f.eraseKeys("app/erased", "app/gone/*", "app/rewritten")
	// Two files with old modified times are read after the erasure. Only one had arrived by its cut-off.
	draft = f.beginDraft(standardClass)
	for key, changedAt := range map[string]time.Time{"app/gone/early": changedBefore, "app/gone/late": f.getTime().Add(time.Second / 2)} {
		row := f.newRow(object{key: key, body: "f", age: day})
		row.ETag = "1.0." + strconv.FormatInt(changedAt.UnixNano(), 36)
		f.requireNoError(draft.Add(row, strings.NewReader("f")))
	}
	f.commitDraft(draft)
	f.commitBundle(standardClass, object{key: "app/rewritten", body: "newer"})

	dir, queries := f.downloadTables(), readGuideQueries(t)
	setup := queries["In DuckDB"] + queries["The views"]
	run := func(query string) string { return f.runDuckDB(dir, setup+query) }
	const found = `"s3://logs/app/it's, ""odd"""`
	expected := map[string]string{
		"By date":         "address,last_modified\n" + found + ",2026-03-15 00:00:00\n",
		"By size":         "address,size\n" + found + ",2000\n",
		"By type":         "address\n" + found + "\n",
		"By tag":          "address\n" + found + "\n",
		"Bytes by prefix": "prefix,versions,bytes\napp,6,4011\nweb,1,9\n",
	}
	for heading, result := range expected {
		if actual := run(queries[heading]); actual != result {
			t.Errorf("%s gives\n%swant\n%s", heading, actual, result)
		}
	}
	f.assertKeys("app/gone/late", odd, "app/overwritten", "app/overwritten", "app/rewritten", "app/rolled-back", "web/plain")

	var listed []string
	for entry, err := range keylist.Read(strings.NewReader(run(queries["A list to restore or erase"]))) {
		f.requireNoError(err)
		at, err := entry.Address("")
		f.requireNoError(err)
		listed = append(listed, strings.TrimPrefix(string(at), string(root)))
	}
	if !slices.Equal(listed, []string{"app/gone/late", odd, "app/overwritten", "app/rewritten"}) || len(queries) != len(expected)+3 {
		t.Errorf("the list names %q, and the guide has SQL under %d headings", listed, len(queries))
	}

	// A format 1 manifest may sort after or before the others.
	format1, err := filepath.Glob("../../runner/testdata/stored/format-1/a/manifests/*/*.parquet")
	f.requireNoError(err)
	content, err := os.ReadFile(format1[0])
	f.requireNoError(err)
	for _, date := range []string{"2999-01-01", "2000-01-01"} {
		partition := filepath.Join(dir, "a/manifests/archived_on="+date)
		f.requireNoError(os.Mkdir(partition, 0o700))
		f.requireNoError(os.WriteFile(filepath.Join(partition, "format-1.parquet"), content, 0o600))
		if actual := run("SELECT DISTINCT uid FROM logs_objects ORDER BY uid;"); actual != "uid\n-1\nNULL\n" {
			t.Errorf("with a format 1 manifest on %s: %s", date, actual)
		}
	}
	// Users' SQL from 0.1.0 lacks union_by_name, and works while the first manifest has format 1.
	setup = strings.ReplaceAll(setup, ", union_by_name = true", "")
	if actual := run(queries["By tag"]); actual != expected["By tag"] {
		t.Errorf("without union_by_name: %s", actual)
	}
}
