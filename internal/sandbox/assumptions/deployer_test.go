package assumptions_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/provision"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/quickstart"
)

const apiConfiguration = `
resource "archiver_api" "main" {
  name    = var.name
  runner  = archiver_runner.main.id
  index   = archiver_bundle_index.main.id
  sources = [var.logs]
}
`

// denialPattern matches the authorization errors of AWS's services, however Terraform wraps them.
var denialPattern = regexp.MustCompile(`(?i)denied|forbidden|not\s+authorized`)

// setDefaultTag makes key the only tag of every resource in the next apply.
func (s *stack) setDefaultTag(key string) error {
	return s.workspace.Write("tags_override.tf", fmt.Sprintf("provider \"archiver\" {\ndefault_tags { tags = { %s = \"true\" } }\n}\n", key))
}

// createDeployerRole returns the ARN of a role with the published policies that names lists, once they have propagated.
// The last name must be "plan".
func (a *account) createDeployerRole(s *stack, apiID string, names ...string) string {
	role := a.createEmptyRole(map[string]string{"AWS": a.formatARN("iam", "", "root")})
	fields := strings.Split(*role.Arn, ":")
	values := strings.NewReplacer("arn:aws:", "arn:"+fields[1]+":", "123456789012", fields[4], "us-east-1", a.config.Region,
		"acme-archive/logs/", *s.bucket+"/archive/", "acme-archive", *s.bucket, "acme-logs", *s.bucket, "API_ID", apiID)
	for _, name := range names {
		policyARN, err := quickstart.AttachDeployerPolicy(a.ctx, a.iam, *role.RoleName, name, values)
		if policyARN != nil {
			a.addCleanup("policy "+*policyARN, func(ctx context.Context) error {
				return errors.Join(getError(a.iam.DetachRolePolicy(ctx, &iam.DetachRolePolicyInput{RoleName: role.RoleName, PolicyArn: policyARN})),
					getError(a.iam.DeletePolicy(ctx, &iam.DeletePolicyInput{PolicyArn: policyARN})))
			})
		}
		must(0, err)
	}
	client := iam.NewFromConfig(a.assumeRole(*role.Arn))
	var err error
	a.waitUntil(roleTimeout, func() bool {
		_, err = client.GetRole(a.ctx, &iam.GetRoleInput{RoleName: role.RoleName})
		return err == nil
	})
	must(0, err)
	a.sleep(time.Minute) // Other services can see the policies later than IAM does.
	return *role.Arn
}

// runAsRole runs terraform apply or destroy with a new session of the role.
func (a *account) runAsRole(s *stack, roleARN, command string) error {
	keys := must(a.assumeRole(roleARN).Credentials.Retrieve(a.ctx))
	workspace := s.workspace.WithEnv("AWS_ACCESS_KEY_ID="+keys.AccessKeyID, "AWS_SECRET_ACCESS_KEY="+keys.SecretAccessKey, "AWS_SESSION_TOKEN="+keys.SessionToken)
	return getError(workspace.Run(a.ctx, command, "-auto-approve"))
}

// probeDeployerPolicy updates the stack's tags and destroys it, without create-api.json. deployStack has created it with that policy.
func probeDeployerPolicy(a *account) error {
	s := a.getStack()
	err := s.deployerErr
	if err == nil {
		client := must(provision.Connect(a.ctx, a.config))
		httpAPI := must(client.FindHTTPAPI(a.ctx, "archiver-api-"+a.name))
		deployer := a.createDeployerRole(s, aws.ToString(httpAPI.ApiId), "apply-api", "apply", "plan")
		must(0, s.setDefaultTag("updated"))
		if err = a.runAsRole(s, deployer, "apply"); err == nil {
			err = a.runAsRole(s, deployer, "destroy")
		}
	}
	// err has Terraform's whole output, in which the plan precedes the errors.
	if _, diagnostics, _ := strings.Cut(fmt.Sprint(err), "\nError: "); denialPattern.MatchString(diagnostics) {
		return newRefutation("%s", diagnostics)
	}
	return err
}
