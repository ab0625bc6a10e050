package policy

import (
	"testing"
	"time"
)

var now = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func subtractFromNow(d Duration) time.Time { return now.Add(-d.Std()) }

// parsePolicy gives a policy for s3://src/app/ with the given fields.
func parsePolicy(t testing.TB, fields string) *Policy {
	t.Helper()
	p := Policy{Source: "s3://src/app/"}
	if err := DecodeStrict([]byte("{"+fields+"}"), &p); err != nil {
		t.Fatalf("%s: %v", fields, err)
	}
	return new(p.WithDefaults())
}

func TestEachConditionSelectsUpToItsBoundary(t *testing.T) {
	object := Candidate{Key: "a/b.log", Size: 1000, LastModified: subtractFromNow(30 * Day), Tags: map[string]string{"team": "x", "bare": ""}, TagsKnown: true}
	for fields, expected := range map[string]string{
		``:                             ReasonSelected,
		`"select":{"min_age":"30d"}`:   ReasonSelected,
		`"select":{"min_age":"30d1s"}`: ReasonTooYoung,
		`"select":{"modified_before":"2026-12-02 12:00"}`:       ReasonTooRecent,
		`"select":{"modified_before":"2026-12-03"}`:             ReasonSelected,
		`"select":{"min_size":1000,"max_size":"1KB"}`:           ReasonSelected,
		`"select":{"min_size":1001}`:                            ReasonTooSmall,
		`"select":{"max_size":0}`:                               ReasonTooLarge,
		`"select":{"suffixes":[".gz",".log"]}`:                  ReasonSelected,
		`"select":{"suffixes":[".LOG"]}`:                        ReasonOtherSuffix,
		`"select":{"include":["*.gz"]}`:                         ReasonNotIncluded,
		`"select":{"include":["*.log"],"exclude":["a"]}`:        ReasonExcluded,
		`"select":{"tags":{"team":"x","bare":""}}`:              ReasonSelected,
		`"select":{"tags":{"team":"x","absent":""}}`:            ReasonOtherTags,
		`"select":{"storage_classes":["standard"]}`:             ReasonSelected,
		`"select":{"storage_classes":["STANDARD_IA"]}`:          ReasonOtherClass,
		`"large_objects":{"threshold":1000,"action":"skip"}`:    ReasonSelected,
		`"large_objects":{"threshold":999,"action":"skip"}`:     ReasonLargeSkipped,
		`"retention":{"expire_after":"30d"}`:                    ReasonPastRetention,
		`"retention":{"expire_after":"1d","legal_holds":["a"]}`: ReasonSelected,
	} {
		if d := parsePolicy(t, fields).Match(object, now); d.Reason != expected || d.Selected != (expected == ReasonSelected) {
			t.Errorf("{%s}: %+v, expected %q", fields, d, expected)
		}
	}
	object.StorageClass = DeepArchive
	if d := parsePolicy(t, "").Match(object, now); d.Reason != ReasonAlreadyCold {
		t.Errorf("a frozen object: %+v", d)
	}
}

func TestGlobsFollowGitignore(t *testing.T) {
	for _, c := range []struct {
		pattern   string
		hit, miss []string
	}{
		{"*.tmp", []string{"a.tmp", "x/y/a.tmp", "a.tmp/inner", "x//.tmp"}, []string{"a.tmpl", "a.TMP", ""}},
		{"keep", []string{"keep", "keep/a", "x/keep/a"}, []string{"keeper/a", "upkeep"}},
		{"keep/", []string{"keep/", "x/keep/a"}, []string{"keep", "x/keep"}},
		{"/keep", []string{"keep/a", "/keep/a"}, []string{"x/keep/a"}},
		{"./keep/*", []string{"keep/a", "keep/a/b"}, []string{"x/keep/a"}},
		{"2026/**/*.{json,csv}", []string{"2026/a.csv", "2026/1/2/a.json"}, []string{"x/2026/a.csv", "2026/a.xml"}},
		{`x\[1\]`, []string{"x[1]"}, []string{"x1"}},
	} {
		for _, key := range c.hit {
			if !matchGlob(c.pattern, key) {
				t.Errorf("%q does not match %q", c.pattern, key)
			}
		}
		for _, key := range c.miss {
			if matchGlob(c.pattern, key) {
				t.Errorf("%q matches %q", c.pattern, key)
			}
		}
	}
}

