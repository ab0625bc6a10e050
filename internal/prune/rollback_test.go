package prune_test

import (
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// assertCurrent compares the body prefix of the version that readers pick for key. "" expects none.
func (f *fixture) assertCurrent(key string, asOf time.Time, expected string) {
	f.Helper()
	var versions catalog.Versions
	for _, c := range f.listCopies() {
		if c.Key == key {
			versions = append(versions, c)
		}
	}
	actual := ""
	if picked, found := versions.Pick("", asOf); found {
		actual = picked.Attributes.Metadata["about"]
	}
	if actual != expected {
		f.Fatalf("key %q as of %v is %q, expected %q", key, asOf, actual, expected)
	}
}

func TestAKeyDoesNotRollBackWhenItsNewestVersionExpires(t *testing.T) {
	for name, c := range map[string]struct {
		rules  policy.Retention
		newest []object
	}{
		"TTL of one row":      {policy.Retention{TTLTag: "ttl"}, []object{{key: "k", body: "new", ttl: "1d"}, {key: "z"}}},
		"TTL of all rows":     {policy.Retention{TTLTag: "ttl"}, []object{{key: "k", body: "new", ttl: "1d"}}},
		"older modified time": {policy.Retention{ExpireAfter: toDuration(100)}, []object{{key: "k", body: "new", age: 99 * day}}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			firstWrite := f.getTime()
			f.commitBundle(standardClass, object{key: "k", body: "old"}, object{key: "erased"})
			f.commitBundle(standardClass, c.newest...)
			f.advanceClock(2 * day)
			f.runPrune(newPolicy(c.rules))
			f.assertCurrent("k", time.Time{}, "")
			f.assertCurrent("k", f.getTime(), "")
			if c.rules.TTLTag != "" {
				f.assertCurrent("k", firstWrite, "old")
			}
			// The repack carries the marker over, and the older version stays stored.
			f.eraseKeys("erased", "z")
			f.completeErasures(16 * day)
			f.assertCurrent("k", time.Time{}, "")
			f.assertBodies("old")
			f.commitBundle(standardClass, object{key: "k", body: "third"})
			f.assertCurrent("k", time.Time{}, "third")
		})
	}
}

func TestAKeyDoesNotRollBackWithinOneBundle(t *testing.T) {
	f := newFixture(t)
	draft := f.beginDraft(standardClass)
	for i, o := range []object{{key: "k", body: "old"}, {key: "k", body: "new", ttl: "1d"}} {
		row := f.newRow(o)
		row.Version, row.ObservedAt = o.body, row.ObservedAt.Add(time.Duration(i)*time.Millisecond)
		f.requireNoError(draft.Add(row, strings.NewReader(o.body)))
	}
	f.commitDraft(draft)
	f.advanceClock(2 * day)
	f.runPrune(newPolicy(policy.Retention{TTLTag: "ttl"}))
	f.assertCurrent("k", time.Time{}, "")
	f.assertBodies("old")
}

func TestAKeyDoesNotRollBackWhenTheExpiryOfItsOlderVersionFails(t *testing.T) {
	f := newFixture(t)
	older := f.commitBundle(standardClass, object{key: "k", body: "old"})
	f.commitBundle(standardClass, object{key: "k", body: "new"})
	f.advanceClock(2 * day)
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.PutObject && strings.Contains(r.Key, "tombstones/bundles/"+older.ID) {
			return s3server.Fault{Status: 403, Code: "AccessDenied"}
		}
		return s3server.Fault{}
	})
	f.tryPrune(newPolicy(policy.Retention{ExpireAfter: toDuration(1)}))
	f.assertKeys("k")
	f.assertCurrent("k", time.Time{}, "")
}

func TestAnOlderCopyStaysReadableWhenASuccessorWithAnEarlierModifiedTimeExpires(t *testing.T) {
	f := newFixture(t)
	firstWrite := f.getTime()
	f.commitBundle(standardClass, object{key: "k", body: "old"})
	f.commitBundle(standardClass, object{key: "k", body: "new", age: 200 * day})
	f.runPrune(newPolicy(policy.Retention{ExpireAfter: toDuration(100)}))
	f.assertCurrent("k", time.Time{}, "")
	f.assertCurrent("k", firstWrite, "old")
}
