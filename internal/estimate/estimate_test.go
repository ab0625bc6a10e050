package estimate

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
)

const gib = int64(policy.GiB)

func assertNear[T ~float64 | ~int64](t *testing.T, what string, actual, expected T, tolerance float64) {
	t.Helper()
	if !(math.Abs(float64(actual-expected)) <= tolerance*math.Abs(float64(expected))) {
		t.Errorf("%s = %v, expected %v within %v%%", what, float64(actual), float64(expected), 100*tolerance)
	}
}

func parsePolicy(t *testing.T, fields string) *policy.Policy {
	t.Helper()
	p := policy.Policy{Source: "s3://src/app/", DeleteSource: true}
	if err := policy.DecodeStrict([]byte("{"+fields+"}"), &p); err != nil {
		t.Fatal(err)
	}
	return new(p.WithDefaults())
}

// newUniformStats is the survey of equal objects in STANDARD that do not compress.
func newUniformStats(p *policy.Policy, objects, size int64) *SourceStats {
	all, class := pricing.ObjectStats{ObjectCount: objects, ByteCount: objects * size}, p.Bundle.StorageClass
	return &SourceStats{
		SeenCount: objects, IsListed: true, BundleCounts: map[policy.StorageClass]int64{class: countBundles(all, p.Bundle)},
		Categories: []Category{{CategoryKey: CategoryKey{policy.Standard, class, size < pricing.MinBillableBytes}, ObjectStats: all}},
	}
}

func TestSampledBundlingOfTwoMillionObjectsCosts97PercentLessThanLifecycle(t *testing.T) {
	p := parsePolicy(t, `"inspect_every_object":false`)
	for _, size := range []int64{4 << 10, 128 << 10} {
		e := Compare(pricing.DefaultPrices(), newUniformStats(p, 2_000_000, size), p, Scenario{})
		assertNear(t, "Lifecycle", e.Lifecycle.Once, 60, 1e-9)
		// Reading and listing alone cost $0.81.
		if e.Bundling.Once < .81 || e.Bundling.Once > .03*e.Lifecycle.Once {
			t.Errorf("objects of %d bytes cost %s to bundle: %v", size, e.Bundling.Once, e.Bundling.OnceItems)
		}
	}
}

func TestDefaultBundlingOfTwoMillionObjectsCostsWhatTheGuideSays(t *testing.T) {
	p := parsePolicy(t, "")
	inspection := Compare(pricing.DefaultPrices(), newUniformStats(p, 2_000_000, 4<<10), p, Scenario{}).Inspection
	if actual := inspection.OnceEveryObject.String() + ", " + inspection.OnceSampled.String(); actual != "$11.65, $0.84" {
		t.Errorf("the two inspection modes cost %s", actual)
	}
}

func TestCurvesCountTiersAndMinimumDurations(t *testing.T) {
	p := parsePolicy(t, `"bundle":{"storage_class":"DEEP_ARCHIVE"}`)
	e := Compare(pricing.DefaultPrices(), newUniformStats(p, 1024, gib/1024), p, Scenario{Months: 12, Tier: policy.TierExpedited})
	assertNear(t, "doing nothing for a year", e.Nothing.Cumulative[12], 12*.023, 1e-9)
	assertNear(t, "Intelligent-Tiering for a year", e.IntelligentTiering.Cumulative[12], .01024+12*.00256+.023+2*.0125+9*.004, 1e-9)
	for _, o := range []Option{e.Lifecycle, e.Bundling} {
		if o.Cumulative[0] < o.Once+5*o.Monthly {
			t.Errorf("%s: 180 days are not owed from the start: %v", o.Name, o.Cumulative)
		}
		m := *o.BreakEvenMonth
		if o.Cumulative[m] >= e.Nothing.Cumulative[m] || o.Cumulative[m-1] < e.Nothing.Cumulative[m-1] {
			t.Errorf("%s does not break even in month %d: %v", o.Name, m, o.Cumulative)
		}
	}
	assertNear(t, "a retrieval at Standard, since there is no Expedited", e.Lifecycle.Retrieval, .02+.1024+.023*2/30+.0004096, 1e-9)
	if tiny := Compare(pricing.DefaultPrices(), newUniformStats(p, 1e6, 4096), p, Scenario{}); tiny.Lifecycle.BreakEvenMonth != nil || tiny.IntelligentTiering.Monthly != tiny.Nothing.Monthly {
		t.Errorf("4 KiB objects gain without bundling: %+v, %+v", tiny.Lifecycle, tiny.IntelligentTiering)
	}
}

