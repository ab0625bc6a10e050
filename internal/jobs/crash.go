package jobs

import (
	"context"
	"errors"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/dispatch"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
)

// crashDetail is the detail of a notification of the kind "job".
type crashDetail struct {
	Definition string   `json:"definition"`
	Command    []string `json:"command"`
	Error      string   `json:"error"`
}

// ReportCrash sends a notification that command crashed, and triggers the policy's alarm for a failed run. It does
// nothing if Batch will retry the job.
func (j *Job) ReportCrash(ctx context.Context, command []string, cause error) error {
	owner := lease.CurrentOwner()
	if owner.Attempt < dispatch.Attempts {
		return nil
	}
	var metricsErr error
	// Only the role of a policy's own definition may put metrics.
	if j.Metrics && j.Policy != nil && strings.HasPrefix(j.Definition, dispatch.PolicyPrefix) {
		metricsErr = dispatch.PutMetrics(ctx, j.AWS, j.Policy.Name, map[dispatch.Metric]int64{dispatch.RunFailed: 1})
	}
	return errors.Join(metricsErr, j.sendNotification(ctx, dispatch.Message[crashDetail]{
		Kind: "job", Status: string(coordinator.Failed), ID: owner.Job,
		Detail: crashDetail{Definition: j.Definition, Command: command, Error: cause.Error()},
	}))
}
