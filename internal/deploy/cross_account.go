package deploy

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
)

// maxBucketPolicyBytes is S3's limit on a bucket's policy.
const maxBucketPolicyBytes = 20 << 10

// CrossAccount converts the roles' grants on other accounts' resources into resource policies, keyed by the ARN of the
// bucket, key or topic. owners maps bucket names to account ids.
func (roles Roles) CrossAccount(a iampolicy.Account, owners map[string]string) map[string]string {
	grantsByHolder := map[string][]sharedGrant{}
	for _, role := range roles {
		for _, name := range slices.Sorted(maps.Keys(role.Policies)) {
			for _, statement := range role.Policies[name] {
				for _, resource := range statement.Resource {
					if holder, owner := findPolicyResource(resource, owners); owner != "" && owner != a.ID {
						statement.Resource = []string{resource}
						grantsByHolder[holder] = addGrant(grantsByHolder[holder], statement, role.ARN(a))
					}
				}
			}
		}
	}
	texts := map[string]string{}
	for holder, grants := range grantsByHolder {
		var document iampolicy.Document
		for _, grant := range mergeResources(grants) {
			document = append(document, buildResourceStatement(a, grant.statement, grant.roleARNs))
		}
		texts[holder] = document.JSON()
	}
	return texts
}

// CheckBucketPolicySizes rejects a result of CrossAccount with a document that no bucket can hold.
func CheckBucketPolicySizes(policies map[string]string) error {
	for _, holder := range slices.Sorted(maps.Keys(policies)) {
		if size := len(policies[holder]); size > maxBucketPolicyBytes && iampolicy.ParseARN(holder).Service == "s3" {
			return fmt.Errorf("the statements for %s have %d bytes, and S3 limits a bucket policy to %d: use shorter prefixes, "+
				"or remove expected_bucket_owner and write a bucket policy that admits role_arns to the whole prefixes", holder, size, maxBucketPolicyBytes)
		}
	}
	return nil
}

// sharedGrant is a statement and the roles that have it.
type sharedGrant struct {
	statement iampolicy.Statement
	roleARNs  []string
}

// addGrant adds statement, which has one resource, for roleARN. Roles share an identical S3 statement, so that a bucket
// policy has each ARN once.
func addGrant(grants []sharedGrant, statement iampolicy.Statement, roleARN string) []sharedGrant {
	i := slices.IndexFunc(grants, func(grant sharedGrant) bool { return reflect.DeepEqual(grant.statement, statement) })
	if i < 0 || iampolicy.ParseARN(statement.Resource[0]).Service != "s3" {
		return append(grants, sharedGrant{statement, []string{roleARN}})
	}
	grants[i].roleARNs = append(grants[i].roleARNs, roleARN)
	return grants
}

// mergeResources merges the grants that differ only in their resources.
func mergeResources(grants []sharedGrant) (merged []sharedGrant) {
	for _, grant := range grants {
		i := slices.IndexFunc(merged, func(other sharedGrant) bool {
			other.statement.Resource = grant.statement.Resource
			return reflect.DeepEqual(other, grant)
		})
		if i < 0 {
			merged = append(merged, grant)
		} else {
			merged[i].statement.Resource = append(merged[i].statement.Resource, grant.statement.Resource...)
		}
	}
	return merged
}

// findPolicyResource returns the ARN of the bucket, key or topic whose policy governs resource, and its account id.
func findPolicyResource(resource string, bucketOwners map[string]string) (holder, owner string) {
	parsed := iampolicy.ParseARN(resource)
	if parsed.Service != "s3" {
		return resource, parsed.AccountID
	}
	parsed.Resource, _, _ = strings.Cut(parsed.Resource, "/")
	return parsed.String(), bucketOwners[parsed.Resource]
}

// buildResourceStatement converts s into a resource policy statement for roleARNs. They are named in a condition: as a
// principal, a role would have to exist first, and the grant would lapse if it were recreated.
func buildResourceStatement(a iampolicy.Account, s iampolicy.Statement, roleARNs []string) iampolicy.Statement {
	resources := s.Resource
	condition := iampolicy.Condition{"ArnEquals": {"aws:PrincipalArn": roleARNs}}
	maps.Copy(condition, s.Condition)
	if iampolicy.ParseARN(resources[0]).Service == "kms" {
		// In a key policy, this means the key itself.
		resources = []string{"*"}
	}
	granted := iampolicy.Statement{Effect: s.Effect, Principal: map[string]string{"AWS": a.IAMARN("root")}, Action: s.Action, Resource: resources, Condition: condition}
	// SNS demands that every statement of a topic's policy has an id of its own, whichever roles' grants are merged.
	sum := sha256.Sum256([]byte(iampolicy.EncodeJSON(granted)))
	granted.Sid = fmt.Sprintf("Archiver%s%x", s.Sid, sum[:4])
	return granted
}

// mapBucketOwners maps the bucket of each of locations to owner, and the archive's bucket to its expected owner, if set.
func (i IndexID) mapBucketOwners(locations []address.Address, owner string) map[string]string {
	owners := map[string]string{}
	for _, location := range locations {
		owners[location.Bucket()] = owner
	}
	if i.ExpectedBucketOwner != "" {
		owners[i.Address.Bucket()] = i.ExpectedBucketOwner
	}
	return owners
}
