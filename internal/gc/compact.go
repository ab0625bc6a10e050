package gc

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

const (
	// maxSparseFraction is the largest live fraction at which a bundle is repacked to save storage. It keeps a bundle
	// that expires day by day from being repacked daily.
	maxSparseFraction = 0.5
	// minBillableBytes is the largest minimum billable size of any storage class. Only smaller bundles are merged.
	minBillableBytes = 128 << 10
	// maxMergeInputs bounds Summary.Supersedes, which is part of an index row.
	maxMergeInputs = 500
)

// Candidate is a live bundle that Compact may replace.
type Candidate struct {
	Bundle *catalog.Bundle
	// Live counts the bundle's visible objects.
	Live pricing.ObjectStats
	// ExpiresAt is when the last of those objects expires. Zero means never.
	ExpiresAt time.Time
	// TargetClass is the storage class that the bundle's policy assigns to it now.
	TargetClass policy.StorageClass
	// IsMergeable allows a merge with other bundles of the same Group.
	IsMergeable bool
	Group       string

	// rowBytes, the decoded size of the rows, and isFormat1 are zero until readFooters sets them.
	rowBytes  int64
	isFormat1 bool
}

// Compact moves candidates to their target classes, and repacks sparse and small ones where that is cost-effective.
// candidates are sorted by first address. limits bounds a merged bundle.
func (s *Session) Compact(ctx context.Context, candidates []Candidate, limits policy.Bundle) error {
	var plans []*repackPlan
	mergeCandidates := map[mergeKey][]Candidate{}
	for _, candidate := range candidates {
		b := candidate.Bundle
		if !s.isEligibleForCompaction(b) {
			continue
		}
		repack := repackPlan{inputs: []*catalog.Bundle{b}, class: b.StorageClass, liveFraction: getLiveFraction(b, candidate.Live)}
		transition := repack
		transition.class = candidate.TargetClass
		switch {
		case transition.class != b.StorageClass && (candidate.ExpiresAt.IsZero() || s.isCostEffective(&transition, candidate.ExpiresAt)):
			plans = append(plans, &transition)
		case repack.liveFraction <= maxSparseFraction && s.isCostEffective(&repack, candidate.ExpiresAt):
			plans = append(plans, &repack)
		case candidate.IsMergeable && s.isBilled() && b.StoredBytes < minBillableBytes && b.Format != policy.Raw && !b.AutoExtract:
			key := mergeKey{b.Root, b.Policy, b.ArchivedOn(), candidate.Group, b.Format, b.StorageClass}
			mergeCandidates[key] = append(mergeCandidates[key], candidate)
		}
	}
	getLiveIndex := sync.OnceValue(s.IndexLiveBundles)
	for _, group := range mergeCandidates {
		merges, err := s.planMerges(ctx, group, limits, getLiveIndex)
		if err != nil {
			return err
		}
		plans = append(plans, merges...)
	}
	return s.runRepacks(ctx, plans)
}

// isEligibleForCompaction reports whether b is at least a day old, has had no repack attempt in this prune, and
// would be past its minimum storage duration at the end of a purge delay that began now.
func (s *Session) isEligibleForCompaction(b *catalog.Bundle) bool {
	_, wasAttempted := s.GetRepackDelay(b.ID)
	isPurgeFree := !s.isBilled() || !s.Now.Add(catalog.PurgeDelay).Before(b.ArchivedAt.Add(b.StorageClass.MinimumDuration().Std()))
	return !wasAttempted && isPurgeFree && s.Now.Sub(b.ArchivedAt) >= policy.Day.Std()
}

// mergeKey is equal for bundles that may be merged.
type mergeKey struct {
	root                         address.Address
	policyName, partition, group string
	format                       policy.Format
	class                        policy.StorageClass
}

