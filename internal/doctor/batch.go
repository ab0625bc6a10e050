package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/dispatch"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const reportPrefix = layout.DoctorReports

// WriteReport stores a job's report where RunInBatch collects it.
func WriteReport(ctx context.Context, config aws.Config, stores store.Opener, job policy.Job, id string, report Report) error {
	c, err := catalog.Open(ctx, catalog.Config{AWS: config, Stores: stores, Archive: job.Archive})
	if err != nil {
		return err
	}
	return c.State().WriteJSON(ctx, reportPrefix+id+".json", report)
}

// RunInBatch has a job do the checks, with the policy's role and from its subnets, and waits for its report.
func RunInBatch(ctx context.Context, config aws.Config, stores store.Opener, job policy.Job) (Report, error) {
	c, err := catalog.Open(ctx, catalog.Config{AWS: config, Stores: stores, Archive: job.Archive})
	if err != nil {
		return Report{}, err
	}
	id := catalog.NewID(time.Now())
	jobID, err := dispatch.Submit(ctx, config, job, dispatch.Submission{Purpose: "doctor", Command: []string{"job", "doctor", "--id", id}})
	if err != nil {
		return Report{}, err
	}
	ending, err := dispatch.WaitForJob(ctx, config, jobID)
	if err != nil {
		return Report{}, err
	}
	name := reportPrefix + id + ".json"
	report, _, err := c.State().ReadJSON[Report](ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		return report, fmt.Errorf("the job %s left no report (%s): it could not start, or could not write to the archive; its log has any checks that it made", jobID, ending)
	}
	if err == nil {
		_ = c.State().Remove(ctx, name) // Whoever asks may only be able to read.
	}
	return report, err
}
