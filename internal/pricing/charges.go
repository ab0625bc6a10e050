package pricing

import (
	"fmt"
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const (
	// Month is the billing month.
	Month = 30 * policy.Day
	// uploadPartBytes is the size of each part of a bundle's multipart upload.
	uploadPartBytes = 8 << 20

	// MinBillableBytes is the minimum billed size in the infrequent-access classes, and the minimum that Intelligent-Tiering moves.
	MinBillableBytes = int64(128 * policy.KiB)
	// Each offline object is billed for S3's record of it: one part at its own class's price, one at STANDARD's.
	offlineOverheadBytes, offlineStandardOverheadBytes = int64(32 * policy.KiB), int64(8 * policy.KiB)
)

// ObjectStats is a number of objects and their total size.
type ObjectStats struct {
	ObjectCount int64 `json:"objects"`
	ByteCount   int64 `json:"bytes"`
}

// Plus returns the sum of v and other.
func (v ObjectStats) Plus(other ObjectStats) ObjectStats {
	return ObjectStats{v.ObjectCount + other.ObjectCount, v.ByteCount + other.ByteCount}
}

// ByClass is ObjectStats by storage class.
type ByClass map[policy.StorageClass]ObjectStats

// Add adds v to the entry of class. It allocates a nil map.
func (b *ByClass) Add(class policy.StorageClass, v ObjectStats) {
	if *b == nil {
		*b = ByClass{}
	}
	(*b)[class] = (*b)[class].Plus(v)
}

// PerGB applies a price per GiB to a number of bytes.
func PerGB(price float64, bytes int64) Dollars {
	return Dollars(price * float64(bytes) / float64(policy.GiB))
}

// Per1000 applies a price per 1,000 to count.
func Per1000(price float64, count int64) Dollars { return Dollars(price * float64(count) / 1000) }

// Monthly is the price of keeping objects of about one size for a month, with the class's overheads and minimum size.
// Intelligent-Tiering is priced at its first tier.
func (p *Prices) Monthly(class policy.StorageClass, v ObjectStats) Dollars {
	price := p.GetClassPrices(class).GBMonth
	switch class {
	case policy.Glacier, policy.DeepArchive:
		return PerGB(price, v.ByteCount+v.ObjectCount*offlineOverheadBytes) + PerGB(p.GetClassPrices(policy.Standard).GBMonth, v.ObjectCount*offlineStandardOverheadBytes)
	case policy.IntelligentTiering:
		if v.ByteCount >= v.ObjectCount*MinBillableBytes {
			return PerGB(price, v.ByteCount) + Per1000(p.MonitoringPer1000Month, v.ObjectCount)
		}
	}
	return PerGB(price, max(v.ByteCount, v.ObjectCount*GetMinBilledBytes(class)))
}

// MonthlyUnread is Monthly for source objects. A listing does not show an Intelligent-Tiering object's tier, so it
// assumes the cheapest, which never overstates a saving.
func (p *Prices) MonthlyUnread(class policy.StorageClass, v ObjectStats) Dollars {
	if class == policy.IntelligentTiering && v.ByteCount >= v.ObjectCount*MinBillableBytes {
		return PerGB(p.GetClassPrices(policy.GlacierIR).GBMonth, v.ByteCount) + Per1000(p.MonitoringPer1000Month, v.ObjectCount)
	}
	return p.Monthly(class, v)
}

// EarlyDeletion is what is still billed for objects that are deleted at an age below their class's minimum duration.
func (p *Prices) EarlyDeletion(class policy.StorageClass, v ObjectStats, age time.Duration) Dollars {
	remaining := max(0, class.MinimumDuration().Std()-age)
	return p.Monthly(class, v) * Dollars(ToMonths(remaining))
}

// Read is the price of that many GET requests for that many bytes of a class, inside its region and after any retrieval.
func (p *Prices) Read(class policy.StorageClass, requests, bytes int64) Dollars {
	return Per1000(p.GetClassPrices(class).GetPer1000, requests) + PerGB(p.GetClassPrices(class).ReadGB, bytes)
}

// Write is the price of storing that many objects in a class with one request each.
func (p *Prices) Write(class policy.StorageClass, objects int64) Dollars {
	return Per1000(p.GetClassPrices(class).PutPer1000, objects)
}

// Requests prices requests at STANDARD's rates. It excludes retrievals; deletes are free.
func (p *Prices) Requests(r store.RequestCounts) Dollars {
	return p.Read(policy.Standard, r.Get+r.Head+r.Other, 0) + p.Write(policy.Standard, r.Put) + Per1000(p.ListPer1000, r.List)
}

// PriceEgress returns the price of sending byteCount bytes from the cloud of p to another.
func (p *Prices) PriceEgress(byteCount int64) Dollars { return PerGB(p.EgressGB, byteCount) }

// Compute is the price of a task of the cloud's container service, on demand. It is billed for at least a minute.
func (p *Prices) Compute(vCPUs, memoryGB float64, duration time.Duration) Dollars {
	return Dollars((vCPUs*p.VCPUHour + memoryGB*p.MemoryGBHour) * max(duration, time.Minute).Hours())
}

// Retrieval is the price of retrieving whole bundles and storing their readable copies for days. It is zero for an
// online class, and an error for a tier that class does not offer.
func (p *Prices) Retrieval(class policy.StorageClass, tier policy.Tier, bundles ObjectStats, days int) (Dollars, error) {
	if !class.NeedsRetrieval() {
		return 0, nil
	}
	t, offered := p.GetClassPrices(class).Retrieval[tier]
	if !offered {
		return 0, fmt.Errorf("%s has no %s tier: choose %s", class, tier, strings.Join(policy.Names(class.Tiers()), " or "))
	}
	copies := p.Monthly(policy.Standard, bundles) * Dollars(days) / Dollars(Month/policy.Day)
	return PerGB(t.GB, bundles.ByteCount) + Per1000(t.Per1000, bundles.ObjectCount) + copies, nil
}

// RetrievalDuration is the typical maximum duration of a retrieval, according to its cloud. It is zero for an online class.
func RetrievalDuration(class policy.StorageClass, tier policy.Tier) time.Duration {
	switch {
	case !class.NeedsRetrieval():
		return 0
	case class == policy.AzureArchive && tier == policy.TierExpedited:
		return time.Hour
	case class == policy.AzureArchive:
		return 15 * time.Hour
	case class == policy.DeepArchive && tier == policy.TierBulk:
		return 48 * time.Hour
	case class == policy.DeepArchive || tier == policy.TierBulk:
		return 12 * time.Hour
	case tier == policy.TierExpedited:
		return 5 * time.Minute
	default:
		return 5 * time.Hour
	}
}

// StorageChange is what a run changed in storage.
type StorageChange struct {
	// Source is the cloud of Deleted.
	Source address.Cloud
	// Deleted is the source objects that were deleted, by the class that they were in.
	Deleted ByClass
	// Bundles is the bundles that were written, with their stored bytes, by class.
	Bundles       ByClass
	ManifestBytes int64
}

// MonthlySaving is how much a run lowered the storage bill, where p is the archive's list. It is negative for a run that deleted nothing.
func (p *Prices) MonthlySaving(o StorageChange) Dollars {
	saving := -p.Monthly(policy.Standard, ObjectStats{ByteCount: o.ManifestBytes})
	for class, deleted := range o.Deleted {
		saving += p.ForCloud(o.Source).MonthlyUnread(class, deleted)
	}
	for class, bundles := range o.Bundles {
		saving -= p.Monthly(class, bundles)
	}
	return saving
}

// Upload is the price of writing bundles. The parts of an upload to an offline class, and every block in Azure, are billed as STANDARD's.
// Cloud Storage bills a whole resumable upload as one write.
func (p *Prices) Upload(class policy.StorageClass, bundles ObjectStats) Dollars {
	partClass := class
	switch class {
	case policy.Nearline, policy.Coldline, policy.GoogleArchive:
		return p.Write(class, bundles.ObjectCount)
	case policy.Glacier, policy.DeepArchive, policy.Cool, policy.Cold, policy.AzureArchive:
		partClass = policy.Standard
	}
	return p.Write(class, bundles.ObjectCount) + p.Write(partClass, bundles.ByteCount/uploadPartBytes)
}

// ToMonths converts a duration to billing months.
func ToMonths(d time.Duration) float64 { return d.Hours() / Month.Std().Hours() }

// GetMinBilledBytes returns the size at which class bills a smaller object. Azure applies its minimum to accounts
// created since July 2026, and to all from July 2027.
func GetMinBilledBytes(class policy.StorageClass) int64 {
	switch class {
	case policy.StandardIA, policy.OneZoneIA, policy.GlacierIR, policy.Cool, policy.Cold, policy.AzureArchive:
		return MinBillableBytes
	default:
		return 0
	}
}
