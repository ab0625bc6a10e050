// Package legalhold stores the holds that block the expiry, erasure and purge of archived objects.
package legalhold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

var errHoldsUnchanged = errors.New("the legal holds need no change")

// Hold keeps the objects under a prefix from being expired or erased, by any policy and by any command.
type Hold struct {
	// Policy is the name of the policy that placed the hold.
	Policy string          `json:"policy,omitempty"`
	Source address.Address `json:"source"`
	// Prefix follows Source, and any slashes after it.
	Prefix string `json:"prefix"`
	// Origin is empty for a hold that Terraform placed, and for every hold of format 1.
	Origin Origin `json:"origin,omitempty"`
}

// Origin says which tool placed a legal hold.
type Origin string

// OriginCommandLine marks a hold that Terraform never releases.
const OriginCommandLine Origin = "command_line"

// String describes the hold for a message.
func (h Hold) String() string {
	text := fmt.Sprintf("%q under %s", cmp.Or(h.Prefix, "/"), h.Source.Printable())
	if h.Policy != "" {
		text += " (policy " + address.Printable(h.Policy) + ")"
	}
	return text
}

// Covers reports whether the hold is on an address.
func (h Hold) Covers(at address.Address) bool {
	key, inside := strings.CutPrefix(string(at), string(h.Source))
	return inside && strings.HasPrefix(strings.TrimLeft(key, "/"), h.Prefix)
}

// Overlaps reports whether the hold is on some address that starts with a prefix.
func (h Hold) Overlaps(prefix address.Address) bool {
	key, inside := strings.CutPrefix(string(prefix), string(h.Source))
	return prefix.Contains(h.Source) || h.Covers(prefix) || inside && strings.HasPrefix(h.Prefix, strings.TrimLeft(key, "/"))
}

// Holds is a set of legal holds.
type Holds []Hold

// String lists the holds for a message.
func (holds Holds) String() string {
	texts := make([]string, len(holds))
	for i, hold := range holds {
		texts[i] = hold.String()
	}
	return cmp.Or(strings.Join(texts, ", "), "none")
}

// FromPolicy returns the holds that a policy asks for.
func FromPolicy(p *policy.Policy) Holds {
	if p.Retention == nil {
		return nil
	}
	var holds Holds
	for _, prefix := range p.Retention.LegalHolds {
		holds = append(holds, Hold{Policy: p.Name, Source: p.Scope(), Prefix: strings.TrimLeft(prefix, "/")})
	}
	return holds
}

// Cover reports whether any of the holds is on an address.
func (holds Holds) Cover(at address.Address) bool {
	return slices.ContainsFunc(holds, func(h Hold) bool { return h.Covers(at) })
}

// MayCoverRange is false only if no address from first to last, inclusive, is under a hold.
func (holds Holds) MayCoverRange(first, last address.Address) bool {
	overlaps := func(prefix address.Address) bool { return last >= prefix && (first < prefix || prefix.Contains(first)) }
	return slices.ContainsFunc(holds, func(h Hold) bool {
		return overlaps(h.Source.Join(h.Prefix)) || overlaps(h.Source.Join("/"+h.Prefix)) || overlaps(h.Source.Join("//"))
	})
}

// With returns the union of holds and more.
func (holds Holds) With(more Holds) Holds {
	all := slices.Clone(holds)
	for _, hold := range more {
		if !slices.Contains(all, hold) {
			all = append(all, hold)
		}
	}
	return all
}

// Read returns the holds that are stored in the archive.
func Read(ctx context.Context, documents *state.Store) (Holds, error) {
	holds, _, err := documents.ReadJSON[Holds](ctx, layout.LegalHolds)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return holds, err
}

// Place adds holds to the stored ones. It never releases one.
func Place(ctx context.Context, documents *state.Store, holds Holds) error {
	if len(holds) == 0 {
		return nil
	}
	return Update(ctx, documents, func(placed Holds) Holds { return placed.With(holds) })
}

// PlaceFromCommandLine places the holds of p with OriginCommandLine.
func PlaceFromCommandLine(ctx context.Context, documents *state.Store, p *policy.Policy) error {
	holds := FromPolicy(p)
	for i := range holds {
		holds[i].Origin = OriginCommandLine
	}
	return Place(ctx, documents, holds)
}

// Update replaces the holds atomically. change may run several times.
func Update(ctx context.Context, documents *state.Store, change func(Holds) Holds) error {
	_, err := documents.UpdateJSON(ctx, layout.LegalHolds, func(holds *Holds, _ state.Revision) error {
		next := change(slices.Clone(*holds))
		if slices.Equal(next, *holds) {
			return errHoldsUnchanged
		}
		*holds = next
		return nil
	})
	if errors.Is(err, errHoldsUnchanged) {
		return nil
	}
	return err
}
