package gc

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
)

var startTime = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

// addBundle adds a live bundle whose ID has the time idDelay after startTime, and whose commit was at commitDelay.
func (s *Session) addBundle(firstKey, lastKey string, idDelay, commitDelay time.Duration) Candidate {
	b := &catalog.Bundle{
		ID: catalog.NewID(startTime.Add(idDelay)), Root: "s3://logs/", FirstKey: firstKey, LastKey: lastKey,
		ArchivedAt: startTime.Add(commitDelay), ModifiedFrom: startTime, ModifiedTo: startTime,
	}
	s.addLiveBundle(b)
	return Candidate{Bundle: b}
}

func newEmptySession() *Session { return &Session{live: map[string]*catalog.Bundle{}} }

func TestAMergeKeepsTheOrderOfBundlesWhoseIDsAreLaterThanTheirCommits(t *testing.T) {
	s := newEmptySession()
	// DraftOptions.AfterID can move an ID past the store's time.
	first := s.addBundle("a", "a", time.Second, 0)
	s.addBundle("k", "k", 2*time.Second, 0)
	later := s.addBundle("k", "k", 3*time.Second, 0)
	if kept := removeOrderSensitive([]Candidate{first, later}, s.IndexLiveBundles()); !slices.Equal(kept, []Candidate{first}) {
		t.Errorf("the merge keeps %d bundles, expected only the first", len(kept))
	}
}

func TestAllocationsOfTheOrderCheckAreLinearInTheBundleCount(t *testing.T) {
	countAllocations := func(directoryCount int) float64 {
		s := newEmptySession()
		groups := make([][]Candidate, directoryCount)
		for directory := range groups {
			for hour := range 8 {
				key := fmt.Sprintf("%04d/%d", directory, hour)
				groups[directory] = append(groups[directory], s.addBundle(key, key, time.Duration(hour)*time.Hour, time.Duration(hour)*time.Hour))
			}
		}
		return testing.AllocsPerRun(1, func() {
			live := s.IndexLiveBundles()
			for _, group := range groups {
				if kept := removeOrderSensitive(group, live); len(kept) != len(group) {
					t.Fatalf("the merge keeps %d of %d disjoint bundles", len(kept), len(group))
				}
			}
		})
	}
	if small, large := countAllocations(25), countAllocations(100); large > 8*small {
		t.Errorf("%.0f allocations for 200 bundles and %.0f for 800, expected at most 8 times as many", small, large)
	}
}

func TestRangeIndexFindsExactlyTheOverlappingBundles(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 0)), newEmptySession()
	for range 200 {
		first := random.IntN(900)
		s.addBundle(fmt.Sprintf("%03d", first), fmt.Sprintf("%03d", first+random.IntN(1+random.IntN(100))), 0, 0)
	}
	live := s.IndexLiveBundles()
	for _, b := range s.live {
		found := slices.Collect(live.FindOverlapping(b))
		if expected := s.FilterLiveBundles(b.MayShareVersions); !slices.Equal(found, expected) {
			t.Fatalf("%d bundles overlap %s to %s, expected %d", len(found), b.FirstKey, b.LastKey, len(expected))
		}
	}
}
