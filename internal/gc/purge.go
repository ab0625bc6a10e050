package gc

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// purgeDatesCache maps the ID of each bundle that waits for its minimum storage duration to the end of that duration.
const purgeDatesCache = "purge-dates.json"

// PurgeDueBundles purges each tombstoned bundle that Purger allows. It makes no request for a bundle whose minimum
// storage duration, as an earlier session found it, has not ended.
func (s *Session) PurgeDueBundles(ctx context.Context) error {
	ids := s.ListTombstonedIDs()
	if len(ids) == 0 {
		return nil
	}
	cachedDates, err := s.ReadCache[map[string]time.Time](ctx, purgeDatesCache)
	if err != nil {
		return err
	}
	s.cachedPurgeDates = cachedDates
	if err := s.purgeBundles(ctx, ids, false); err != nil {
		return err
	}
	dates := map[string]time.Time{}
	for _, id := range ids {
		if delay, _ := s.GetPurgeDelay(id); delay.For == WaitMinimumDuration {
			dates[id] = delay.Until
		}
	}
	if maps.EqualFunc(dates, cachedDates, time.Time.Equal) {
		return nil
	}
	return s.WriteCache(ctx, purgeDatesCache, dates)
}

// PurgeForErasure is PurgeDueBundles for the tombstoned bundles ids, without a wait for minimum storage durations.
func (s *Session) PurgeForErasure(ctx context.Context, ids []string) error {
	return s.purgeBundles(ctx, ids, true)
}

// GetPurgeDelay returns the result of the Session's attempt to purge bundle id.
func (s *Session) GetPurgeDelay(id string) (_ Delay, wasAttempted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delay, wasAttempted := s.purgeDelays[id]
	return delay, wasAttempted
}

// purgeBundles attempts the purge of each of ids that the Session has not tried, and records its result or problem.
func (s *Session) purgeBundles(ctx context.Context, ids []string, forErasure bool) error {
	return task.Each(ctx, MaxConcurrentManifests, ids, func(ctx context.Context, id string) error {
		if _, wasAttempted := s.GetPurgeDelay(id); wasAttempted {
			return nil
		}
		result, err := s.purgeBundle(ctx, id, forErasure)
		s.recordPurge(id, result, err)
		return s.RecordProblem(id, err)
	})
}

// purgeBundle is Purger.Purge, except that it returns a delay that is already known without a request, unless forErasure.
func (s *Session) purgeBundle(ctx context.Context, id string, forErasure bool) (PurgeResult, error) {
	s.mu.Lock()
	delayEnd := s.tombstonedAt[id].Add(catalog.PurgeDelay)
	s.mu.Unlock()
	known := Delay{For: WaitPurgeDelay, Until: delayEnd}
	if date := s.cachedPurgeDates[id]; date.After(delayEnd) {
		known = Delay{For: WaitMinimumDuration, Until: date}
	}
	// The purger checks both delays too: this only saves its requests. An erasure reports every blocker.
	if !forErasure && s.Now.Before(known.Until) {
		result := PurgeResult{Delay: known}
		logPurgeDecision(ctx, id, result, s.DryRun, nil)
		return result, nil
	}
	return s.purger.Purge(ctx, id, forErasure)
}

// recordPurge stores the delay of bundle id, which is WaitProblem after err, and counts it as waiting or purged.
func (s *Session) recordPurge(id string, result PurgeResult, err error) {
	if err != nil {
		result.Delay = Delay{For: WaitProblem}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.purgeDelays[id] = result.Delay
	if result.For != "" {
		s.report.Waiting[result.For]++
	} else if result.Bundle != nil {
		s.report.Purged.Add(result.Bundle)
	}
}

// ReplayPending is Catalog.ReplayPending with a Purger for the abandoned bundles whose purge delay has ended.
func ReplayPending(ctx context.Context, c *catalog.Catalog, replayOther catalog.ReplayFunc) error {
	return c.ReplayPending(ctx, replayOther, func(ctx context.Context, id string) (isResolved bool, _ error) {
		result, err := NewPurger(c, Options{}).Purge(ctx, id, false)
		switch {
		case errors.Is(err, errOrphanWasCommitted):
			return true, nil // Without the pending record, verify reports the lost manifest and reindex rebuilds it.
		case errors.Is(err, store.ErrAccessDenied):
			return false, nil // Only the prune job's role may delete bundles.
		}
		return err == nil && result.For == "", err
	})
}
