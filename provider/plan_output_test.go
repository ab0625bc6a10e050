package provider

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/must"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/terraform"
)

// openPlanReviewExample returns an initialized copy of examples/plan-review, whose buckets exist.
func (f *fixture) openPlanReviewExample() *terraform.Workspace {
	f.S3.CreateBucket("acme-logs")
	f.S3.CreateBucket("acme-archive")
	workspace := terraform.Example(f.t, "plan-review", f.Env())
	must.GetOrFail(0, workspace.SetVariables(map[string]any{"subnet_ids": f.network.SubnetIDs, "security_group_id": f.network.SecurityGroupID}))(f.t)
	must.GetOrFail(workspace.Run(f.t.Context(), "init"))(f.t)
	return workspace
}

// writeDeletingPolicies gives the example three policies that delete and expire objects. last has arguments for the
// third, which replace its defaults.
func (f *fixture) writeDeletingPolicies(workspace *terraform.Workspace, last string) {
	const arguments = `
		bundle        = { storage_class = "DEEP_ARCHIVE" }
		delete_source = true
		retention     = { expire_after = "7y" }`
	var added string
	for _, name := range []string{"web", "db"} {
		added += fmt.Sprintf(`
			resource "archiver_policy" %[1]q {
				name     = "%[1]s-logs"
				runner   = archiver_runner.main.id
				index    = archiver_bundle_index.main.id
				source   = "s3://acme-logs/%[1]s/"
				select   = { min_age = "90d" }
				schedule = "cron(0 3 * * ? *)"%s
			}`, name, arguments)
	}
	must.GetOrFail(0, workspace.Write("more.tf", added+"\n"))(f.t)
	must.GetOrFail(0, workspace.Write("override.tf", fmt.Sprintf("resource \"archiver_policy\" \"app\" {%s\n}\nresource \"archiver_policy\" \"db\" {\n%s\n}\n", arguments, last)))(f.t)
}

func TestFirstPlanOfThreePoliciesIsUnder400LinesAndHasEveryStatement(t *testing.T) {
	f := newFixture(t)
	workspace := f.openPlanReviewExample()
	f.writeDeletingPolicies(workspace, "")
	printed := must.GetOrFail(workspace.Run(t.Context(), "plan", "-out=plan.tfplan"))(t)
	lineCount := strings.Count(printed, "\n")
	t.Logf("the plan has %d lines", lineCount)
	if lineCount >= 400 {
		t.Errorf("expected fewer than 400 lines:\n%s", printed)
	}
	f.assertNotContains("the plan", printed, "Retention is shortened", "2555")

	var plan struct {
		ResourceChanges []struct {
			Address string
			Change  struct {
				After struct {
					Permissions  map[string]string
					IAMDocuments map[string]string `json:"iam_documents"`
				}
			}
		} `json:"resource_changes"`
	}
	must.GetOrFail(0, json.Unmarshal([]byte(must.GetOrFail(workspace.Run(t.Context(), "show", "-json", "plan.tfplan"))(t)), &plan))(t)
	documentCount := 0
	for _, resource := range plan.ResourceChanges {
		for name, text := range resource.Change.After.IAMDocuments {
			documentCount++
			var document struct{ Statement []json.RawMessage }
			must.GetOrFail(0, json.Unmarshal([]byte(text), &document))(t)
			lines := strings.Split(resource.Change.After.Permissions[name], "\n")
			if f.assertContains("the plan", printed, lines...); len(lines) != len(document.Statement) || lines[0] == "" {
				t.Errorf("%s of %s has %d statements and the lines %q", name, resource.Address, len(document.Statement), lines)
			}
		}
	}
	if expected := 3*8 + 2; documentCount != expected {
		t.Errorf("the plan's JSON has %d documents, expected %d", documentCount, expected)
	}
	f.assertContains("the saved plan", must.GetOrFail(workspace.Run(t.Context(), "show", "plan.tfplan"))(t), "Deletion is switched on", "404 Not Found for those keys")
}

func TestExamplePolicyCheckReadsThePlanJSON(t *testing.T) {
	f := newFixture(t)
	workspace := f.openPlanReviewExample()
	checkPlan := func(arguments string) (string, error) {
		f.writeDeletingPolicies(workspace, arguments)
		must.GetOrFail(workspace.Run(t.Context(), "plan", "-out=plan.tfplan"))(t)
		check := exec.CommandContext(t.Context(), "jq", "-r", "-f", "../examples/plan-check/check.jq")
		check.Stdin = strings.NewReader(must.GetOrFail(workspace.Run(t.Context(), "show", "-json", "plan.tfplan"))(t))
		output, err := check.CombinedOutput()
		return string(output), err
	}
	if output, err := checkPlan(""); err != nil {
		t.Errorf("a compliant plan fails: %v\n%s", err, output)
	}
	output, err := checkPlan(`
		source               = "s3://acme-db/"
		select               = { min_age = "2 weeks" }
		inspect_every_object = false
		retention            = { expire_after = "6mo" }`)
	if err == nil {
		t.Error("a plan with violations passes")
	}
	f.assertContains("the violations", output, "archiver_policy.db: it deletes objects that are less than 30 days old", "only a sample", "less than a year",
		"job.source may delete in a whole bucket: arn:aws:s3:::acme-db/*")
	f.assertNotContains("the violations", output, "archiver_policy.app", "archiver_policy.web")

	output, _ = checkPlan(`previous_names = ["database"]`)
	f.assertContains("the violations", output, "archiver_policy.db", `archived under the name "database"`)

	// A key that the same apply creates makes job.source unknown.
	must.GetOrFail(0, workspace.Write("key.tf", `resource "terraform_data" "key" {}`))(t)
	output, err = checkPlan(`
		source          = "s3://acme-db/"
		source_kms_keys = ["arn:aws:kms:us-east-1:111122223333:key/${terraform_data.key.id}"]`)
	if err == nil {
		t.Error("a plan with an unknown document passes")
	}
	f.assertContains("the violations", output, "archiver_policy.db: its iam_documents are not known until apply")
}

