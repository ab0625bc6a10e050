package runner

import (
	"fmt"
	"io"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/jobs"
)

func (a *app) newStartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "start POLICY",
		Short: "Start a run of an applied archiver_policy on Batch now",
		Long: `Start a run of an applied archiver_policy on Batch now, and print its id.

With --wait, print the run's report once it has ended. Interrupting the wait does not stop the run.
Exit codes with --wait: 0 succeeded or skipped, 1 failed, 3 some objects failed.`,
		Example: `  archiver start app-logs --region eu-west-1
  archiver start app-logs --wait`,
		Args: requireArguments("POLICY"),
	}
	shouldWait := cmd.Flags().Bool("wait", false, "wait for the run to end, and print its report")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		config, stores := a.openStores(ctx, 0)
		started, err := jobs.StartRun(ctx, config, args[0])
		if err != nil {
			return err
		}
		if !*shouldWait {
			return a.printStartedRun(started)
		}
		var objectCount, byteCount atomic.Int64
		stop := a.showRunProgress(func() (int64, int64) { return objectCount.Load(), byteCount.Load() })
		report, err := jobs.WaitForRun(ctx, config, stores, started, func(report coordinator.Report) {
			objectCount.Store(report.Archived)
			byteCount.Store(report.ArchivedBytes)
		})
		stop()
		if ctx.Err() != nil {
			// The usual advice after an interrupt, to repeat the command, would start another run.
			return fmt.Errorf("stopped waiting: the run %s continues in Batch, and `archiver status %s` shows it", started.ID, args[0])
		}
		return a.printRunReport(report, err)
	}
	return cmd
}

func (a *app) printStartedRun(started jobs.StartedRun) error {
	result := struct {
		Run     string          `json:"run"`
		Job     string          `json:"job"`
		Archive address.Address `json:"archive"`
	}{started.ID, started.JobID, started.Archive.Address}
	return a.printResult(result, func(w io.Writer) {
		fmt.Fprintf(w, "run\t%s\njob\t%s\narchive\t%s\n", result.Run, result.Job, result.Archive.Printable())
	})
}
