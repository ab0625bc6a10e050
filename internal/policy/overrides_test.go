package policy_test

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

func drawConditions(t *rapid.T) policy.Select {
	return rapid.SampledFrom([]policy.Select{
		{}, {MinAge: 5 * policy.Day}, {Exclude: []string{"/a/keep/"}}, {Include: []string{"*.log"}}, {MinSize: 2},
		{Tags: map[string]string{"cold": "yes"}}, {NotAccessedFor: 3 * policy.Day}, {NotAccessedFor: 8 * policy.Day, MaxReads: 1},
	}).Draw(t, "select")
}

func drawRuleList(t *rapid.T) (rules []policy.Rule) {
	for range rapid.IntRange(0, 2).Draw(t, "rules") {
		rules = append(rules, policy.Rule{Select: drawConditions(t)})
	}
	return rules
}

// decideInSteps supplies usage and then tags, once each and only when asked, as a run does.
func decideInSteps(p *policy.Policy, whole policy.Candidate, now time.Time) policy.Decision {
	c := whole
	c.Tags, c.TagsKnown, c.Usage = nil, false, nil
	if p.Match(c, now).NeedsUsage {
		c.Usage = whole.Usage
	}
	if p.Match(c, now).NeedsTags {
		c.Tags, c.TagsKnown = whole.Tags, true
	}
	return p.Match(c, now)
}

func TestPolicyWithOverridesSelectsTheIntersection(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	rapid.Check(t, func(t *rapid.T) {
		whole := policy.Policy{
			Source: "s3://logs/app/", Select: drawConditions(t), Rules: drawRuleList(t),
			Retention: &policy.Retention{ExpireAfter: 9 * policy.Day, LegalHolds: []string{"a/held/"}},
		}.WithDefaults()
		directory := rapid.SampledFrom([]string{"", "a/"}).Draw(t, "directory")
		n := policy.RunOverrides{Source: whole.Source + address.Address(directory), Select: drawConditions(t), Rules: drawRuleList(t)}
		narrowed, err := whole.ApplyOverrides(n)
		if err != nil {
			return
		}
		alone := policy.Policy{Select: n.Select, Rules: n.Rules}.WithDefaults()
		for _, key := range []string{"a/x.log", "a/x.txt", "a/keep/x.log", "a/held/x.log", "b/x.log"} {
			c := policy.Candidate{
				Key: key, Size: rapid.Int64Range(1, 2).Draw(t, "size"), LastModified: now.AddDate(0, 0, -rapid.IntRange(0, 10).Draw(t, "age")),
				Tags: map[string]string{"cold": rapid.SampledFrom([]string{"yes", "no"}).Draw(t, "tag")}, TagsKnown: true,
				Usage: &policy.Usage{CoveredSince: now.AddDate(-1, 0, 0), Reads: []time.Time{now.AddDate(0, 0, -rapid.IntRange(0, 6).Draw(t, "read"))}},
			}
			expected := whole.Match(c, now).Selected && alone.Match(c, now).Selected && strings.HasPrefix(key, directory)
			if actual := decideInSteps(&narrowed, c, now); actual.Selected != expected || actual.NeedsTags || actual.NeedsUsage {
				t.Fatalf("%+v gave %+v, expected selected %t", c, actual, expected)
			}
		}
	})
}

func TestOverridesKeepThePolicysGroupsAndOnlyTightenItsLimits(t *testing.T) {
	whole := policy.Policy{
		Source: "s3://logs/app/", DeleteSource: true, DeleteAfter: policy.Day, MaxObjectsPerRun: 10,
		Bundle: policy.Bundle{GroupBy: "prefix:1"}, Rules: []policy.Rule{{StorageClass: policy.Glacier}},
	}.WithDefaults()
	narrowed, err := whole.ApplyOverrides(policy.RunOverrides{
		DeleteAfter: new(2 * policy.Day), MaxObjectsPerRun: new(int64(5)), Bundle: policy.Bundle{GroupBy: "Day", StorageClass: "deep-archive"},
	})
	if err != nil || !narrowed.DeleteSource || narrowed.DeleteAfter != 2*policy.Day || narrowed.MaxObjectsPerRun != 5 {
		t.Fatalf("Narrow() = %+v, %v", narrowed, err)
	}
	groups, now := map[string]bool{}, time.Now()
	for _, c := range []policy.Candidate{{Key: "a/1", LastModified: now}, {Key: "a/2", LastModified: now}, {Key: "a/3"}, {Key: "b/1"}} {
		d := narrowed.Match(c, now)
		if groups[d.Group] = true; d.StorageClass != policy.DeepArchive || whole.Match(c, now).StorageClass != policy.Glacier {
			t.Errorf("%s goes to %s, and without the narrowing to %s", c.Key, d.StorageClass, whole.Match(c, now).StorageClass)
		}
	}
	if len(groups) != 3 {
		t.Errorf("the groups are %v, expected one for each tenant and day", groups)
	}
}