func TestTheFirstMatchingRuleDecides(t *testing.T) {
	p := parsePolicy(t, `"select":{"exclude":["*.db"]},"rules":[
		{"name":"old","select":{"min_age":"1y"},"storage_class":"deep archive"},
		{"select":{"min_age":"30d","tags":{"cold":"yes"}},"storage_class":"GLACIER_IR"},
		{"name":"logs","select":{"suffixes":[".log"]}}]`)
	tagged := map[string]string{"cold": "yes"}
	for _, c := range []struct {
		Candidate
		expected Decision
	}{
		{Candidate{Key: "a.log", LastModified: subtractFromNow(400 * Day)}, Decision{Selected: true, Reason: ReasonSelected, Rule: "old", StorageClass: DeepArchive}},
		{Candidate{Key: "a.log", LastModified: subtractFromNow(40 * Day)}, Decision{NeedsTags: true, Reason: ReasonTagsNotRead, StorageClass: Glacier}},
		{Candidate{Key: "a.log", LastModified: subtractFromNow(40 * Day), Tags: tagged, TagsKnown: true}, Decision{Selected: true, Reason: ReasonSelected, Rule: "2", StorageClass: GlacierIR}},
		{Candidate{Key: "a.log", LastModified: subtractFromNow(Day)}, Decision{Selected: true, Reason: ReasonSelected, Rule: "logs", StorageClass: Glacier}},
		{Candidate{Key: "a.db", LastModified: subtractFromNow(400 * Day)}, Decision{Reason: ReasonExcluded, StorageClass: Glacier}},
	} {
		if actual := p.Match(c.Candidate, now); actual != c.expected {
			t.Errorf("%+v:\n actual %+v\nwant %+v", c.Candidate, actual, c.expected)
		}
	}
	const expected = "matches no rule (old: younger than min_age; 2: younger than min_age; logs: has none of the suffixes)"
	if actual := p.Explain(Candidate{Key: "a", LastModified: now}, now); actual != expected {
		t.Errorf("Explain() = %q", actual)
	}
}

func TestObjectsCountAsWarmUnlessTheLogsShowOtherwise(t *testing.T) {
	const condition = `"select":{"not_accessed_for":"90d","max_reads":1}`
	old, covered := subtractFromNow(200*Day), subtractFromNow(100*Day)
	for _, c := range []struct {
		written  time.Time
		usage    *Usage
		expected string
	}{
		{old, nil, ReasonLogsNotChecked},
		{old, &Usage{}, ReasonNotCovered},
		{old, &Usage{CoveredSince: subtractFromNow(89 * Day)}, ReasonNotCovered},
		{old, &Usage{CoveredSince: covered}, ReasonSelected},
		{old, &Usage{CoveredSince: covered, Reads: []time.Time{subtractFromNow(Day), subtractFromNow(91 * Day)}}, ReasonSelected},
		{old, &Usage{CoveredSince: covered, Reads: []time.Time{subtractFromNow(Day), subtractFromNow(89 * Day)}}, ReasonRead},
		{subtractFromNow(89 * Day), &Usage{CoveredSince: covered}, ReasonWrittenLately},
	} {
		d := parsePolicy(t, condition).Match(Candidate{LastModified: c.written, Usage: c.usage}, now)
		if d.Reason != c.expected || d.Selected != (c.expected == ReasonSelected) || d.NeedsUsage != (c.usage == nil) {
			t.Errorf("%+v: %+v, expected %q", c.usage, d, c.expected)
		}
	}
	if d := parsePolicy(t, `"rules":[{`+condition+`}]`).Match(Candidate{LastModified: old, Usage: &Usage{}}, now); d.Reason != ReasonNotCovered {
		t.Errorf("a rule hides that logs are missing: %+v", d)
	}
}

