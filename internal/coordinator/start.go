package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/archiver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/dispatch"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/legalhold"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/source"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
)

// minWeightPerWorker is the least work, in units of one small object, that justifies starting another Fargate task.
const minWeightPerWorker = 5_000

var (
	errRunEnded          = errors.New("the run has ended")
	errRunDispatched     = errors.New("the run's workers are already submitted")
	errRunTakenOver      = errors.New("another process has ended the run or become its controller")
	errPreviousRunActive = errors.New("the policy's previous run is still running")
)

// StartOrResumeRun executes a small run in this process, and submits a large one as a Batch array job. If the run
// runID has ended or another process controls it, it only returns the report.
func (c *Coordinator) StartOrResumeRun(ctx context.Context, runID string) (Report, error) {
	if err := validateRunID(runID); err != nil {
		return Report{}, err
	}
	if err := c.openArchive(ctx, true); err != nil {
		return Report{}, c.failUnrecordedRun(ctx, runID, err)
	}
	// A job's role cannot write legal holds: Terraform stores them when it applies the policy.
	if !c.isBatchJob() {
		if err := legalhold.PlaceFromCommandLine(ctx, c.state, c.policy); err != nil {
			return Report{}, c.failUnrecordedRun(ctx, runID, err)
		}
	}
	run, err := c.claimRun(ctx, runID)
	if errors.Is(err, errRunEnded) || errors.Is(err, errRunDispatched) || errors.Is(err, lease.ErrHeld) {
		hclog.FromContext(ctx).Debug("did not claim run", "run", runID, "reason", err)
		return run.Report, c.notifyIfPending(ctx, run)
	}
	if err != nil {
		return Report{}, c.failUnrecordedRun(ctx, runID, err)
	}
	if run.Shards == nil {
		err := c.planRun(ctx, &run)
		if errors.Is(err, errRunTakenOver) {
			return run.Report, c.notifyIfPending(ctx, run)
		}
		if err != nil {
			return c.failRun(ctx, run, err)
		}
	}
	switch {
	case run.Status == Skipped:
		return run.Report, nil
	case run.Workers > 1:
		if err := c.submitWorkers(ctx, &run); err != nil {
			return c.failRun(ctx, run, err)
		}
		return run.Report, nil
	}
	return c.completeRun(ctx, run)
}

// claimRun creates the record of runID, or makes this process its controller if the previous one has expired. Otherwise it
// fails with errRunEnded, errRunDispatched or lease.ErrHeld.
func (c *Coordinator) claimRun(ctx context.Context, runID string) (runRecord, error) {
	now, err := c.state.Now(ctx)
	if err != nil {
		return runRecord{}, err
	}
	self := c.catalog.Owner()
	return c.state.UpdateJSON(ctx, getRecordName(runID), func(run *runRecord, revision state.Revision) error {
		switch {
		case revision.ETag == "":
			*run = c.newRunRecord(runID, now)
			return nil
		case run.Status != Running:
			return fmt.Errorf("run %s has status %s: %w", runID, run.Status, errRunEnded)
		case run.FinishJob != "":
			return fmt.Errorf("run %s has the Batch job %s: %w", runID, run.WorkersJob, errRunDispatched)
		}
		current, err := readStateFromShards(ctx, c.catalog, *run, revision.WrittenAt)
		if err != nil {
			return err
		}
		age := now.Sub(current.lastWriteTime)
		if run.Controller != self && !lease.IsExpired(run.Controller, self, age) {
			return fmt.Errorf("run %s: %s updated it %s ago: %w", runID, run.Controller, age.Round(time.Second), lease.ErrHeld)
		}
		run.Controller = self
		return nil
	})
}

func (c *Coordinator) newRunRecord(runID string, startTime time.Time) runRecord {
	return runRecord{
		ID: runID, Policy: c.policy.Name, Source: c.policy.Source, Archive: c.Job.Archive.Address, Status: Running,
		StartedAt: startTime, Workers: 1, Overrides: c.requestedOverrides,
		Controller: c.catalog.Owner(), SettingsDigest: hashSettings(c.policy),
	}
}

// planRun divides the source into shards and stores them in run, or stores run as skipped.
func (c *Coordinator) planRun(ctx context.Context, run *runRecord) error {
	if c.policy.Paused {
		return c.skipRun(ctx, run, "the policy is paused")
	}
	if err := c.applyOverrides(*run); err != nil {
		return err
	}
	run.Source = c.policy.Listed()
	run.Overrides = c.policy.Overrides
	if err := c.openSource(ctx, ""); err != nil {
		return err
	}
	run.Snapshot = c.source.Snapshot
	run.Inventory = c.source.Inventory
	run.SettingsDigest = hashSettings(c.policy)
	// A command-line run over a live listing starts from the beginning, which is cheap. A run with overrides is
	// independent of the policy's runs: it neither waits for them, nor blocks them, nor uses their checkpoints.
	if run.Overrides == nil && (c.isBatchJob() || run.Snapshot != "") {
		err := c.supersedePreviousRun(ctx, run)
		if errors.Is(err, errPreviousRunActive) {
			return c.skipRun(ctx, run, err.Error())
		}
		if err != nil {
			return err
		}
	}
	ranges := source.FullRange()
	// max_objects_per_run is exact only in a single process.
	if c.isBatchJob() && c.policy.Workers > 1 && c.policy.MaxObjectsPerRun == 0 {
		var err error
		if ranges, run.Workers, err = c.splitSource(ctx); err != nil {
			return err
		}
	}
	run.Shards = [][]source.Range{}
	for _, keyRange := range ranges {
		if remaining := source.SubtractRanges([]source.Range{keyRange}, run.InheritedRanges); len(remaining) > 0 {
			run.Shards = append(run.Shards, remaining)
		}
	}
	run.Workers = max(1, min(run.Workers, len(run.Shards)))
	run.PlanningStats = c.takeProcessStats()
	hclog.FromContext(ctx).Debug("planned run", "run", run.ID, "shard_count", len(run.Shards), "worker_count", run.Workers, "resumes", run.Resumes)
	return c.storePlannedRun(ctx, run)
}

