package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"slices"
)

// defaultRoundCount is how often each side of a ratio runs.
const defaultRoundCount = 3

// A series is one command's results, one for each round.
type series struct {
	// measure runs the command on a fresh stage and checks its result. It is nil for a peer that is not installed.
	measure func() (*row, error)
	rows    []*row
}

// runRounds runs each series once per round, so that a change in the machine's speed affects them alike, and reports
// the median run of each.
func (b *bench) runRounds(all ...*series) error {
	all = slices.DeleteFunc(slices.Clone(all), func(s *series) bool { return s.measure == nil })
	for range b.roundCount {
		for _, s := range all {
			r, err := s.measure()
			if err != nil {
				return err
			}
			log.Print(r)
			s.rows = append(s.rows, r)
		}
	}
	for _, s := range all {
		b.addRow(s.getMedianRow())
	}
	return nil
}

// getMedianRow returns the round with the median wall time.
func (s *series) getMedianRow() *row {
	sorted := slices.SortedFunc(slices.Values(s.rows), func(a, b *row) int { return cmp.Compare(a.Wall, b.Wall) })
	return sorted[len(sorted)/2]
}

// checkPeakMemory applies the memory target to the worst round of s.
func (b *bench) checkPeakMemory(s *series) {
	worst := slices.MaxFunc(s.rows, func(a, b *row) int { return cmp.Compare(a.PeakBytes, b.PeakBytes) })
	b.checkAtMost(worst.name+": peak MiB", worst.getPeakMiB(), memoryLimitMiB)
}

// computeRatio divides metric of numerator by that of denominator in each round. It returns the median, and its text
// with the range of several rounds.
func computeRatio(numerator, denominator *series, metric func(*row) float64) (median float64, text string) {
	ratios := make([]float64, len(numerator.rows))
	for i := range ratios {
		ratios[i] = metric(numerator.rows[i]) / metric(denominator.rows[i])
	}
	slices.Sort(ratios)
	median = ratios[len(ratios)/2]
	if len(ratios) == 1 {
		return median, fmt.Sprintf("%.2f", median)
	}
	return median, fmt.Sprintf("%.2f (%.2f to %.2f)", median, ratios[0], ratios[len(ratios)-1])
}

// checkRatioAtLeast adds a target to the report, which is met if the median of computeRatio is at least bound.
func (b *bench) checkRatioAtLeast(what string, numerator, denominator *series, metric func(*row) float64, bound float64) {
	median, text := computeRatio(numerator, denominator, metric)
	b.addTargetResult(what, "at least", text, bound, median >= bound)
}

// checkRatioAtMost adds a target to the report, which is met if the median of computeRatio is at most bound.
func (b *bench) checkRatioAtMost(what string, numerator, denominator *series, metric func(*row) float64, bound float64) {
	median, text := computeRatio(numerator, denominator, metric)
	b.addTargetResult(what, "at most", text, bound, median <= bound)
}

// peerSeries is the series of a peer.
type peerSeries struct {
	series
	peer peer
}

// newPeerSeries returns a series whose rounds each call timePeer. Its measure is nil if p's environment variable is not set.
func (b *bench) newPeerSeries(ctx context.Context, name string, p peer, w work, over network) *peerSeries {
	s := &peerSeries{peer: p}
	if os.Getenv(p.variable) != "" {
		s.measure = func() (*row, error) { return b.timePeer(ctx, name, p, w, over) }
	}
	return s
}

// compareWithPeer reports whether ours has at least target times the rate of theirs, or that the peer is not installed.
func (b *bench) compareWithPeer(ours *series, theirs *peerSeries, target float64) {
	what := fmt.Sprintf("%s: times the rate of %s", ours.rows[0].name, theirs.peer.name)
	if theirs.measure == nil {
		b.addTargetLine(fmt.Sprintf("| %s | at least %g | | not judged: %s is not set |", what, target, theirs.peer.variable))
		return
	}
	b.checkRatioAtLeast(what, ours, &theirs.series, (*row).getObjectsPerSecond, target)
}
