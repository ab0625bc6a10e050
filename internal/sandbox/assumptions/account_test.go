package assumptions_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/quickstart"
)

const (
	pollInterval = 10 * time.Second
	// roleTimeout is longer than the two minutes that role-propagation assumes, so that other probes do not depend on it.
	roleTimeout = 5 * time.Minute
)

// cloud is what differs between the sandbox and AWS.
type cloud struct {
	config aws.Config
	// environment is that of Terraform.
	environment []string
	network     sandbox.Network
	assumeRole  func(roleARN string) aws.Config
	sleep       func(time.Duration)
	limits      assumedLimits
}

// account creates resources whose names start with name, and removes them when the test ends.
type account struct {
	cloud
	t   *testing.T
	ctx context.Context
	s3  *s3.Client
	iam *iam.Client

	name          string
	resourceCount int
	getStack      func() *stack
	// loggedBuckets and logPollCount are the state of waitForLogs.
	loggedBuckets []*string
	logPollCount  int
}

func newAccount(t *testing.T, c cloud) *account {
	a := &account{
		cloud: c, t: t, ctx: t.Context(), s3: s3.NewFromConfig(c.config), iam: iam.NewFromConfig(c.config),
		name: fmt.Sprint("archiver-test-", time.Now().Unix()),
	}
	a.getStack = sync.OnceValue(a.deployStack)
	return a
}

// formatARN returns an ARN in the caller's own partition and account.
func (a *account) formatARN(service, region, resource string) string {
	caller := must(sts.NewFromConfig(a.config).GetCallerIdentity(a.ctx, nil))
	return strings.Join([]string{"arn", strings.Split(*caller.Arn, ":")[1], service, region, *caller.Account, resource}, ":")
}

func (a *account) formatS3ARN(path string) string {
	return "arn:" + strings.Split(a.formatARN("s3", "", ""), ":")[1] + ":s3:::" + path
}

func (a *account) newResourceName() *string {
	a.resourceCount++
	return new(fmt.Sprint(a.name, "-", a.resourceCount))
}

func (a *account) addCleanup(name string, remove func(context.Context) error) {
	a.t.Cleanup(func() {
		if err := remove(context.Background()); err != nil {
			a.t.Errorf("%s may remain: %v", name, err)
		}
	})
}

func (a *account) createBucket() *string {
	name := a.newResourceName()
	must(0, quickstart.CreateBucket(a.ctx, a.s3, *name))
	a.addCleanup("bucket "+*name, func(ctx context.Context) error { return quickstart.DeleteBucket(ctx, a.s3, *name) })
	return name
}

func (a *account) enableVersioning(bucket *string) *string {
	must(a.s3.PutBucketVersioning(a.ctx, &s3.PutBucketVersioningInput{
		Bucket: bucket, VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
	}))
	// The setting takes time to propagate, during which writes get no version id.
	if !a.waitUntil(15*time.Minute, func() bool { return a.putObject(bucket, "versioning", "").VersionId != nil }) {
		must(0, fmt.Errorf("versioning of %s did not take effect", *bucket))
	}
	return bucket
}

func (a *account) putObject(bucket *string, key, body string) *s3.PutObjectOutput {
	return must(a.s3.PutObject(a.ctx, &s3.PutObjectInput{Bucket: bucket, Key: &key, Body: strings.NewReader(body)}))
}

func (a *account) hasObject(bucket *string, key string) bool {
	_, err := a.s3.HeadObject(a.ctx, &s3.HeadObjectInput{Bucket: bucket, Key: &key})
	if getResponse(err).StatusCode == http.StatusNotFound {
		return false
	}
	return must(true, err)
}

// deleteInBatch returns the error code of object in a DeleteObjects, or "" if it was deleted.
func (a *account) deleteInBatch(client *s3.Client, bucket *string, object types.ObjectIdentifier) string {
	output, err := client.DeleteObjects(a.ctx, &s3.DeleteObjectsInput{Bucket: bucket, Delete: &types.Delete{Objects: []types.ObjectIdentifier{object}}})
	if getResponse(err).StatusCode == http.StatusForbidden {
		return "AccessDenied"
	}
	if len(must(output, err).Errors) > 0 {
		return *output.Errors[0].Code
	}
	return ""
}

// createEmptyRole returns a role without permissions that principal may assume.
func (a *account) createEmptyRole(principal map[string]string) *iamtypes.Role {
	name := a.newResourceName()
	trust := iampolicy.Document{{Principal: principal, Action: []string{"sts:AssumeRole"}}}
	created := must(a.iam.CreateRole(a.ctx, &iam.CreateRoleInput{RoleName: name, AssumeRolePolicyDocument: new(trust.JSON())}))
	a.addCleanup("role "+*name, func(ctx context.Context) error {
		return getError(a.iam.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: name}))
	})
	return created.Role
}

// createRole returns the ARN of a role that principal may assume, with document as its only policy.
func (a *account) createRole(principal map[string]string, document string) string {
	role := a.createEmptyRole(principal)
	name := role.RoleName
	must(a.iam.PutRolePolicy(a.ctx, &iam.PutRolePolicyInput{RoleName: name, PolicyName: name, PolicyDocument: &document}))
	a.addCleanup("policy "+*name, func(ctx context.Context) error {
		return getError(a.iam.DeleteRolePolicy(ctx, &iam.DeleteRolePolicyInput{RoleName: name, PolicyName: name}))
	})
	return *role.Arn
}

// assumeNewRole returns the configuration of a new role that the account may assume.
func (a *account) assumeNewRole(document string) aws.Config {
	return a.assumeRole(a.createRole(map[string]string{"AWS": a.formatARN("iam", "", "root")}, document))
}

// newRoleClient returns a client that has only statements, once they have propagated to S3.
func (a *account) newRoleClient(bucket *string, statements ...iampolicy.Statement) *s3.Client {
	ready := iampolicy.Statement{Action: []string{"s3:GetBucketVersioning"}, Resource: []string{a.formatS3ARN(*bucket)}}
	client := s3.NewFromConfig(a.assumeNewRole(iampolicy.Document(append(statements, ready)).JSON()))
	var err error
	a.waitUntil(roleTimeout, func() bool {
		_, err = client.GetBucketVersioning(a.ctx, &s3.GetBucketVersioningInput{Bucket: bucket})
		return err == nil
	})
	return must(client, err)
}

// waitUntil polls isDone, and reports whether it became true before the sleeps added up to timeout.
func (a *account) waitUntil(timeout time.Duration, isDone func() bool) bool {
	for waited := time.Duration(0); !isDone(); waited += pollInterval {
		if waited >= timeout {
			return false
		}
		a.sleep(pollInterval)
	}
	return true
}

// getResponse returns the HTTP response behind err, or an empty one.
func getResponse(err error) *smithyhttp.Response {
	if failure, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && failure.Response != nil {
		return failure.Response
	}
	return &smithyhttp.Response{Response: &http.Response{}}
}
