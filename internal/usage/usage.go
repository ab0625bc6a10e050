// Package usage reports what an archive contains, what it costs a month, and what it has saved.
//
// The contents come from the manifests and a listing of the archive. The history comes from the run reports and from
// a ledger, in which prunes record what they are about to remove: old run reports, and the storage of purged bundles.
package usage

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
)

const (
	// DefaultPrefixDepth is the default of Options.PrefixDepth.
	DefaultPrefixDepth = 1
	// MaxPrefixDepth bounds Options.PrefixDepth.
	MaxPrefixDepth = 32
)

// Options configure Compute. The zero value is valid.
type Options struct {
	// Prices defaults to pricing.DefaultPrices.
	Prices *pricing.Prices
	// PrefixDepth is the number of path segments, after the source's bucket or directory, in Report.ByPrefix.
	PrefixDepth int
}

// Report is the usage of one archive.
type Report struct {
	Archive address.Address `json:"archive"`
	AsOf    time.Time       `json:"as_of"`
	// Prices names the price list.
	Prices string `json:"prices"`
	Totals
	BundleCount int64 `json:"bundle_count"`
	// ByPolicy, ByClass and ByPrefix are sorted by descending MonthlyCost. Each of them and Overhead add up to Totals.
	ByPolicy []Group `json:"by_policy"`
	ByClass  []Group `json:"by_class"`
	ByPrefix []Group `json:"by_prefix"`
	// Overhead is the storage that belongs to no visible object: the index, the state, duplicates, and removed objects
	// that are not purged yet.
	Overhead Totals `json:"overhead"`

	// MonthlySaving is the current monthly cost of the deleted originals, had they stayed, minus MonthlyCost.
	MonthlySaving pricing.Dollars `json:"monthly_saving"`
	// NetSaving is the sum of Month.NetSaving over Months.
	NetSaving pricing.Dollars `json:"net_saving"`
	// Months has every calendar month in UTC from the first run to AsOf.
	Months []Month  `json:"months"`
	Notes  []string `json:"notes"`
}

// Totals describes a set of archived objects.
type Totals struct {
	// ObjectCount and ByteCount cover each version of an object once, at its original size.
	ObjectCount int64 `json:"object_count"`
	ByteCount   int64 `json:"byte_count"`
	// StoredBytes is the size in the archive, manifests included.
	StoredBytes int64           `json:"stored_bytes"`
	MonthlyCost pricing.Dollars `json:"monthly_cost"`
}

// Group is the objects of one policy, storage class or prefix.
type Group struct {
	// Name is "" for objects that were archived without a policy name, and for the prefixes beyond the first 10,000.
	Name string `json:"name"`
	Totals
}

// Month is one calendar month of an archive's history. The current month ends at Report.AsOf.
type Month struct {
	// Month has the form 2026-04.
	Month string `json:"month"`
	// ArchivedObjectCount and ArchivedByteCount are what the runs of the month archived.
	ArchivedObjectCount int64 `json:"archived_object_count"`
	ArchivedByteCount   int64 `json:"archived_byte_count"`
	// RequestCount is the number of requests that runs and prunes sent.
	RequestCount int64 `json:"request_count"`
	// AvoidedCost is what storing the deleted originals would have cost, until their expiry from the archive.
	AvoidedCost pricing.Dollars `json:"avoided_cost"`
	StorageCost pricing.Dollars `json:"storage_cost"`
	// RequestCost includes the retrievals and early deletion charges of repacks, and the transfer from other clouds.
	RequestCost pricing.Dollars `json:"request_cost"`
	// NetSaving is AvoidedCost - StorageCost - RequestCost.
	NetSaving           pricing.Dollars `json:"net_saving"`
	CumulativeNetSaving pricing.Dollars `json:"cumulative_net_saving"`
}

// Compute returns the usage of an archive. It only reads.
func Compute(ctx context.Context, c *catalog.Catalog, options Options) (*Report, error) {
	prices := cmp.Or(options.Prices, pricing.DefaultPrices()).ForCloud(c.Address().Cloud())
	notes := []string{"Not counted: compute, DynamoDB, KMS, restores, verification, reads through the gateway, and noncurrent versions in the archive's bucket."}
	if !c.Store().Properties().IsBilled {
		prices = &pricing.Prices{Basis: "none", Classes: map[policy.StorageClass]*pricing.ClassPrices{policy.Standard: {}}}
		notes = []string{"The archive's store has no price list, so costs and savings are zero."}
	}
	files, err := listFiles(ctx, c)
	if err != nil {
		return nil, err
	}
	report := &Report{Archive: c.Address(), AsOf: files.listedAt, Prices: prices.Basis, Notes: notes}
	if err := report.addContents(ctx, c, prices, cmp.Or(options.PrefixDepth, DefaultPrefixDepth)); err != nil {
		return nil, err
	}
	report.addStorage(files, prices)
	history, err := readHistory(ctx, c, files)
	if err != nil {
		return nil, err
	}
	report.addHistory(history, prices)
	return report, nil
}

// addStorage sets the totals of storage from the listing. What no group accounts for is Overhead.
func (r *Report) addStorage(files *fileListing, prices *pricing.Prices) {
	r.StoredBytes = files.otherBytes
	r.MonthlyCost = prices.Monthly(policy.Standard, pricing.ObjectStats{ByteCount: files.otherBytes})
	for _, file := range slices.Concat(files.bundles, files.manifests) {
		r.StoredBytes += file.size
		r.MonthlyCost += prices.Monthly(file.class, pricing.ObjectStats{ObjectCount: 1, ByteCount: file.size})
	}
	r.Overhead = Totals{StoredBytes: r.StoredBytes, MonthlyCost: r.MonthlyCost}
	for _, group := range r.ByClass {
		r.Overhead.StoredBytes -= group.StoredBytes
		r.Overhead.MonthlyCost -= group.MonthlyCost
	}
	// A bundle that was committed after the listing is in a group and not in the totals.
	r.Overhead.StoredBytes = max(0, r.Overhead.StoredBytes)
	r.Overhead.MonthlyCost = max(0, r.Overhead.MonthlyCost)
}
