package retrieval

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const (
	// spareDays lets a schedule fire late, or skip one daily firing.
	spareDays = 2
	// monthlySpareDays also covers a month that is longer than the previous one.
	monthlySpareDays  = 4
	shortestMonthDays = 28
)

// CheckTier fails if class needs a retrieval and does not offer tier. Callers check before they spend anything.
// Bulk always passes: it asks for the cheapest tier, which is Standard in Azure.
func CheckTier(class policy.StorageClass, tier policy.Tier) error {
	offered := class.Tiers()
	if len(offered) == 0 || tier == policy.TierBulk || slices.Contains(offered, tier) {
		return nil
	}
	return fmt.Errorf("%s has no %s tier: choose %s", class, tier, strings.Join(policy.Names(offered), " or "))
}

// GetOfferedTier replaces a tier that class lacks with Standard. That case arises for Bulk in Azure, and when a
// lifecycle rule moves a bundle after CheckTier has passed.
func GetOfferedTier(class policy.StorageClass, tier policy.Tier) policy.Tier {
	if offered := class.Tiers(); len(offered) > 0 && !slices.Contains(offered, tier) {
		return policy.TierStandard
	}
	return tier
}

// CanUpgrade reports whether a request at tier may accelerate a retrieval in progress.
func CanUpgrade(state BundleState, tier policy.Tier) bool {
	class := state.StorageClass
	return state.Availability == store.Retrieving && GetOfferedTier(class, tier) != GetOfferedTier(class, policy.TierBulk)
}

// GetDays returns for how many days to keep a retrieved copy, at least minimumDays, if its reader next runs after
// scheduleInterval. A copy that expired sooner would be retrieved and billed at every firing, and never read.
func GetDays(minimumDays int, scheduleInterval time.Duration) int {
	intervalDays := int(scheduleInterval.Round(policy.Day.Std()) / policy.Day.Std())
	if intervalDays >= shortestMonthDays {
		return max(minimumDays, intervalDays+monthlySpareDays)
	}
	return max(minimumDays, intervalDays+spareDays)
}
