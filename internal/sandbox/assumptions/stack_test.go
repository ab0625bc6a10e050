package assumptions_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/batch"
	"github.com/aws/aws-sdk-go-v2/service/batch/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/terraform"
)

// stackOverrides makes the quickstart's policy read a key list, which needs a scratch file. Only the probes start it.
const stackOverrides = `
resource "archiver_policy" "logs" {
  key_list = "${trimsuffix(var.logs, "logs/")}keys.txt"
  select   = { min_age = "0s" }
  bundle   = { storage_class = "STANDARD" }
  schedule = "cron(0 0 1 1 ? 2099)"
}
`

const gatewayConfiguration = `
resource "archiver_gateway" "main" {
  name    = var.name
  index   = archiver_bundle_index.main.id
  sources = [var.logs]
}
output "url" { value = archiver_gateway.main.url }
output "invoke_policy" { value = archiver_gateway.main.invoke_policy }
`

// stack is the applied quickstart. Its source is the prefix "logs/" of bucket.
type stack struct {
	bucket    *string
	workspace *terraform.Workspace
	// The gateway is applied separately, so that a region without response streaming still gets the other verdicts.
	gatewayErr               error
	gatewayURL, invokePolicy string
	// deployerErr is the first failure of an apply under the published policies.
	deployerErr error
}

func (a *account) deployStack() *stack {
	s := &stack{bucket: a.createBucket(), workspace: terraform.Example(a.t, "quickstart", a.environment)}
	a.putObject(s.bucket, "logs/listed", "body")
	a.putObject(s.bucket, "keys.txt", "logs/listed\n")
	must(0, errors.Join(s.workspace.Write("probes_override.tf", stackOverrides), s.workspace.SetVariables(map[string]any{
		"name": a.name, "logs": "s3://" + *s.bucket + "/logs/", "archive": "s3://" + *s.bucket + "/archive/", "delete_source": false,
		"subnet_ids": a.network.SubnetIDs, "security_group_id": a.network.SecurityGroupID,
	})))
	must(s.workspace.Run(a.ctx, "init"))
	a.addCleanup("resources named "+a.name, func(ctx context.Context) error { return getError(s.workspace.Run(ctx, "destroy", "-auto-approve")) })

	// After a failure as the deployer, the account's own credentials apply what the other probes need.
	creator := a.createDeployerRole(s, "API_ID", "create-api", "apply-api", "apply", "plan")
	must(0, errors.Join(s.workspace.Write("api.tf", apiConfiguration), s.setDefaultTag("created")))
	if s.deployerErr = a.runAsRole(s, creator, "apply"); s.deployerErr != nil {
		must(0, s.workspace.Write("api.tf", ""))
		must(s.workspace.Run(a.ctx, "apply", "-auto-approve"))
	}

	must(0, s.workspace.Write("gateway.tf", gatewayConfiguration))
	if s.deployerErr == nil {
		s.deployerErr = a.runAsRole(s, creator, "apply")
	}
	if s.deployerErr != nil {
		_, s.gatewayErr = s.workspace.Run(a.ctx, "apply", "-auto-approve")
	}
	if s.gatewayErr == nil {
		s.gatewayURL = must(s.workspace.Run(a.ctx, "output", "-raw", "url"))
		s.invokePolicy = must(s.workspace.Run(a.ctx, "output", "-raw", "invoke_policy"))
	}
	return s
}

func (a *account) hasRole(name string) bool {
	_, err := a.iam.GetRole(a.ctx, &iam.GetRoleInput{RoleName: &name})
	if _, isMissing := errors.AsType[*iamtypes.NoSuchEntityException](err); isMissing {
		return false
	}
	return must(true, err)
}

func probeServiceLinkedRoles(a *account) error {
	const batchRole, ecsRole = "AWSServiceRoleForBatch", "AWSServiceRoleForECS"
	if a.hasRole(batchRole) || a.hasRole(ecsRole) {
		return fmt.Errorf("%w: the account already has %s or %s", errUntriable, batchRole, ecsRole)
	}
	a.getStack()
	if hasBatchRole, hasECSRole := a.hasRole(batchRole), a.hasRole(ecsRole); !hasBatchRole || !hasECSRole {
		return newRefutation("after the apply: %s exists = %t, %s exists = %t", batchRole, hasBatchRole, ecsRole, hasECSRole)
	}
	return nil
}

