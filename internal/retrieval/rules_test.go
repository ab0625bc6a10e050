package retrieval

import (
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

func TestOnlyDeepArchiveLacksATier(t *testing.T) {
	for _, class := range policy.BundleClasses() {
		for _, tier := range policy.Tiers() {
			isMissing := class == policy.DeepArchive && tier == policy.TierExpedited
			if err := CheckTier(class, tier); (err != nil) != isMissing || (GetOfferedTier(class, tier) != tier) != isMissing {
				t.Errorf("%s at %s: %v, requested at %s", class, tier, err, GetOfferedTier(class, tier))
			}
		}
	}
}

func TestBulkIsTheStandardPriorityOnAzure(t *testing.T) {
	pending := BundleState{Availability: store.Retrieving, StorageClass: policy.AzureArchive}
	for tier, expected := range map[policy.Tier]policy.Tier{
		policy.TierBulk: policy.TierStandard, policy.TierStandard: policy.TierStandard, policy.TierExpedited: policy.TierExpedited,
	} {
		err, actual := CheckTier(policy.AzureArchive, tier), GetOfferedTier(policy.AzureArchive, tier)
		if canUpgrade := CanUpgrade(pending, tier); err != nil || actual != expected || canUpgrade != (tier == policy.TierExpedited) {
			t.Errorf("%s: error %v, requested at %s, CanUpgrade = %t", tier, err, actual, canUpgrade)
		}
	}
}

func TestDaysOutlastTheSchedulesInterval(t *testing.T) {
	for intervalDays, expected := range map[int]int{0: 3, 1: 3, 7: 9, 28: 32, 365: 369} {
		if actual := GetDays(3, time.Duration(intervalDays)*24*time.Hour); actual != expected {
			t.Errorf("an interval of %d days gives %d days, expected %d", intervalDays, actual, expected)
		}
	}
}
