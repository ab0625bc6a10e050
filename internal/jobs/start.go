package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/batch"
	"github.com/aws/aws-sdk-go-v2/service/batch/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/dispatch"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

var runPollBackoff = task.Backoff{Initial: 100 * time.Millisecond, Max: 5 * time.Second}

// StartedRun is a run that was submitted to Batch.
type StartedRun struct {
	ID      string
	JobID   string
	Archive policy.Archive
}

// StartRun submits a run of the applied policy policyName, as its schedule would.
func StartRun(ctx context.Context, config aws.Config, policyName string) (StartedRun, error) {
	job, err := dispatch.ReadPolicyJob(ctx, config, policyName)
	if err != nil {
		return StartedRun{}, err
	}
	trigger := catalog.NewID(time.Now())
	jobID, err := dispatch.StartRun(ctx, config, job, trigger)
	return StartedRun{ID: coordinator.IDFor(policyName, trigger), JobID: jobID, Archive: job.Archive}, err
}

// WaitForRun polls until the run has ended, and returns its final report. onProgress receives each earlier report.
func WaitForRun(ctx context.Context, config aws.Config, stores store.Opener, started StartedRun, onProgress func(coordinator.Report)) (coordinator.Report, error) {
	var report coordinator.Report
	archive, err := catalog.Open(ctx, catalog.Config{AWS: config, Stores: stores, Archive: started.Archive})
	if err != nil {
		return report, err
	}
	client := batch.NewFromConfig(config)
	err = task.Poll(ctx, runPollBackoff, func() (bool, error) {
		// Describe the job before reading the report: if the job has failed, a report that is not final never will be.
		described, err := client.DescribeJobs(ctx, &batch.DescribeJobsInput{Jobs: []string{started.JobID}})
		if err != nil {
			return false, err
		}
		report, err = coordinator.FollowReport(ctx, config, archive, started.ID)
		switch {
		case err != nil && !errors.Is(err, coordinator.ErrNoRun):
			return false, err
		case err == nil && report.Status != coordinator.Running && report.Status != coordinator.Interrupted:
			return true, nil
		case len(described.Jobs) > 0 && described.Jobs[0].Status == types.JobStatusFailed:
			return false, fmt.Errorf("the Batch job %s failed: %s", started.JobID, aws.ToString(described.Jobs[0].StatusReason))
		case err == nil:
			onProgress(report)
		}
		return false, nil
	})
	if err != nil && ctx.Err() != nil {
		return report, fmt.Errorf("stopped waiting for the run %s, which continues in Batch: %w", started.ID, err)
	}
	return report, err
}