func TestEffectivePolicyHasEveryDefault(t *testing.T) {
	f := newFixture(t)
	s := f.newSession()
	plan := func(arguments string) string {
		return s.requireSuccess(s.planResource(absentResource("policy"), s.policyArguments(), arguments)).formatAttribute("effective_policy")
	}
	f.assertContains("the defaults", plan(""), "archive:s3://archive/logs/", "min_age_seconds:2592000", "inspect_every_object:true", "workers:1",
		"bundle:map[auto_extract:false format:tar.zst objects:100000 size_bytes:200000000 storage_class:GLACIER]", "threshold_bytes:64000000",
		"retention:map[expires:false legal_holds:[] transitions:[]]", "prune_schedule:cron(30 4 * * ? *)", "schedule_timezone:UTC", "memory_mib:2048", "disk_gib:20")
	f.assertContains("every argument", plan(everyPolicyArgument), "max_size_bytes:1048576", "modified_before:2026-06-01T00:00:00Z", "storage_class:DEEP_ARCHIVE",
		"expire_after_seconds:220752000", "object_lock:map[for_seconds:31536000 mode:GOVERNANCE]", "max_gap_seconds:172800", "sample:0.01",
		"alarm_no_success_for_seconds:345600", "delete_after_seconds:604800", "tags:map[tier:cold & <old>]")

	// A setting that effective_policy lacks would escape every policy check.
	attributes := schemaPaths(newEffectivePolicyAttribute().GetType().TerraformType(t.Context()), "")
	for _, field := range jsonPaths(reflect.TypeFor[policy.Policy](), "") {
		isPresent := slices.ContainsFunc([]string{"", "_seconds", "_bytes"}, func(unit string) bool { return slices.Contains(attributes, field+unit) })
		if !isPresent && field != ".from_list" && field != ".allow_unchecked_files" {
			t.Errorf("effective_policy lacks %s", field)
		}
	}
}

func TestWarningsAttributeDescribesTheChangeAndCausesNoOther(t *testing.T) {
	f := newFixture(t)
	base := []string{f.newSession().policyArguments(), "source = \"s3://created-later/app/\"\ndelete_source = true"}
	plan := func(prior resourceResult, arguments ...string) resourceResult {
		s := f.newSession()
		return s.requireSuccess(s.planResource(prior, slices.Concat(base, arguments)...))
	}
	created := plan(absentResource("policy"), "tags = unknown")
	f.assertContains("the diagnostics", created.formatWarnings(), "Bucket not found")
	f.assertContains("warnings", created.formatAttribute("warnings"), "Deletion is switched on:", "404")

	// Terraform plans again at apply, when the same apply may have created the bucket.
	f.S3.CreateBucket("created-later")
	applied := plan(absentResource("policy"))
	if !applied.getAttribute("warnings").Equal(created.getAttribute("warnings")) {
		t.Errorf("warnings changes from %s to %s at apply", created.formatAttribute("warnings"), applied.formatAttribute("warnings"))
	}
	if !plan(applied).value.Equal(applied.value) {
		t.Error("the plan after an apply is not empty")
	}
	for arguments, expected := range map[string]string{
		`schedule = "rate(1 day)"`:    "map[]",
		`tags = unknown`:              "<nil>",
		`select = unknown`:            "<nil>",
		`select = { min_age = "7d" }`: "map[The selection is widened:",
	} {
		if actual := plan(applied, arguments).formatAttribute("warnings"); !strings.HasPrefix(actual, expected) {
			t.Errorf("with %s, warnings = %s, expected %s", arguments, actual, expected)
		}
	}
	f.assertContains("warnings", plan(plan(applied, `retention = { expire_after = "7y" }`), expiresAfterOneYear).formatAttribute("warnings"), "falls from 7y to 1y")
}

// The index is unknown if the same apply creates its bucket or its KMS key. Terraform fails the apply if warnings then changes.
func TestCostWarningIsTheSameOnceTheIndexIsKnown(t *testing.T) {
	f := newFixture(t)
	base := f.newSession().policyArguments()
	for _, arguments := range []string{
		`bundle = { storage_class = "STANDARD", format = "tar" }`,
		"bundle = { storage_class = \"DEEP_ARCHIVE\" }\nretention = { expire_after = \"45d\" }",
	} {
		getWarnings := func(index string) string {
			s := f.newSession()
			return s.requireSuccess(s.planResource(absentResource("policy"), base, "delete_source = true", arguments, index)).formatAttribute("warnings")
		}
		atPlan, atApply := getWarnings("index = unknown"), getWarnings("")
		if f.assertContains("warnings", atApply, "cost more than it saves"); atPlan != atApply {
			t.Errorf("with %s, warnings changes from %s to %s at apply", arguments, atPlan, atApply)
		}
	}
}
