// Package prune runs the steps of one prune in order: expiry, erasures, compaction, purges and the removal of old state.
package prune

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/erasure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gc"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/legalhold"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/restore"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/retention"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/usage"
)

// StateRetention is how long the reports of runs and restores are kept.
const StateRetention = 90 * 24 * time.Hour

// finalWriteTimeout bounds the update of the usage ledger after a cancellation.
const finalWriteTimeout = 5 * time.Second

// Options configure Run. The zero value is valid.
type Options struct {
	gc.Options
	// ReadOnlyHolds makes Run honour the policy's legal holds without storing them. A job's role cannot write holds.
	ReadOnlyHolds bool
}

// Report is what Run did or, in a dry run, would do.
type Report struct {
	Policy string `json:"policy,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
	retention.Stats
	gc.Report
	RunsCleared int `json:"runs_cleared"`
	// Erasures are those that were not complete at the start.
	Erasures []*erasure.Record `json:"erasures,omitempty"`
}

// Run applies p's retention rules, if it has any, to p's objects. For the whole archive, it advances erasures, purges
// what is due and removes old state. With an error, it returns the report of what was done until then.
func Run(ctx context.Context, c *catalog.Catalog, p *policy.Policy, options Options) (*Report, error) {
	recorder := usage.NewRecorder(c)
	options.ExtraHolds = legalhold.FromPolicy(p)
	session := gc.NewSession(c, options.Options)
	expirer := retention.NewExpirer(session, p)
	report := &Report{Policy: p.Name, DryRun: options.DryRun}
	defer func() {
		report.Stats = expirer.GetStats()
		report.Report = session.GetReport()
	}()
	err := session.BeforeDelete(ctx)
	if err == nil && !options.DryRun && !options.ReadOnlyHolds {
		err = legalhold.PlaceFromCommandLine(ctx, c.State(), p)
	}
	if err != nil {
		return report, err
	}
	if err := session.Load(ctx); err != nil {
		return report, err
	}
	if options.DryRun {
		return report, runSteps(ctx, session, expirer, p, report)
	}
	// A failure of the accounting must not delay an expiry or an erasure.
	var storageErr error
	if len(session.ListTombstonedIDs()) > 0 {
		storageErr = recorder.RecordStorage(ctx)
	}
	err = runSteps(ctx, session, expirer, p, report)
	if err == nil {
		report.RunsCleared, err = clearOldState(ctx, session, recorder)
	}
	// Record even after a failure or cancellation, since the next prune will not find the expired objects again.
	recordCtx, cancel := task.WithShutdownTimeout(ctx, finalWriteTimeout)
	defer cancel()
	price := session.GetReport().Price
	recordErr := recorder.RecordPrune(recordCtx, session.Now, expirer.GetStats().Expired, price.Retrieval+price.EarlyDeletion)
	return report, cmp.Or(err, storageErr, recordErr)
}

// runSteps expires, advances erasures, compacts, purges and updates the key index. It sets report.Erasures.
func runSteps(ctx context.Context, session *gc.Session, expirer *retention.Expirer, p *policy.Policy, report *Report) error {
	err := session.UpdateRetrievalDays(ctx, p.Name)
	if err != nil {
		return err
	}
	if err := expirer.Expire(ctx); err != nil {
		return err
	}
	report.Erasures, err = erasure.AdvanceInSession(ctx, session)
	if err != nil {
		return err
	}
	if err := session.Compact(ctx, expirer.ListCompactionCandidates(), p.Bundle); err != nil {
		return err
	}
	if err := session.PurgeDueBundles(ctx); err != nil || session.DryRun {
		return err
	}
	return session.Catalog.UpdateIndex(ctx)
}

// clearOldState removes the run reports and closed restores older than StateRetention, and expired restore markers,
// retrieved copies and leases. It returns the number of runs removed.
func clearOldState(ctx context.Context, session *gc.Session, recorder *usage.Recorder) (runCount int, _ error) {
	cutoff := session.Now.Add(-StateRetention)
	restores := restore.New(session.Catalog, nil)
	err := recorder.RecordRuns(ctx, cutoff)
	if err == nil {
		runCount, err = coordinator.ClearOldRuns(ctx, session.Catalog, cutoff)
	}
	return runCount, errors.Join(err,
		restores.DeleteClosedRequests(ctx, cutoff, isTerraformOwner),
		restores.CancelOverdue(ctx, session.Now),
		session.Catalog.CompactRestoreMarkers(ctx, session.Now),
		store.RemoveExpiredCopies(ctx, session.Catalog.Store()),
		session.DeleteStaleLeases(ctx),
		session.CompleteStateRemovals(ctx))
}

// isTerraformOwner reports whether a restore of owner must last as long as its Terraform resource.
func isTerraformOwner(owner string) bool { return strings.HasPrefix(owner, "terraform-") }
