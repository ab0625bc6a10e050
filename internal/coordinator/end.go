package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/dispatch"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// finalWriteTimeout is how long a write to the archive's state may continue after a cancellation.
const finalWriteTimeout = 5 * time.Second

// isLastAttempt reports whether Batch will not retry this process. It is true outside Batch.
func isLastAttempt() bool {
	attempt := lease.CurrentOwner().Attempt
	return attempt == 0 || attempt >= dispatch.Attempts
}

// failRun ends run with cause, unless Batch's next attempt could succeed. It returns a nil error if a retry is useless.
func (c *Coordinator) failRun(ctx context.Context, run runRecord, cause error) (Report, error) {
	isPermanent := errors.Is(cause, errPlanOutdated) || errors.Is(cause, errOverridesNotAllowed)
	if !isLastAttempt() && !isPermanent {
		return run.Report, cause
	}
	ctx, cancel := task.WithShutdownTimeout(ctx, finalWriteTimeout)
	defer cancel()
	current, err := readStateFromShards(ctx, c.catalog, run, run.StartedAt)
	if err != nil {
		return run.Report, cause
	}
	report, err := c.endRun(ctx, current, cause)
	if isPermanent {
		return report, err
	}
	return report, cause
}

// failUnrecordedRun returns cause, and on the last attempt publishes the failure of a run that has no record.
func (c *Coordinator) failUnrecordedRun(ctx context.Context, runID string, cause error) error {
	if !isLastAttempt() {
		return cause
	}
	now := time.Now().UTC()
	report := Report{ID: runID, Policy: c.policy.Name, Source: c.policy.Source, Archive: c.Job.Archive.Address, StartedAt: now, EndedAt: now}
	report.setFinalStatus(cause)
	return errors.Join(cause, c.publishReport(ctx, report))
}

// updateIndex adds the journal to the key index, and only logs a failure: readers then read the journal's files, and the
// next run or prune tries again.
func (c *Coordinator) updateIndex(ctx context.Context) {
	if err := c.catalog.UpdateIndex(ctx); err != nil {
		hclog.FromContext(ctx).Warn("the key index is not up to date", "error", err)
	}
}

// endRun stores the final report of a run, unless it has one, and publishes it. cause is nil for a complete run, after which
// it also updates the key index unless the Archiver has.
func (c *Coordinator) endRun(ctx context.Context, current runState, cause error) (Report, error) {
	var indexUpdate sync.WaitGroup
	defer indexUpdate.Wait()
	if cause == nil {
		// Count the requests since the last checkpoint, and those that store the report below.
		current.Requests = current.Requests.Plus(c.Stores.Requests().Minus(c.reportedRequests)).Plus(store.RequestCounts{Get: 1, Put: 1})
	}
	if cause == nil && !c.isOnlyWorker {
		indexUpdate.Go(func() { c.updateIndex(ctx) })
	}
	report := current.Report
	if cause == nil {
		cause = c.checkListMatched(ctx, &report)
	}
	now, err := c.state.Now(ctx)
	report = c.buildFinalReport(report, now, cause)
	if err != nil {
		return report, err
	}
	run, err := c.state.UpdateJSON(ctx, getRecordName(current.ID), func(stored *runRecord, _ state.Revision) error {
		if stored.Status == Running {
			stored.Report = report
			stored.IsNotified = !c.publishesReports()
		}
		stored.IsSuperseded = stored.IsSuperseded || current.IsSuperseded
		return nil
	})
	if err != nil {
		return report, err
	}
	hclog.FromContext(ctx).Debug("ended run", "run", run.ID, "status", run.Status, "reason", run.Reason)
	return run.Report, c.notifyIfPending(ctx, run)
}

// buildFinalReport returns report with its final status, end time and cost.
func (c *Coordinator) buildFinalReport(report Report, endTime time.Time, cause error) Report {
	report.setFinalStatus(cause)
	report.EndedAt = endTime
	if c.Job.Archive.Address.IsBilled() && report.Source.IsBilled() {
		report.Dollars = report.computeDollars(c.Prices, report.Source, c.Job.Archive.Address)
	}
	return report
}

// publishesReports reports whether the job has an SNS topic or sends CloudWatch metrics.
func (c *Coordinator) publishesReports() bool { return c.Job.TopicARN != "" || c.Job.Metrics }

// setFinalStatus sets Status and Reason from cause and the counts.
func (r *Report) setFinalStatus(cause error) {
	switch {
	case cause != nil:
		r.Status = Failed
		r.Reason = cause.Error()
	case r.DeletionDisabledReason != "":
		r.Status = Failed
		r.Reason = "nothing more is deleted: " + r.DeletionDisabledReason
	case r.Failed.Total() > 0:
		r.Status = Partial
		r.Reason = fmt.Sprintf("%d of %d objects failed, such as %s", r.Failed.Total(), r.Listed, r.FirstFailure)
	default:
		r.Status = Succeeded
	}
}

// notifyIfPending publishes the report of an ended run unless run.IsNotified is set, and then stores that flag.
func (c *Coordinator) notifyIfPending(ctx context.Context, run runRecord) error {
	if run.Status == Running || run.IsNotified {
		return nil
	}
	if err := c.publishReport(ctx, run.Report); err != nil {
		return err
	}
	// The next run may have set IsSuperseded since run was read.
	_, err := c.state.UpdateJSON(ctx, getRecordName(run.ID), func(stored *runRecord, revision state.Revision) error {
		if revision.ETag == "" {
			return fmt.Errorf("%w: %s", ErrNoRun, run.ID)
		}
		stored.IsNotified = true
		return nil
	})
	return err
}

// publishReport sends the job's CloudWatch metrics and SNS message.
func (c *Coordinator) publishReport(ctx context.Context, report Report) error {
	var metricsErr error
	if c.Job.Metrics {
		counts := map[dispatch.Metric]int64{
			dispatch.RunSucceeded: 0, dispatch.RunFailed: 1,
			dispatch.ObjectsArchived: report.Archived, dispatch.BytesArchived: report.ArchivedBytes,
			dispatch.ObjectsDeleted: report.Deleted, dispatch.ObjectsFailed: report.Failed.Total(),
		}
		if report.Status == Succeeded {
			counts[dispatch.RunFailed] = 0
		}
		// A run with overrides must not reset the alarm for a schedule that has stopped.
		if report.Status == Succeeded && report.Overrides == nil {
			counts[dispatch.RunSucceeded] = 1
		}
		metricsErr = dispatch.PutMetrics(ctx, c.AWS, report.Policy, counts)
	}
	message := dispatch.Message[Report]{Kind: "run", Status: string(report.Status), ID: report.ID, Archive: c.Job.Archive.Address, Detail: report}
	if c.Notify != nil {
		return cmp.Or(c.Notify(ctx, message), metricsErr)
	}
	return cmp.Or(dispatch.Notify(ctx, c.AWS, c.Job.TopicARN, message), metricsErr)
}
