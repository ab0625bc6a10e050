package pricing

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

const gib = int64(policy.GiB)

func assertNear(t *testing.T, name string, actual, expected Dollars, tolerance float64) {
	t.Helper()
	if !(math.Abs(float64(actual-expected)) <= tolerance*math.Abs(float64(expected))) {
		t.Errorf("%s = %v, expected %v within %v%%", name, float64(actual), float64(expected), 100*tolerance)
	}
}

func TestChargesMatchSumsDoneByHand(t *testing.T) {
	p := DefaultPrices()
	million := ObjectStats{ObjectCount: 1e6}
	assertNear(t, "overhead in Deep Archive", p.Monthly(policy.DeepArchive, million), .2057, .001)
	assertNear(t, "the minimum size in STANDARD_IA", p.Monthly(policy.StandardIA, ObjectStats{8192, 1}), .0125, 1e-9)
	assertNear(t, "deleting after 30 of 90 days", p.EarlyDeletion(policy.GlacierIR, ObjectStats{1, 100 * gib}, 30*24*time.Hour), .8, 1e-9)
	assertNear(t, "deleting after 90 days", p.EarlyDeletion(policy.GlacierIR, ObjectStats{1, gib}, 100*24*time.Hour), 0, 0)
	assertNear(t, "a second of Fargate", p.Compute(1, 2, time.Second), (.04048+2*.004445)/60, 1e-9)
	retrievalCost, err := p.Retrieval(policy.DeepArchive, policy.TierStandard, ObjectStats{1000, 100 * gib}, 3)
	if assertNear(t, "a retrieval", retrievalCost, 2+.10+.23, 1e-9); err != nil {
		t.Error(err)
	}
	if _, err = p.Retrieval(policy.DeepArchive, policy.TierExpedited, million, 1); err == nil {
		t.Error("Deep Archive has a price for Expedited")
	}
	run := StorageChange{Bundles: map[policy.StorageClass]ObjectStats{policy.GlacierIR: {1, 10 * gib}}, ManifestBytes: gib}
	assertNear(t, "the saving of a copy", p.MonthlySaving(run), -.063, 1e-9)
	run.Deleted = map[policy.StorageClass]ObjectStats{"": {1e6, 100 * gib}}
	assertNear(t, "the saving of a move", p.MonthlySaving(run), 2.3-.063, 1e-9)
}

func TestOverriddenPrices(t *testing.T) {
	p, err := NewPrices(map[string]float64{"GLACIER.bulk.gb": 1, "standard.gb_month": 0})
	if err != nil {
		t.Fatal(err)
	}
	if retrievalCost, _ := p.Retrieval(policy.Glacier, policy.TierBulk, ObjectStats{1, 3 * gib}, 7); retrievalCost != 3 || !strings.Contains(p.Basis, "2 replaced") {
		t.Errorf("a retrieval costs %s by %q", retrievalCost, p.Basis)
	}
	for name, price := range map[string]float64{"glacier.gb": 1, "kms_per_1000": -1, "list_per_1000": math.NaN()} {
		if _, err = NewPrices(map[string]float64{name: price}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s = %v gave %v", name, price, err)
		}
	}
}

func TestDollarsKeepSmallAmountsReadable(t *testing.T) {
	for amount, expected := range map[Dollars]string{0: "$0", 1234.567: "$1,234.57", .5: "$0.50", .00456: "$0.0046", -2: "-$2.00"} {
		if got := amount.String(); got != expected {
			t.Errorf("%v reads %s, expected %s", float64(amount), got, expected)
		}
	}
}
