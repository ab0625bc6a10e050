package provider

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/must"
)

// The state file is the first release's, with one resource of each type, and must never be regenerated. The AWS
// resources are this version's, without the prune job that the release did not create.
func TestFirstReleasePlansOnlyTheChangesThatTheChangelogNames(t *testing.T) {
	f := newFixture(t)
	f.HoldJobs()
	ctx, workspace := t.Context(), f.openPlanReviewExample()
	must.GetOrFail(0, workspace.Write("main.tf", string(must.GetOrFail(os.ReadFile("testdata/first-release.tf"))(t))))(t)
	must.GetOrFail(0, workspace.Write("override.tf", `resource "archiver_policy" "app" { `+noPruneJob+" }"))(t)
	must.GetOrFail(workspace.Run(ctx, "apply", "-auto-approve"))(t)
	must.GetOrFail(0, workspace.Write("override.tf", ""))(t)
	expected := append(f.listAWSResources(), "definition archiver-prune-app-logs", "role archiver-prune-app-logs-us-east-1", "schedule app-logs-prune")
	slices.Sort(expected)
	must.GetOrFail(0, workspace.Write("terraform.tfstate", strings.NewReplacer(
		"123456789012", f.Account, "sg-f832be82ede385b8c", f.network.SecurityGroupID,
		"subnet-56054a118a2d864e4", f.network.SubnetIDs[0], "subnet-e97dcac173abe9b33", f.network.SubnetIDs[1],
	).Replace(string(must.GetOrFail(os.ReadFile("testdata/first-release.tfstate.json"))(t)))))(t)
	must.GetOrFail(workspace.Run(ctx, "plan", "-out=plan.tfplan"))(t)

	var plan struct {
		ResourceChanges []struct {
			Address string
			Change  struct {
				Actions       []string
				Before, After map[string]json.RawMessage
			}
		} `json:"resource_changes"`
	}
	must.GetOrFail(0, json.Unmarshal([]byte(must.GetOrFail(workspace.Run(ctx, "show", "-json", "plan.tfplan"))(t)), &plan))(t)
	_, section, _ := strings.Cut(string(must.GetOrFail(os.ReadFile("../CHANGELOG.md"))(t)), "The first plan after the upgrade")
	section, _, _ = strings.Cut(section, "\n\n#")
	named := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^ *\\| `(archiver_\\w+)` \\|(.*)").FindAllStringSubmatch(section, -1) {
		named[row[1]] = row[2]
	}
	if len(plan.ResourceChanges) != 5 {
		t.Fatalf("the plan has %d resources, expected 5", len(plan.ResourceChanges))
	}
	for _, resource := range plan.ResourceChanges {
		if actions := fmt.Sprint(resource.Change.Actions); actions != "[update]" && actions != "[no-op]" {
			t.Errorf("the plan has the actions %s for %s", actions, resource.Address)
		}
		typeName, _, _ := strings.Cut(resource.Address, ".")
		for name, before := range resource.Change.Before {
			// An unknown value is absent from After.
			if after := resource.Change.After[name]; string(after) != string(before) && name != "drift" && !strings.Contains(named[typeName], "`"+name+"`") {
				t.Errorf("%s.%s changes from %.200s to %.200s, which the changelog does not name", resource.Address, name, before, after)
			}
		}
	}
	must.GetOrFail(workspace.Run(ctx, "apply", "plan.tfplan"))(t)
	must.GetOrFail(workspace.Run(ctx, "plan", "-detailed-exitcode"))(t)
	if actual := f.listAWSResources(); !slices.Equal(actual, expected) {
		t.Errorf("the account has %q, expected %q", actual, expected)
	}
}

// In the first release's state, a policy without retention has a null prune_schedule and no prune role.
func TestFirstReleasePolicyWithExternalRoleUpgradesWithoutIAMAccess(t *testing.T) {
	f := newFixture(t)
	deployerArguments := f.createDeployerRole("deployer", "", "plan", "apply")
	const denyReadingRoles = `{"Version":"2012-10-17","Statement":[{"Effect":"Deny","Action":"iam:GetRole","Resource":"*"}]}`
	must.GetOrFail(f.newIAMClient().PutRolePolicy(t.Context(), &iam.PutRolePolicyInput{RoleName: new("deployer"), PolicyName: new("deny"), PolicyDocument: new(denyReadingRoles)}))(t)
	arguments := []string{f.newSession().applyIndex(), noPruneJob, fmt.Sprintf(`job_role_arn = "arn:aws:iam::%s:role/archiver-external"`, f.Account)}

	s := f.newSession(deployerArguments)
	released := s.applyResource(absentResource("policy"), arguments...)
	values := unwrapValue[map[string]tftypes.Value](released.value)
	values["prune_schedule"] = tftypes.NewValue(tftypes.String, nil)
	released.value = tftypes.NewValue(released.value.Type(), values)

	s.applyResource(s.requireSuccess(s.refreshResource(released)), arguments...)
	if denied := f.Denials(); len(denied) > 0 {
		t.Errorf("the deployer was denied %v", denied)
	}
}
