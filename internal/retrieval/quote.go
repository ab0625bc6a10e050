package retrieval

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// Quote is the price and the duration of reading a set of objects. It leaves out transfer between regions, KMS calls, compute, and storing the objects.
type Quote struct {
	ObjectCount int64 `json:"objects"`
	ByteCount   int64 `json:"bytes"`
	BundleCount int64 `json:"bundles"`
	// OfflineBundleCount counts the bundles that need a new retrieval. OfflineByteCount is their whole size.
	OfflineBundleCount int64           `json:"bundles_to_thaw"`
	OfflineByteCount   int64           `json:"thaw_bytes"`
	Tier               policy.Tier     `json:"tier"`
	Dollars            pricing.Dollars `json:"dollars"`
	// WaitSeconds is the longest typical duration of the retrievals, as AWS documents it.
	WaitSeconds int64 `json:"wait_seconds"`
}

// Wait is WaitSeconds in words, or "" if there is none.
func (q *Quote) Wait() string {
	switch wait := time.Duration(q.WaitSeconds) * time.Second; {
	case wait == 0:
		return ""
	case wait < time.Hour:
		return fmt.Sprintf("up to %.0f minutes", wait.Minutes())
	default:
		return fmt.Sprintf("up to %.0f hours", wait.Hours())
	}
}

// String is the quote as a sentence.
func (q *Quote) String() string {
	text := fmt.Sprintf("%s (%s) from %s", policy.FormatCount(q.ObjectCount, "object"), humanize.Bytes(uint64(q.ByteCount)), policy.FormatCount(q.BundleCount, "bundle"))
	if q.OfflineBundleCount > 0 {
		text += fmt.Sprintf(", retrieving %s (%s) at the %s tier", policy.FormatCount(q.OfflineBundleCount, "bundle"), humanize.Bytes(uint64(q.OfflineByteCount)), q.Tier)
	}
	if q.WaitSeconds == 0 {
		return fmt.Sprintf("%s: about %s, with no wait", text, q.Dollars)
	}
	return fmt.Sprintf("%s: about %s, and a wait of %s", text, q.Dollars, q.Wait())
}

// AddBundle adds reads of b, and the retrieval at q.Tier for days that Request or Upgrade would start. It fails as
// CheckTier does.
func (q *Quote) AddBundle(prices *pricing.Prices, b *catalog.Bundle, state BundleState, reads pricing.ObjectStats, days int) error {
	class, tier := state.StorageClass, q.Tier
	if err := CheckTier(class, tier); err != nil {
		return err
	}
	q.BundleCount++
	q.Dollars += prices.Read(class, reads.ObjectCount, reads.ByteCount)
	if !state.IsUnavailable() {
		return nil
	}
	if state.Availability == store.Offline || CanUpgrade(state, tier) {
		dollars, err := prices.Retrieval(class, GetOfferedTier(class, tier), pricing.ObjectStats{ObjectCount: 1, ByteCount: b.StoredBytes}, days)
		if err != nil {
			return err
		}
		q.Dollars += dollars
	}
	if state.Availability == store.Offline {
		q.OfflineBundleCount++
		q.OfflineByteCount += b.StoredBytes
	} else {
		tier = policy.TierBulk // S3 does not report whether an upgrade took effect.
	}
	if !class.NeedsRetrieval() {
		class = policy.DeepArchive // Intelligent-Tiering's slower archive tier has the same durations.
	}
	q.WaitSeconds = max(q.WaitSeconds, int64(pricing.RetrievalDuration(class, tier).Seconds()))
	return nil
}

// CheckLimit fails if the price is above limit. A nil limit allows any price.
func (q *Quote) CheckLimit(limit *pricing.Dollars) error {
	if limit != nil && q.Dollars > *limit {
		return fmt.Errorf("the price is above the limit of %s, so nothing was retrieved: %s", *limit, q)
	}
	return nil
}
