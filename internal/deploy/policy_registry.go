package deploy

import (
	"context"
	"slices"
	"sync"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/provision"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

// PolicyRegistry detects overlaps between the policies of one plan. Terraform plans them in any order, so each counts
// in both its applied and its planned form, which makes the result independent of the order.
type PolicyRegistry struct {
	mu       sync.Mutex
	isLoaded bool
	applied  []policy.Policy
	planned  []policy.Policy
}

// OverlappingPolicy is a policy that may select the same objects as another.
type OverlappingPolicy struct {
	policy.Policy
	IsApplied bool
}

// Register records the new or changed policy p, whose previous name is replaces, and returns the policies that overlap
// it where either deletes sources.
func (r *PolicyRegistry) Register(ctx context.Context, cloud *provision.Client, p policy.Policy, replaces string) ([]OverlappingPolicy, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.isLoaded {
		applied, err := ListAppliedPolicies(ctx, cloud)
		if err != nil {
			return nil, err
		}
		r.applied, r.isLoaded = applied, true
	}
	if replaces != p.Name {
		// Terraform plans a replacement twice, the second time as if nothing came before it.
		r.applied = slices.DeleteFunc(r.applied, func(old policy.Policy) bool { return old.Name == replaces })
	}
	var overlapping []OverlappingPolicy
	for i, other := range slices.Concat(r.planned, r.applied) {
		known := slices.ContainsFunc(overlapping, func(found OverlappingPolicy) bool { return found.Name == other.Name })
		if !known && other.Name != p.Name && (p.DeleteSource || other.DeleteSource) && policy.Overlap(p, other) {
			overlapping = append(overlapping, OverlappingPolicy{Policy: other, IsApplied: i >= len(r.planned)})
		}
	}
	r.planned = append(r.planned, p)
	return overlapping, nil
}

// Unregister removes a destroyed policy.
func (r *PolicyRegistry) Unregister(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.applied = slices.DeleteFunc(r.applied, func(old policy.Policy) bool { return old.Name == name })
}
