package prune_test

import (
	"slices"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/legalhold"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/prune"
)

func TestAJobHonoursItsPolicysHoldsWithoutWritingThem(t *testing.T) {
	f := newFixture(t)
	retired := f.commitBundle(standardClass, object{key: "audit/retired", age: 2 * day})
	f.runPrune(newPolicy(policy.Retention{ExpireAfter: toDuration(1)}))
	f.commitBundle(standardClass, newObjects("audit/live", "other")...)
	f.advanceClock(16 * day)
	p := newPolicy(policy.Retention{ExpireAfter: toDuration(1), LegalHolds: []string{"audit/"}})
	_, err := prune.Run(t.Context(), f.openCatalog(), p, prune.Options{ReadOnlyHolds: true})
	f.requireNoError(err)
	f.assertKeys("audit/live")
	if f.assertStored(retired, true); f.countVersions("state/legal-holds.json") != 0 {
		t.Error("the job wrote state/legal-holds.json")
	}
}

func TestACommandLineHoldIsStoredBesideTerraforms(t *testing.T) {
	f := newFixture(t)
	p := newPolicy(policy.Retention{LegalHolds: []string{"audit/"}})
	f.requireNoError(legalhold.Place(t.Context(), f.openCatalog().State(), legalhold.FromPolicy(p)))
	f.runPrune(p)
	f.runPrune(p)
	holds, err := legalhold.Read(t.Context(), f.openCatalog().State())
	f.requireNoError(err)
	expected := legalhold.Holds{{Source: root, Prefix: "audit/"}, {Source: root, Prefix: "audit/", Origin: legalhold.OriginCommandLine}}
	if !slices.Equal(holds, expected) {
		t.Errorf("holds = %#v", holds)
	}
}