// storePlannedRun stores run, unless this process's claim expired while it planned and another process has acted on that.
// It then sets run to the stored record, and fails with errRunTakenOver.
func (c *Coordinator) storePlannedRun(ctx context.Context, run *runRecord) error {
	stored, err := c.state.UpdateJSON(ctx, getRecordName(run.ID), func(stored *runRecord, _ state.Revision) error {
		if stored.Status != Running || stored.Controller != run.Controller {
			return errRunTakenOver
		}
		*stored = *run
		return nil
	})
	if errors.Is(err, errRunTakenOver) {
		*run = stored
	}
	return err
}

// splitSource returns key ranges of similar weight, and the number of workers for them.
func (c *Coordinator) splitSource(ctx context.Context) (ranges []source.Range, workerCount int, err error) {
	now, err := c.source.Store.Now(ctx)
	if err != nil {
		return nil, 0, err
	}
	plan, err := c.source.Split(ctx, c.policy.Workers, archiver.NewWeightFunc(c.policy, now))
	if err != nil || !plan.Exact {
		return plan.Ranges, c.policy.Workers, err
	}
	// The ranges have equal weight, so each of fewer workers takes consecutive ones.
	workerCount = int(max(1, min(int64(len(plan.Ranges)), plan.Weight/minWeightPerWorker)))
	for workerIndex := range workerCount {
		start := workerIndex * len(plan.Ranges) / workerCount
		end := (workerIndex + 1) * len(plan.Ranges) / workerCount
		ranges = append(ranges, source.AddRange(nil, plan.Ranges[start:end]...)...)
	}
	return ranges, workerCount, nil
}

// skipRun stores run as skipped for reason, with no notification to send.
func (c *Coordinator) skipRun(ctx context.Context, run *runRecord, reason string) error {
	run.Status = Skipped
	run.Reason = reason
	run.EndedAt = run.StartedAt
	run.IsNotified = true
	return c.storePlannedRun(ctx, run)
}

// supersedePreviousRun records run as its policy's latest, ends an interrupted previous run, and inherits its finished
// ranges. In a Batch job it fails with errPreviousRunActive if the previous run is still running.
func (c *Coordinator) supersedePreviousRun(ctx context.Context, run *runRecord) error {
	var previous runState
	_, err := c.state.UpdateJSON(ctx, getLatestRunName(c.policy), func(latest *latestRun, _ state.Revision) (err error) {
		if latest.RunID != "" && latest.RunID != run.ID {
			previous, err = readRunState(ctx, c.catalog, latest.RunID)
			if err != nil && !errors.Is(err, ErrNoRun) {
				return err
			}
			if previous.Status == Running && c.isBatchJob() {
				return fmt.Errorf("%w: %s", errPreviousRunActive, previous.ID)
			}
		}
		latest.RunID = run.ID
		return nil
	})
	if err != nil || previous.ID == "" || previous.Status == Running || previous.areShardsDone {
		return err
	}
	// A run that finished no range is not resumed. Otherwise one range that always fails would prevent every other
	// range from being listed again.
	if previous.SettingsDigest == run.SettingsDigest && previous.Snapshot == run.Snapshot && len(previous.finishedRanges) > 0 {
		run.Resumes = previous.ID
		run.InheritedRanges = source.AddRange(previous.InheritedRanges, previous.finishedRanges...)
	}
	previous.IsSuperseded = true
	_, err = c.endRun(ctx, previous, fmt.Errorf("it was interrupted, and the run %s superseded it", run.ID))
	return err
}

// submitWorkers submits the array job of run's workers and the job that ends run, unless run has their ids.
func (c *Coordinator) submitWorkers(ctx context.Context, run *runRecord) (err error) {
	submitOnce := func(jobID *string, subcommand string, submission dispatch.Submission) error {
		if *jobID != "" {
			return nil
		}
		submission.Purpose = subcommand
		submission.Command = []string{"job", subcommand, "--run", run.ID}
		if *jobID, err = dispatch.Submit(ctx, c.AWS, c.Job, submission); err != nil {
			return err
		}
		_, err = c.state.UpdateJSON(ctx, getRecordName(run.ID), func(stored *runRecord, _ state.Revision) error {
			stored.WorkersJob = run.WorkersJob
			stored.FinishJob = run.FinishJob
			return nil
		})
		return err
	}
	if err := submitOnce(&run.WorkersJob, "worker", dispatch.Submission{Children: run.Workers}); err != nil {
		return err
	}
	return submitOnce(&run.FinishJob, "finish", dispatch.Submission{After: run.WorkersJob})
}