// runPolicyJob submits the policy's job with its environment padded to at least environmentBytes, and returns its final state.
func (a *account) runPolicyJob(environmentBytes int) types.JobDetail {
	const jobTimeout = 20 * time.Minute
	a.getStack()
	client := batch.NewFromConfig(a.config)
	definition := must(client.DescribeJobDefinitions(a.ctx, &batch.DescribeJobDefinitionsInput{
		JobDefinitionName: new("archiver-policy-" + a.name), Status: new("ACTIVE"),
	})).JobDefinitions[0]
	for _, variable := range definition.ContainerProperties.Environment {
		environmentBytes -= len(iampolicy.EncodeJSON(*variable.Value))
	}
	submitted := must(client.SubmitJob(a.ctx, &batch.SubmitJobInput{
		JobName: &a.name, JobQueue: new("archiver-" + a.name), JobDefinition: definition.JobDefinitionArn,
		ContainerOverrides: &types.ContainerOverrides{
			Command:     []string{"job", "archive", "--run", time.Now().UTC().Format(time.RFC3339)},
			Environment: []types.KeyValuePair{{Name: new("PADDING"), Value: new(strings.Repeat("x", max(environmentBytes, 1)))}},
		},
	}))
	var job types.JobDetail
	if !a.waitUntil(jobTimeout, func() bool {
		job = must(client.DescribeJobs(a.ctx, &batch.DescribeJobsInput{Jobs: []string{*submitted.JobId}})).Jobs[0]
		return job.Status == types.JobStatusSucceeded || job.Status == types.JobStatusFailed
	}) {
		must(0, fmt.Errorf("job %s is %s after %s", *job.JobId, job.Status, jobTimeout))
	}
	return job
}

func newJobError(job types.JobDetail) error {
	return fmt.Errorf("job %s failed (%s); its log has the cause", *job.JobId, aws.ToString(job.StatusReason))
}

// probeWritableTmp cannot tell a read-only /tmp from another failure of the job, so a failure is inconclusive.
func probeWritableTmp(a *account) error {
	if job := a.runPolicyJob(0); job.Status == types.JobStatusFailed {
		return newJobError(job)
	}
	bucket := a.getStack().bucket
	if !a.waitUntil(10*time.Minute, func() bool {
		return len(must(a.s3.ListObjectsV2(a.ctx, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: new("archive/manifests/")})).Contents) > 0
	}) {
		return errors.New("the job succeeded, and did not archive the object of its key list")
	}
	return nil
}

func probeOverridesSize(a *account) error {
	const maxJobBytes = 7000
	switch job := a.runPolicyJob(maxJobBytes); {
	case job.Status == types.JobStatusSucceeded:
		return nil
	case strings.Contains(strings.ToLower(aws.ToString(job.StatusReason)), "overrides"):
		return newRefutation("%s", *job.StatusReason)
	default:
		return newJobError(job)
	}
}

// readThroughGateway requests "logs/" + name with the credentials of caller.
func (a *account) readThroughGateway(caller aws.Config, name string) (status int, body string) {
	s := a.getStack()
	must(0, s.gatewayErr)
	return a.sendSignedRequest(caller, strings.TrimSuffix(s.gatewayURL, "/")+"/"+*s.bucket+"/logs/"+httpbinding.EscapePath(name, false))
}

// sendSignedRequest sends a GET to a function URL with the credentials of caller.
func (a *account) sendSignedRequest(caller aws.Config, url string) (status int, body string) {
	request := must(http.NewRequestWithContext(a.ctx, http.MethodGet, url, nil))
	credentials := must(caller.Credentials.Retrieve(a.ctx))
	must(0, signer.NewSigner().SignHTTP(a.ctx, credentials, request, fmt.Sprintf("%x", sha256.Sum256(nil)), "lambda", a.config.Region, time.Now()))
	return a.sendRequest(request)
}

// checkGatewayReads stores each body under its name, and compares what the gateway returns.
func (a *account) checkGatewayReads(bodiesByName map[string]string) error {
	// A failure of this ordinary key would say nothing about the others.
	if status, body := a.readThroughGateway(a.config, "listed"); status != http.StatusOK {
		return fmt.Errorf("the gateway returned %d for an ordinary key: %.200s", status, body)
	}
	for name, expected := range bodiesByName {
		a.putObject(a.getStack().bucket, "logs/"+name, expected)
		if status, body := a.readThroughGateway(a.config, name); body != expected {
			return newRefutation("key %q: status %d, %d bytes starting with %.100q", name, status, len(body), body)
		}
	}
	return nil
}

func probeFunctionURLStreaming(a *account) error {
	return a.checkGatewayReads(map[string]string{"large": strings.Repeat("x", 8<<20)})
}

func probeFunctionURLPath(a *account) error {
	return a.checkGatewayReads(map[string]string{"a//b": "slashes", "100%": "percent", "a%2Fb": "escape", "a+b": "plus", "a b": "space"})
}

func probeFunctionURLPermissions(a *account) error {
	must(0, a.checkGatewayReads(nil))
	caller := a.assumeNewRole(a.getStack().invokePolicy)
	status := 0
	if !a.waitUntil(roleTimeout, func() bool {
		if _, err := caller.Credentials.Retrieve(a.ctx); err == nil {
			status, _ = a.readThroughGateway(caller, "listed")
		}
		return status == http.StatusOK
	}) {
		if status == 0 {
			return errors.New("the caller's role could not be assumed")
		}
		return newRefutation("a role with invoke_policy gets status %d", status)
	}
	return nil
}
