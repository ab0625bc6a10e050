package provision

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
)

// listGrants returns each effect, action, resource and condition of documents as one sorted line.
func listGrants(documents []iampolicy.Document) []string {
	var grants []string
	for _, statement := range slices.Concat(documents...) {
		for _, resource := range statement.Resource {
			grants = append(grants, fmt.Sprint(statement.Effect, statement.Action, resource, statement.Condition))
		}
	}
	slices.Sort(grants)
	return grants
}

func newRoleWithResources(resourceCount int) Role {
	var resources []string
	for i := range resourceCount {
		resources = append(resources, fmt.Sprintf("arn:aws:s3:::archive/%0280d/*", i))
	}
	return Role{Name: "job", Policies: map[string]iampolicy.Document{
		"archive":    {iampolicy.AllowCreating("Create", resources), {Effect: "Deny", Action: []string{"s3:DeleteObject"}, Resource: resources[:1]}},
		"operations": {{Action: []string{"sns:Publish"}, Resource: []string{"topic"}}},
	}}
}

func TestLongDocumentsMoveToManagedPoliciesWithTheSameGrants(t *testing.T) {
	for resourceCount, expectedManagedCount := range map[int]int{20: 0, 60: 4} {
		role := newRoleWithResources(resourceCount)
		inline, managed := role.distributePolicies()
		if err := role.CheckSize(); err != nil || len(managed) != expectedManagedCount {
			t.Errorf("%d resources: %d managed policies, expected %d; error = %v", resourceCount, len(managed), expectedManagedCount, err)
		}
		if !slices.Equal(listGrants(slices.AppendSeq(managed, maps.Values(inline))), listGrants(slices.Collect(maps.Values(role.Policies)))) {
			t.Errorf("%d resources: the distributed grants differ from the role's", resourceCount)
		}
		if !strings.Contains(inline["archive"].JSON(), "Deny") {
			t.Errorf("%d resources: the Deny statement is not inline", resourceCount)
		}
	}
}

func TestDocumentsOverEveryLimitAreRejected(t *testing.T) {
	if err := newRoleWithResources(200).CheckSize(); !strings.Contains(fmt.Sprint(err), "shorter prefixes") {
		t.Errorf("CheckSize() = %v, expected a size error", err)
	}
}
