package policy

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
)

func TestSummary(t *testing.T) {
	const expected = `Archives objects under s3://src/app/ that are at least 30 days old, were last modified before 2027-01-01, do not match "*.db", hold at most 128KiB and match one of these rules, of which the first to match decides.
  Rule unread: objects that have not been read or written for 90 days go to DEEP_ARCHIVE.
  Rule 2: objects that are tagged "A=<2>" and "a=1" go to GLACIER.
Noncurrent versions are archived too.
Reads are counted from the access logs at s3://audit/; where the logs do not cover the period, objects count as read.
Reads by "Glue" do not count.
A run takes at most 5,000 objects, oldest first.
They are fused into tar.zst bundles of up to 200MB or 100,000 objects, stored in DEEP_ARCHIVE or GLACIER at s3://cold/logs/.
Objects last modified in different UTC days never share a bundle.
Getting an object back from GLACIER takes minutes to 12 hours, and S3 bills each bundle for at least 90 days.
Getting an object back from DEEP_ARCHIVE takes up to 12 or 48 hours, and S3 bills each bundle for at least 180 days.
DELETES THE ORIGINALS: each object is deleted from s3://src/app/ 7 days after it was archived.
Applications will get 404 Not Found for archived keys until they are restored.
DESTROYS ARCHIVED DATA: objects are permanently removed 7 years after their original last-modified time.
Keys that start with "case-7/" are under legal hold: nothing expires or erases them.
Each bundle is under Object Lock in COMPLIANCE mode for 1 year: nobody, not even the account's root user, can delete one sooner.
Bundles move to DEEP_ARCHIVE 180 days after they are written.`
	if diff := cmp.Diff(expected, parsePolicy(t, fullPolicy).Summary(archive)); diff != "" {
		t.Error(diff)
	}
	plain := Policy{Source: "s3://src/app*\x1b"}.Summary(archive)
	for _, part := range []string{"every object", "not a pattern", "no closing slash", "nothing is deleted", "kept forever", `\x1b`} {
		if !strings.Contains(plain, part) || strings.Contains(plain, "\x1b") {
			t.Errorf("the summary lacks %q:\n%q", part, plain)
		}
	}
}

func TestWidenedNamesTheChange(t *testing.T) {
	for _, c := range []struct{ before, after, expected string }{
		{fullPolicy, fullPolicy, ""},
		{`"select":{"min_age":"30d"}`, `"select":{"min_age":"1y","suffixes":[".a"]},"source":"s3://src/app/x/"`, ""},
		{`"select":{"min_age":"30d"}`, `"select":{"min_age":"1w"}`, "min_age falls from 30d to 7d"},
		{`"select":{"exclude":["a","b"]}`, `"select":{"exclude":["b"]}`, `exclude loses "a"`},
		{`"select":{"include":["a"]}`, ``, "include is removed"},
		{`"delete_source":true`, `"delete_source":true,"inspect_every_object":true`, ""},
		{`"delete_source":true`, `"delete_source":true,"inspect_every_object":false`, "only a sample of objects is now inspected before deletion"},
		{`"delete_source":true`, `"delete_source":true,"allow_table_files":true`, "files of Delta Lake, Iceberg and Hudi tables are now deleted"},
		{`"delete_source":true`, `"delete_source":true,"allow_delete_marker_replication":true`, "objects are now deleted even if their delete markers replicate"},
		{``, `"source":"s3://src/"`, "the source changes from s3://src/app/ to s3://src/"},
		{`"rules":[{"select":{"min_size":9}}]`, `"rules":[{"select":{"min_size":1}},{"name":"b"}]`, "in rule 1, min_size falls from 9B to 1B; rule b is new"},
	} {
		if actual := strings.Join(DescribeWidening(*parsePolicy(t, c.before), *parsePolicy(t, c.after)), "; "); actual != c.expected {
			t.Errorf("{%s} to {%s}: %q, expected %q", c.before, c.after, actual, c.expected)
		}
	}
}

func TestShortenedNamesTheChange(t *testing.T) {
	for _, c := range []struct{ before, after, expected string }{
		{`{"expire_after":"1y"}`, `null`, ""},
		{`{"expire_after":"1y","legal_holds":["a/b"]}`, `{"expire_after":"2y","legal_holds":["a/"]}`, ""},
		{`null`, `{"expire_after":"1y"}`, "expire_after is now 1y, where there was no limit"},
		{`{"expire_after":"2y"}`, `{"expire_after":"1y"}`, "expire_after falls from 2y to 1y"},
		{`{"max_versions":3}`, `{"max_versions":1}`, "each key now keeps only 1 version"},
		{`{"legal_holds":["a/"]}`, `{"legal_holds":["a/b"]}`, "the legal hold on s3://src/app/a/ is released"},
		{`{"expire_after":"1y","ttl_tag":"t"}`, `{"expire_after":"1y"}`, `the tag "t" no longer keeps objects for longer`},
		{`{"object_lock":{"mode":"compliance","for":"1y"}}`, `{"object_lock":{"mode":"governance","for":"1y"}}`, "new bundles get a weaker Object Lock, or none"},
	} {
		before, after := parsePolicy(t, `"retention":`+c.before), parsePolicy(t, `"retention":`+c.after)
		if actual := strings.Join(DescribeShortenedRetention(*before, *after), "; "); actual != c.expected {
			t.Errorf("%s to %s: %q, expected %q", c.before, c.after, actual, c.expected)
		}
	}
}