// planMerges returns the cost-effective merges of candidates. It reads the manifest footers only of bundles whose
// summaries show such a merge, to split it by format and where its decoded rows would exceed rowMemoryBytes.
func (s *Session) planMerges(ctx context.Context, candidates []Candidate, limits policy.Bundle, getLiveIndex func() *RangeIndex) ([]*repackPlan, error) {
	var plans []*repackPlan
	for _, group := range s.groupForMerge(candidates, limits) {
		if group = removeOrderSensitive(group, getLiveIndex()); !s.isMergeCostEffective(group) {
			continue
		}
		if err := s.readFooters(ctx, group); err != nil {
			return nil, err
		}
		// DuckDB takes its schema from the first manifest, so every format 1 manifest must sort before the others. A merge of
		// both formats would have format 2, and the time of a format 1 ID.
		for _, isFormat1 := range []bool{true, false} {
			sameFormat := slices.DeleteFunc(slices.Clone(group), func(candidate Candidate) bool { return candidate.isFormat1 != isFormat1 })
			for _, inputs := range s.groupForMerge(sameFormat, limits) {
				plan, _ := newMergePlan(inputs)
				plans = append(plans, plan)
			}
		}
	}
	return plans, nil
}

// removeOrderSensitive returns group without the candidates that need the time in their ID. A merge gives their rows the
// earliest ID's time, which could order a row before an earlier copy of it in another bundle.
func removeOrderSensitive(group []Candidate, live *RangeIndex) []Candidate {
	plan, _ := newMergePlan(group)
	mergedTime := plan.getEarliestInput().FirstArchivedAt()
	mergedIDPrefix := catalog.FormatIDTime(mergedTime)
	return slices.DeleteFunc(group, func(candidate Candidate) bool {
		b := candidate.Bundle
		return live.ContainsOverlapping(b, func(other *catalog.Bundle) bool {
			// The time in an ID can be after the commit: see catalog.DraftOptions.AfterID.
			isRecent := other.ID >= mergedIDPrefix || !other.ArchivedAt.Before(mergedTime)
			return isRecent && other.ID < b.ID && other.MayShareVersions(b)
		})
	})
}

// readFooters sets rowBytes and isFormat1 of each of candidates. It records an unreadable manifest as a problem.
func (s *Session) readFooters(ctx context.Context, candidates []Candidate) error {
	return task.EachIndexed(ctx, MaxConcurrentRequests, candidates, func(ctx context.Context, i int, candidate Candidate) error {
		file, err := s.Catalog.OpenManifest(ctx, candidate.Bundle.ID, candidate.Bundle.ManifestBytes)
		if err == nil {
			candidates[i].rowBytes, candidates[i].isFormat1 = estimateRowBytes(file), file.IsFormat1
		}
		return s.RecordProblem(candidate.Bundle.ID, err)
	})
}

// groupForMerge splits candidates into groups within limits, and returns those whose merge is cost-effective.
func (s *Session) groupForMerge(candidates []Candidate, limits policy.Bundle) [][]Candidate {
	var groups [][]Candidate
	var group []Candidate
	var objectCount, byteCount, rowByteCount int64
	for _, candidate := range candidates {
		b := candidate.Bundle
		// A row tombstone cannot distinguish two copies of a key in one bundle, so key ranges must not overlap.
		if len(group) > 0 && b.First() <= group[len(group)-1].Bundle.Last() {
			continue
		}
		objectCount += b.ObjectCount
		byteCount += b.ByteCount
		rowByteCount += candidate.rowBytes
		if len(group) == maxMergeInputs || objectCount > int64(limits.Objects) || byteCount > int64(limits.Size) || rowByteCount > rowMemoryBytes {
			groups = append(groups, group)
			group = nil
			objectCount = b.ObjectCount
			byteCount = b.ByteCount
			rowByteCount = candidate.rowBytes
		}
		group = append(group, candidate)
	}
	return slices.DeleteFunc(append(groups, group), func(group []Candidate) bool { return !s.isMergeCostEffective(group) })
}

func (s *Session) isMergeCostEffective(group []Candidate) bool {
	return len(group) > 1 && s.isCostEffective(newMergePlan(group))
}

// newMergePlan returns the plan that merges candidates, and the time at which the first of them expires.
func newMergePlan(candidates []Candidate) (plan *repackPlan, expiresAt time.Time) {
	plan = &repackPlan{class: candidates[0].Bundle.StorageClass, liveFraction: 1}
	for _, candidate := range candidates {
		plan.inputs = append(plan.inputs, candidate.Bundle)
		expiresAt = MinDeadline(expiresAt, candidate.ExpiresAt)
	}
	return plan, expiresAt
}