func TestUsageIsAskedForBeforeTags(t *testing.T) {
	p := parsePolicy(t, `"rules":[{"select":{"tags":{"a":"1"}}},{"select":{"not_accessed_for":"9d"}}]`)
	c := Candidate{LastModified: subtractFromNow(10 * Day)}
	if d := p.Match(c, now); !d.NeedsUsage {
		t.Errorf("at first: %+v", d)
	}
	c.Usage = &Usage{}
	if !p.Match(c, now).NeedsTags {
		t.Errorf("with usage: %+v", p.Match(c, now))
	}
}

func TestGroups(t *testing.T) {
	evening := time.Date(2026, 1, 31, 23, 0, 0, 0, time.FixedZone("", -2*3600))
	for by, expected := range map[GroupBy]string{"": "", ByDay: "2026-02-01", ByMonth: "2026-02", "prefix:1": "acme/", "prefix:2": "acme/eu/", "prefix:5": "acme/eu/"} {
		if actual := by.Group("/acme/eu/a.json", evening); actual != expected {
			t.Errorf("%q groups as %q, expected %q", by, actual, expected)
		}
	}
}

func TestMatchDoesNotAllocate(t *testing.T) {
	p := parsePolicy(t, `"select":{"min_age":"30d","exclude":["*.tmp"],"include":["2026/**"]},"rules":[{"select":{"suffixes":[".json"]}}],"bundle":{"group_by":"prefix"}`)
	c := Candidate{Key: "2026/03/01/a.json", LastModified: subtractFromNow(40 * Day)}
	if !p.Match(c, now).Selected {
		t.Fatal("not selected")
	}
	if allocations := testing.AllocsPerRun(100, func() { p.Match(c, now) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestExpiry(t *testing.T) {
	r := parsePolicy(t, `"retention":{"expire_after":"100d","expire_on":"2027-06-01","ttl_tag":"ttl","legal_holds":["case-7/"]}`).Retention
	old := subtractFromNow(101 * Day)
	for _, c := range []struct {
		key      string
		written  time.Time
		ttl      string
		at       time.Time
		expected bool
	}{
		{"a", subtractFromNow(99 * Day), "", now, false},
		{"a", old, "", now, true},
		{"a", now.AddDate(0, 4, 0), "", now.AddDate(0, 5, 0), true},
		{"case-7/a", old, "", now, false},
		{"/case-7/a", old, "1d", now, false},
		{"a", subtractFromNow(2 * Day), "1d", now, true},
		{"a", subtractFromNow(2 * Day), "2026-12-31", now, true},
		{"a", subtractFromNow(2 * Day), "1798761600", now, true},
		{"a", old, "1y", now, false},
		{"a", old, "Never", now, false},
		// What cannot be read keeps the object.
		{"a", old, "30", now, false},
		{"a", old, "0", now, false},
		{"a", old, "1m", now, false},
		{"a", old, "1000000000", now, false},
		{"a", old, "01/02/2026", now, false},
	} {
		tags := map[string]string{}
		if c.ttl != "" {
			tags["ttl"] = c.ttl
		}
		if actual := r.IsExpired(c.key, c.written, tags, c.at); actual != c.expected {
			t.Errorf("%+v: expired is %v", c, actual)
		}
	}
	var none *Retention
	if none.IsExpired("a", old, nil, now) || !none.PartitionExpiry(old).IsZero() || none.IsUnderLegalHold("a") {
		t.Error("no retention expires or holds something")
	}
}

func TestAPartitionExpiresOnlyWhenAllOfItsDayHas(t *testing.T) {
	r := &Retention{ExpirePartitionsAfter: 10 * Day}
	if !r.PartitionExpiry(subtractFromNow(10*Day+Day/4)).After(now) || r.PartitionExpiry(subtractFromNow(10*Day+Day/2+1)).After(now) {
		t.Error("the partition's end is not what counts")
	}
}

func BenchmarkMatch(b *testing.B) {
	p := parsePolicy(b, `"select":{"min_age":"30d","exclude":["*.tmp"]}`)
	c := Candidate{Key: "2026/03/01/host-12/000123.json", LastModified: subtractFromNow(40 * Day)}
	for b.Loop() {
		p.Match(c, now)
	}
}