func TestAnotherSourceMovesTheLegalHolds(t *testing.T) {
	was := *parsePolicy(t, `"retention":{"legal_holds":["audit/"]}`)
	for hold, released := range map[string]int{"audit/": 1, "app/audit/": 0} {
		if actual := DescribeShortenedRetention(was, *parsePolicy(t, `"source":"s3://src/","retention":{"legal_holds":["`+hold+`"]}`)); len(actual) != released {
			t.Errorf("holding %s under the whole bucket: %q", hold, actual)
		}
	}
}

func TestOnlyAStricterPolicyStopsARun(t *testing.T) {
	earlier := parsePolicy(t, `"delete_source":true,"inspect_every_object":false,"allow_table_files":true,"select":{"min_age":"30d"}`)
	for change, stops := range map[string]bool{
		`"delete_source":false`: true, `"delete_after":"1d"`: true, `"inspect_every_object":true`: true, `"paused":true`: true,
		`"select":{"min_age":"30d","exclude":["a/"]}`: true, `"source":"s3://src/app/a/"`: true,
		`"allow_table_files":false`: true, `"allow_delete_marker_replication":true`: false,
		`"select":{"min_age":"7d"}`: false, `"workers":9`: false, `"bundle":{"size":"1GB"}`: false, `"retention":{"expire_after":"1y"}`: false,
	} {
		applied := *earlier
		applied.InspectEveryObject = new(*earlier.InspectEveryObject)
		if err := json.Unmarshal([]byte("{"+change+"}"), &applied); err != nil {
			t.Fatal(err)
		}
		if actual := applied.StopsRunOf(earlier); actual != stops {
			t.Errorf("%s stops the run: %v", change, actual)
		}
	}
}

func TestDisjointPoliciesDoNotOverlap(t *testing.T) {
	for _, pair := range [][2]string{
		{``, `"source":"s3://src/app2/"`},
		{`"select":{"exclude":["x/**"]}`, `"source":"s3://src/app/x/y/"`},
		{`"select":{"exclude":["x/*"]}`, `"source":"s3://src/app/x/"`},
		{`"select":{"exclude":["x/"]}`, `"source":"s3://src/app/x/"`},
		{`"select":{"include":["y/**"]}`, `"source":"s3://src/app/x/"`},
		{`"select":{"include":["x/**"]}`, `"select":{"include":["y/**"]}`},
		{`"select":{"include":["*.a"]}`, `"select":{"exclude":["*.a"]}`},
		{`"select":{"suffixes":[".a"]}`, `"rules":[{"select":{"suffixes":[".b"]}}]`},
		{`"select":{"max_size":9}`, `"select":{"min_size":10}`},
		{`"select":{"tags":{"t":"1"}}`, `"select":{"tags":{"t":"2"}}`},
	} {
		if a, b := *parsePolicy(t, pair[0]), *parsePolicy(t, pair[1]); Overlap(a, b) || Overlap(b, a) {
			t.Errorf("{%s} overlaps {%s}", pair[0], pair[1])
		}
	}
}

func drawPolicy(t *rapid.T) Policy {
	globs := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b/", "/a", "a/*", "a/**", "a/b/", "*/b", "**/*", "*.x", "/b*", "a/*/*", "*/"}), 0, 2)
	selection := rapid.Custom(func(t *rapid.T) Select {
		return Select{
			Include: globs.Draw(t, "include"), Exclude: globs.Draw(t, "exclude"),
			Suffixes: rapid.SampledFrom([][]string{nil, nil, {".x"}, {"b"}}).Draw(t, "suffixes"),
			MinSize:  rapid.SampledFrom([]Size{0, 0, 2}).Draw(t, "least"),
			MaxSize:  rapid.SampledFrom([]*Size{nil, nil, new(Size(1))}).Draw(t, "most"),
		}
	})
	p := Policy{
		Source: rapid.SampledFrom([]address.Address{"s3://src/", "s3://src/", "s3://src/a", "s3://src/a/", "s3://src/a/b/"}).Draw(t, "source"),
		Select: selection.Draw(t, "select"),
	}
	if rapid.Bool().Draw(t, "has rule") {
		p.Rules = []Rule{{Select: selection.Draw(t, "rule")}}
	}
	return p.WithDefaults()
}

func TestComparisonsNeverMissAnObject(t *testing.T) {
	names := []string{"a", "b", "ab", "b.x"}
	var keys []string
	for _, first := range names {
		keys = append(keys, first)
		for _, second := range names {
			keys = append(keys, first+"/"+second, first+"/"+second+"/a", first+"/"+second+"/b", first+"/"+second+"/c.x")
		}
	}
	selects := func(p *Policy, key string, size int64) bool {
		rest, inside := strings.CutPrefix(key, p.Source.Key())
		return inside && p.Match(Candidate{Key: rest, Size: size}, now).Selected
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			a, b := drawPolicy(t), drawPolicy(t)
			overlap, widened := Overlap(a, b), len(DescribeWidening(a, b)) > 0
			for _, key := range keys {
				for size := range int64(3) {
					if inA, inB := selects(&a, key, size), selects(&b, key, size); inB && (inA && !overlap || !inA && !widened) {
						t.Fatalf("%q of %d bytes (in both: %v) goes unnoticed:\n%s\n%s", key, size, inA, a.Summary(archive), b.Summary(archive))
					}
				}
			}
		}
	})
}
