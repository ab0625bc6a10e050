package runner

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/jobs"
)

// newRunJobCommand returns the command for one of a run's jobs. execute receives the value of --run.
func (a *app) newRunJobCommand(use, short string, execute func(ctx context.Context, run *jobs.Run, runID string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: requireArguments()}
	runID := cmd.Flags().String("run", "", "the run's `ID`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		job, err := a.loadPolicyJob(ctx)
		if err != nil {
			return err
		}
		if *runID == "" {
			return newUsageError(errors.New("a run needs --run"))
		}
		limitArchiveMemory(job.Policy.Bundle.Objects)
		job.AWS, job.Stores = a.openStores(ctx, job.Policy.MaxRequestsPerSecond)
		run := job.NewRun()
		defer run.Close()
		defer a.showRunProgress(run.GetProgress)()
		return execute(ctx, run, *runID)
	}
	return cmd
}

func (a *app) newJobArchiveCommand() *cobra.Command {
	return a.newRunJobCommand("archive", "Start a run, and do it or submit its workers", func(ctx context.Context, run *jobs.Run, trigger string) error {
		return a.printRunReport(run.StartScheduled(ctx, trigger))
	})
}

func (a *app) newJobRequestedCommand() *cobra.Command {
	return a.newRunJobCommand("requested", "Start a run that the API recorded", func(ctx context.Context, run *jobs.Run, runID string) error {
		return a.printRunReport(run.StartRequested(ctx, runID))
	})
}

func (a *app) newJobWorkerCommand() *cobra.Command {
	return a.newRunJobCommand("worker", "Process a run's shards", func(ctx context.Context, run *jobs.Run, runID string) error {
		return run.ProcessShards(ctx, runID)
	})
}

func (a *app) newJobFinishCommand() *cobra.Command {
	return a.newRunJobCommand("finish", "Merge the workers' reports", func(ctx context.Context, run *jobs.Run, runID string) error {
		return a.printRunReport(run.Finish(ctx, runID))
	})
}
