// Package jobs implements the Batch jobs: each does its work, sends its notification and manages its schedule. It also
// submits a policy's run and waits for it.
package jobs

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/dispatch"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

const batchJobIDEnv = "AWS_BATCH_JOB_ID"

// Job is a job definition's configuration and the clients with which to run it.
type Job struct {
	policy.Job
	AWS    aws.Config
	Stores *opener.Opener
}

// IsInBatch reports whether this process runs in an AWS Batch job.
func IsInBatch() bool { return os.Getenv(batchJobIDEnv) != "" }

// IsDeployed reports whether this process runs under a job definition that the provider created. A submission can
// override a variable's value, but can neither remove a variable nor set one of Batch's.
func IsDeployed() bool {
	_, hasJob := os.LookupEnv(policy.JobEnv)
	return hasJob && IsInBatch()
}

// ReadDefinition decodes and validates the environment variable policy.JobEnv. The policy, if any, has its defaults.
func ReadDefinition() (policy.Job, error) {
	text := os.Getenv(policy.JobEnv)
	if text == "" {
		return policy.Job{}, fmt.Errorf("%s is not set: job commands run in a job definition that the provider made", policy.JobEnv)
	}
	job, err := policy.DecodeJob(text)
	if err != nil {
		return policy.Job{}, err
	}
	if err := job.Archive.Validate(); err != nil || job.Policy == nil {
		return job, err
	}
	job.Policy = new(job.Policy.ResolveDefaults(job.Archive.Address))
	return job, job.Policy.Validate(job.Archive.Address)
}

// CheckCommand returns an error if a deployed job definition is not meant to run command, such as "job prune". IAM
// has no condition key for the command that a submission overrides.
func CheckCommand(command string) error {
	// doctor submits "version" to test batch:SubmitJob.
	if !IsDeployed() || command == "version" {
		return nil
	}
	job, err := ReadDefinition()
	if err != nil {
		return err
	}
	allowed := []string{"job restore"}
	switch {
	case strings.HasPrefix(job.Definition, dispatch.PolicyPrefix):
		allowed = []string{"job archive", "job requested", "job worker", "job finish", "job verify", "job doctor"}
	case strings.HasPrefix(job.Definition, dispatch.PrunePrefix):
		allowed = []string{"job prune"}
	}
	if !slices.Contains(allowed, command) {
		return fmt.Errorf("the job definition %q does not run %q, only %q: run it with your own credentials", job.Definition, command, allowed)
	}
	return nil
}

func (j *Job) openCatalog(ctx context.Context) (*catalog.Catalog, error) {
	return catalog.Open(ctx, catalog.Config{AWS: j.AWS, Stores: j.Stores, Archive: j.Archive})
}

// getPolicyName returns "" for a job without a policy.
func (j *Job) getPolicyName() string {
	if j.Policy == nil {
		return ""
	}
	return j.Policy.Name
}
