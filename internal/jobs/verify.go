package jobs

import (
	"cmp"
	"context"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/dispatch"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/verify"
)

// verifyDetail is the part of a verify report that always fits in a notification.
type verifyDetail struct {
	Checked       verify.BundleStats `json:"checked"`
	Read          verify.BundleStats `json:"read"`
	ProblemCount  int                `json:"problems"`
	FirstProblems []string           `json:"first_problems,omitempty"`
	Error         string             `json:"error,omitempty"`
}

// Verify verifies the job's archive and sends the result. The report is nil if verification failed to run; with a
// report, the error is that of the notification.
func (j *Job) Verify(ctx context.Context, options verify.Options) (*verify.Report, error) {
	options.Schedule = j.getPolicyName()
	var report *verify.Report
	archive, err := j.openCatalog(ctx)
	if err == nil {
		report, err = verify.Run(ctx, archive, options)
	}
	if err != nil {
		report = nil
	}
	message, shouldSend := newVerifyMessage(options.Schedule, report, err)
	if !shouldSend || ctx.Err() != nil {
		return report, err
	}
	return report, cmp.Or(j.sendNotification(ctx, message), err)
}

// newVerifyMessage describes report, or err if report is nil. shouldSend is false while a verification without
// problems waits for retrievals.
func newVerifyMessage(id string, report *verify.Report, err error) (_ dispatch.Message[verifyDetail], shouldSend bool) {
	message := dispatch.Message[verifyDetail]{Kind: "verify", Status: string(coordinator.Failed), ID: id}
	if report == nil {
		message.Detail.Error = err.Error()
		return message, true
	}
	message.Detail = verifyDetail{Checked: report.Checked, Read: report.Read, ProblemCount: len(report.Problems)}
	for _, problem := range report.Problems[:min(len(report.Problems), maxNotifiedProblems)] {
		message.Detail.FirstProblems = append(message.Detail.FirstProblems, problem.Detail)
	}
	if len(report.Problems) == 0 {
		message.Status = string(coordinator.Succeeded)
	}
	return message, len(report.Problems) > 0 || report.Retrieving.BundleCount == 0
}
