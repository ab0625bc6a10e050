package simulation

import (
	"flag"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	// workerCount is the number of histories that run concurrently.
	workerCount = 4
	// soakHistoryCount is the number of histories in the soak test.
	soakHistoryCount = 10_000

	minStepCount, maxStepCount = 5, 13
)

var (
	firstSeedFlag    = flag.Uint64("first-seed", 0, "the seed of the first history")
	historyCountFlag = flag.Int("histories", 0, "the number of consecutive seeds; the default depends on the test")
	repeatFlag       = flag.Int("repeat", 1, "how often to run each seed, since a seed does not fix the order of parallel requests")
	maxFailuresFlag  = flag.Int("max-failures", 10, "stop after this number of failed histories")
	focusFirstFlag   = flag.String("focus-first", "", "run the seeds with this focus before the others")
	failOnFlag       = flag.String("fail-on", "", "fail only on these comma-separated kinds of violation; the default is all")
)

func TestHistories(t *testing.T) {
	runHistories(t, 300, commonPoints)
}

// runHistories runs defaultCount histories, or those that the flags select, and reports each one that fails. Unless the
// flags select fewer, the histories must reach all of expectedPoints.
func runHistories(t *testing.T, defaultCount int, expectedPoints []coveragePoint) {
	tuneRuntime(t)
	seeds := listSeeds(defaultCount)
	var mu sync.Mutex
	var startedCount, failedCount int
	totalCoverage := coverage{}
	takeSeed := func() (seed uint64, found bool) {
		mu.Lock()
		defer mu.Unlock()
		if startedCount == len(seeds) || failedCount >= *maxFailuresFlag {
			return 0, false
		}
		if startedCount++; startedCount%1000 == 0 {
			t.Logf("started %d of %d histories", startedCount, len(seeds))
		}
		return seeds[startedCount-1], true
	}
	var workers sync.WaitGroup
	for range workerCount {
		workers.Go(func() {
			for seed, found := takeSeed(); found; seed, found = takeSeed() {
				s := runHistory(seed)
				mu.Lock()
				for point, count := range s.coverage {
					totalCoverage[point] += count
				}
				if i := slices.IndexFunc(s.violations, isFailure); i >= 0 {
					failedCount++
					// A seed fixes the steps but not the order of one process's parallel requests, so all are printed.
					t.Errorf("seed %d: %s\nin this history (-first-seed=%[1]d -histories=1 -repeat=20):\n%[3]s", seed, s.violations[i], &s.eventLog)
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	t.Logf("%d of %d histories failed", failedCount, startedCount)
	for _, point := range expectedPoints {
		t.Logf("%7d  %s", totalCoverage[point], point)
		if totalCoverage[point] == 0 && startedCount >= defaultCount {
			t.Errorf("no history reached this: %s", point)
		}
	}
}

// listSeeds returns the seeds that the flags select, in the order in which they run.
func listSeeds(defaultCount int) []uint64 {
	count := defaultCount
	if *historyCountFlag > 0 {
		count = *historyCountFlag
	}
	var focused, others []uint64
	for i := range uint64(count) {
		if seed := *firstSeedFlag + i; getFocus(seed).name == *focusFirstFlag {
			focused = append(focused, seed)
		} else {
			others = append(others, seed)
		}
	}
	return slices.Repeat(append(focused, others...), *repeatFlag)
}

func isFailure(message string) bool {
	return slices.ContainsFunc(strings.Split(*failOnFlag, ","), func(kind string) bool { return strings.HasPrefix(message, "violation "+kind) })
}

func runHistory(seed uint64) *simulation {
	s := newSimulation(seed)
	s.mu.Lock()
	defer s.mu.Unlock()
	stepCount := minStepCount + s.IntN(maxStepCount-minStepCount+1)
	s.populateSource()
	for step := 1; step <= stepCount && len(s.violations) == 0; step++ {
		// Each step has its own generator, since the order of parallel requests changes how many values one consumes.
		s.random = newRandom(seed, uint64(step))
		s.runStep()
	}
	s.finishHistory(seed)
	return s
}