func TestATransitionIsPricedAsARepack(t *testing.T) {
	p := parsePolicy(t, `"bundle": {"storage_class": "GLACIER_IR"}, "retention": {"transitions": [{"after": "90d", "storage_class": "DEEP_ARCHIVE"}]}`)
	e := Compare(pricing.DefaultPrices(), newUniformStats(p, 1000<<10, 1<<20), p, Scenario{})
	// For 1,000 GiB: 105 days in the warmer class, reading it back, 15 days of both, 128,000 parts, and 5,369 new bundles.
	byHand := (4-.99)*3.5 + 30 + .99/2 + .64 + .27
	// The rest is compute and the requests to read and to commit.
	i := slices.IndexFunc(e.Bundling.OnceItems, func(item Item) bool { return item.Name == "transitions" })
	if actual := float64(e.Bundling.OnceItems[i].Dollars); actual < byHand || actual > byHand+2 {
		t.Errorf("the transition costs $%.2f, expected a little over $%.2f", actual, byHand)
	}
}

func TestIntelligentTieringSourcesArePricedAtTheCheapestTier(t *testing.T) {
	p := parsePolicy(t, `"bundle": {"storage_class": "STANDARD_IA"}`)
	s := newUniformStats(p, 1000<<10, 1<<20)
	s.Categories[0].From = policy.IntelligentTiering
	e := Compare(pricing.DefaultPrices(), s, p, Scenario{})
	assertNear(t, "doing nothing", e.Nothing.Monthly, 4+2.56, 1e-9)
	if e.Bundling.BreakEvenMonth != nil {
		t.Errorf("a more expensive class breaks even in month %d", *e.Bundling.BreakEvenMonth)
	}
}

func TestWarningsNameAPolicyThatCostsMoreThanItSaves(t *testing.T) {
	for fields, expected := range map[string]string{
		``:                                      "",
		`"bundle":{"storage_class":"STANDARD"}`: "",
		`"select":{"min_age":"30d"},"retention":{"expire_after":"1y"}`:                              "set inspect_every_object = false",
		`"select":{"min_age":"30d"},"retention":{"expire_after":"1y"},"inspect_every_object":false`: "",
		`"bundle":{"objects":1},"delete_source":false`:                                              "",
		`"bundle":{"objects":1}`:                                                                              "larger bundles",
		`"bundle":{"storage_class":"STANDARD","format":"tar"}`:                                                "colder class",
		`"select":{"min_age":"30d"},"retention":{"expire_after":"40d"}`:                                       "at least 90 days",
		`"rules":[{"select":{"storage_classes":["GLACIER_IR"],"min_size":"1MB"},"storage_class":"STANDARD"}]`: "left in GLACIER_IR",
	} {
		actual := strings.Join(FindWarnings(pricing.DefaultPrices(), *parsePolicy(t, fields), ""), "\n")
		if !strings.Contains(actual, expected) || expected == "" && actual != "" {
			t.Errorf("{%s}: %q, expected %q", fields, actual, expected)
		}
	}
}

func TestReadRateIsPricedInEachOption(t *testing.T) {
	compareAtRate := func(class string, size int64, readsPerMonth int) *Comparison {
		p := parsePolicy(t, `"bundle":{"storage_class":"`+class+`"}`)
		return Compare(pricing.DefaultPrices(), newUniformStats(p, 1<<20, size), p, Scenario{ReadsPerMonth: readsPerMonth})
	}
	unread := compareAtRate("GLACIER_IR", 4096, 0)
	read := compareAtRate("GLACIER_IR", 4096, 1<<20)
	const thousands = float64(1<<20) / 1000
	assertNear(t, "reads in STANDARD", read.Nothing.Monthly-unread.Nothing.Monthly, pricing.Dollars(thousands*.0004), 1e-6)
	assertNear(t, "reads of 4 GiB in GLACIER_IR", read.Lifecycle.Monthly-unread.Lifecycle.Monthly, pricing.Dollars(thousands*.01+4*.03), 1e-6)
	assertNear(t, "reads of 128 GiB of frames", read.Bundling.Monthly-unread.Bundling.Monthly, pricing.Dollars(thousands*(.01+2*.0004)+128*.03), .01)
	if unread.Bundling.BreakEvenMonth == nil || read.Bundling.BreakEvenMonth != nil {
		t.Errorf("break-even months = %v unread and %v read, expected one and none", unread.Bundling.BreakEvenMonth, read.Bundling.BreakEvenMonth)
	}

	// At 64 reads a month, every object stays in Frequent Access.
	tiered := compareAtRate("GLACIER_IR", 1<<20, 64<<20).IntelligentTiering
	assertNear(t, "Intelligent-Tiering", tiered.Monthly, pricing.Dollars(1024*.023+thousands*(.0025+64*.0004)), 1e-6)

	// One read retrieves one bundle of 200 MB, and stores its copy for two days.
	offline := compareAtRate("GLACIER", 4096, 1)
	bundleGiB := float64(offline.StoredBytes) / float64(offline.BundleCount) / float64(gib)
	assertNear(t, "a read in GLACIER", offline.Bundling.Monthly-compareAtRate("GLACIER", 4096, 0).Bundling.Monthly, pricing.Dollars(bundleGiB*(.01+.023*2/30)+.00005), .03)
	if !strings.Contains(strings.Join(offline.Notes, " "), "choose GLACIER_IR") {
		t.Errorf("notes = %q, expected advice on the class", offline.Notes)
	}
}
