package prune_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/erasure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func TestAHoldPlacedDuringTheSearchRefusesTheErasure(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(standardClass, newObjects("audit/a")...)
	var once sync.Once
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.GetObject && strings.Contains(r.Key, "manifests/") {
			once.Do(func() { f.placeHold("audit/") })
		}
		return s3server.Fault{}
	})
	if _, err := erasure.Erase(t.Context(), f.openCatalog(), newRequest("audit/a"), f.getErasureOptions()); !errors.Is(err, erasure.ErrLegalHold) {
		t.Errorf("err = %v, expected ErrLegalHold", err)
	}
	f.assertKeys("audit/a")
}

func TestATargetThatMatchesNothingGetsNoTombstone(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(standardClass, newObjects("a", "b")...)
	if f.eraseKeys("typo/*"); f.countVersions("tombstones/")+f.countVersions("state/erasures/") != 0 {
		t.Errorf("the erasure wrote %q", f.bucket.Keys("a/"))
	}
	f.eraseKeys("a", "typo/*", "other")
	f.commitBundle(standardClass, object{key: "a", age: day}, object{key: "other", age: day}, object{key: "typo/x", age: day})
	f.assertKeys("b", "other", "typo/x")
}

func TestARunUnderWayKeepsTheTombstoneOfAnUnmatchedTarget(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(standardClass, newObjects("a")...)
	f.bucket.PutBytes("a/state/runs/r1.json", []byte(`{"id":"r1","source":"s3://logs/app/","status":"running"}`))
	f.eraseKeys("app/x", "web/x")
	f.commitBundle(standardClass, object{key: "app/x", age: day}, object{key: "web/x", age: day})
	f.assertKeys("a", "web/x")
}
