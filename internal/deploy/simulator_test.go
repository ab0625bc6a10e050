package deploy

import (
	"slices"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/access"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/iamsim"
)

// parseJobRole returns the job role of a deleting policy, after edit has changed each of its statements.
func parseJobRole(t *testing.T, edit func(*iampolicy.Statement)) *access.Role {
	t.Helper()
	roles := newTestPolicy("s3://source/app/").Roles(commercialAccount)
	job := roles[slices.IndexFunc(roles, func(r StackRole) bool { return r.Purpose == "job" })]
	role := &access.Role{ARN: job.ARN(commercialAccount)}
	for _, statements := range job.Policies {
		for i := range statements {
			edit(&statements[i])
		}
		document, err := access.Parse(statements.JSON())
		if err != nil {
			t.Fatal(err)
		}
		role.Policies = append(role.Policies, document)
	}
	return role
}

// The sandbox's evaluator takes no part: each action is recorded as denied, and the simulator alone decides.
func TestSimulatorDeniesForbiddenActionsAndDetectsPlantedGrants(t *testing.T) {
	removeCondition := func(s *iampolicy.Statement) { s.Condition = nil }
	widenResources := func(s *iampolicy.Statement) {
		if s.Effect != "Deny" {
			s.Resource = append(slices.Clone(s.Resource), "*")
		}
	}
	for name, c := range map[string]struct {
		action, path string
		context      map[string]string
		plantFault   func(*iampolicy.Statement)
	}{
		"overwrite a bundle":                  {"s3:PutObject", "archive/logs/bundles/id", map[string]string{"s3:objectcreationoperation": "true"}, removeCondition},
		"delete a source without a condition": {"s3:DeleteObject", "source/app/key", nil, removeCondition},
		"rewrite the legal holds":             {"s3:PutObject", "archive/logs/state/legal-holds.json", nil, widenResources},
		"delete the legal holds":              {"s3:DeleteObject", "archive/logs/state/legal-holds.json", nil, widenResources},
		"list outside the prefix":             {"s3:ListBucket", "source", map[string]string{"s3:prefix": "other/"}, removeCondition},
	} {
		t.Run(name, func(t *testing.T) {
			simulator := iamsim.NewChecker(t)
			need := access.Need{Action: c.action, Resource: "arn:aws:s3:::" + c.path, Context: c.context}
			simulator.RecordDecision(parseJobRole(t, func(*iampolicy.Statement) {}), need, false)
			if problems := simulator.TakeProblems(); len(problems) > 0 {
				t.Errorf("problems = %q, expected none", problems)
			}
			simulator.RecordDecision(parseJobRole(t, c.plantFault), need, false)
			if problems := simulator.TakeProblems(); !strings.Contains(strings.Join(problems, "\n"), "simulator's decision = Allowed") {
				t.Errorf("with the planted fault: problems = %q, expected an allowed request", problems)
			}
		})
	}
}
