package quickstart

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
)

// maxManagedPolicySize is IAM's limit, in characters other than white space.
const maxManagedPolicySize = 6144

// AttachDeployerPolicy creates a managed policy from examples/deployer-policy/NAME.json, with values substituted for its
// placeholders, and attaches it to role. policyARN is set if the policy was created, even with an error.
func AttachDeployerPolicy(ctx context.Context, client *iam.Client, role, name string, values *strings.Replacer) (policyARN *string, err error) {
	root, err := sandbox.Checkout()
	if err != nil {
		return nil, err
	}
	published, err := os.ReadFile(filepath.Join(root, "examples", "deployer-policy", name+".json"))
	if err != nil {
		return nil, err
	}
	document := values.Replace(string(published))
	if size := len(strings.Join(strings.Fields(document), "")); size > maxManagedPolicySize {
		return nil, fmt.Errorf("%s.json has %d characters, and a managed policy can have %d", name, size, maxManagedPolicySize)
	}
	created, err := client.CreatePolicy(ctx, &iam.CreatePolicyInput{PolicyName: new(role + "-" + name), PolicyDocument: &document})
	if err != nil {
		return nil, err
	}
	_, err = client.AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{RoleName: &role, PolicyArn: created.Policy.Arn})
	return created.Policy.Arn, err
}
