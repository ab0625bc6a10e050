package pricing

import (
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

func TestEveryClassAndTierOfEveryCloudHasAPrice(t *testing.T) {
	for _, cloud := range address.Clouds() {
		prices := DefaultPrices().ForCloud(cloud)
		for _, class := range policy.GetClassSet(cloud).Bundle {
			if c := prices.Classes[class]; c == nil || c.GBMonth == 0 || len(c.Retrieval) != len(class.Tiers()) {
				t.Errorf("%s of %s has the prices %+v", class, cloud, c)
			}
		}
	}
}

func TestChargesOfTheOtherClouds(t *testing.T) {
	prices, err := NewPrices(map[string]float64{"gs.standard.gb_month": .03})
	if err != nil {
		t.Fatal(err)
	}
	google, azure := prices.ForCloud(address.Google), prices.ForCloud(address.Azure)
	oneGiB := ObjectStats{1, gib}
	assertNear(t, "the overridden price", google.Monthly(policy.Standard, oneGiB), .03, 1e-9)
	assertNear(t, "S3's class of the same name", prices.Monthly(policy.Standard, oneGiB), .023, 1e-9)
	assertNear(t, "manifests in Azure", azure.Monthly(policy.Standard, oneGiB), .0208, 1e-9)
	assertNear(t, "the minimum size in Cool", azure.Monthly(policy.Cool, ObjectStats{8192, 1}), .0115, 1e-9)
	assertNear(t, "deleting after 65 of 365 days", google.EarlyDeletion(policy.GoogleArchive, oneGiB, 65*24*time.Hour), .012, 1e-9)
	retrievalCost, err := azure.Retrieval(policy.AzureArchive, policy.TierStandard, ObjectStats{1000, 100 * gib}, 3)
	if assertNear(t, "a rehydration", retrievalCost, 2.2+.55+.208, 1e-9); err != nil {
		t.Error(err)
	}
	change := StorageChange{Source: address.AWS, Deleted: ByClass{policy.Standard: oneGiB}, Bundles: ByClass{policy.Coldline: oneGiB}}
	assertNear(t, "the saving across clouds", google.MonthlySaving(change), .023-.004, 1e-9)
}
