package provider

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/apigatewayv2"
	apitypes "github.com/aws/aws-sdk-go-v2/service/apigatewayv2/types"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/image"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/must"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/quickstart"
)

// createDeployerRole creates a role with the published policies that names lists, and returns the provider arguments
// for its credentials. An empty apiID leaves the placeholder API_ID as it is.
func (f *fixture) createDeployerRole(role, apiID string, names ...string) string {
	t, ctx := f.t, f.t.Context()
	const trust = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sts:AssumeRole","Principal":{"AWS":"*"}}]}`
	must.GetOrFail(f.newIAMClient().CreateRole(ctx, &iam.CreateRoleInput{RoleName: &role, AssumeRolePolicyDocument: new(trust)}))(t)
	values := strings.NewReplacer("123456789012", f.Account, "acme-archive", "archive", "acme-logs", "source", "INDEX", "logs", "API_ID", cmp.Or(apiID, "API_ID"))
	for _, name := range names {
		must.GetOrFail(quickstart.AttachDeployerPolicy(ctx, f.newIAMClient(), role, name, values))(t)
	}
	keys := must.GetOrFail(f.AsRole(role).Config().Credentials.Retrieve(ctx))(t)
	return fmt.Sprintf("access_key = %q\nsecret_key = %q", keys.AccessKeyID, keys.SecretAccessKey)
}

func TestPublishedDeployerPoliciesAllowPlanApplyUpdateAndDestroy(t *testing.T) {
	f := newFixture(t)
	f.HoldJobs()
	f.createGlueDatabase("lake")
	f.commitBundle()
	plannerArguments, creatorArguments := f.createDeployerRole("planner", "", "plan"), f.createDeployerRole("creator", "", "plan", "apply", "apply-api", "create-api")

	type step struct {
		typeName, create, update string
		state                    resourceResult
	}
	s := f.newSession(creatorArguments)
	runner, index := s.planResource(absentResource("runner"), runnerArguments), s.planResource(absentResource("bundle_index"), indexArguments)
	// This source needs managed policies.
	deepSource := fmt.Sprintf(`source = "s3://source/%s"`, strings.Repeat(strings.Repeat("d", 399)+"/", 2))
	steps := []*step{
		{typeName: "bundle_index", create: strings.Replace(indexArguments, "name", "catalog = { glue_database = \"lake\" }\nname", 1), update: "point_in_time_recovery = true"},
		{typeName: "runner", create: strings.Replace(runnerArguments, `"registry.invalid/archiver:1"`, "null", 1), update: "max_vcpus = 8\nlog_retention_days = 0"},
		{
			typeName: "policy", create: buildPolicyArguments(runner, index) + "\nalarms = {}\nretention = { legal_holds = [\"audit/\"] }",
			update: deepSource + "\ndelete_source = true\nprune_schedule = \"rate(2 days)\"\nretention = null",
		},
		{typeName: "restore", create: buildRestoreArguments(runner, index) + "\nprefixes = [\"s3://source/app/\"]", update: "vcpu = 2"},
		{typeName: "api", create: f.newSession().apiArguments(), update: "max_requests_per_second = 5\nallow_delete = true"},
		{typeName: "gateway", create: buildGatewayArguments(index) + "\nmax_concurrency = 5", update: "allow_list = true\nmax_concurrency = null"},
	}
	const firstTags, secondTags = `tags = { team = "data" }`, `tags = { owner = "platform" }`
	for _, step := range steps {
		step.state = s.applyResource(absentResource(step.typeName), step.create, firstTags)
	}
	planner := f.newSession(plannerArguments)
	for _, step := range steps {
		refreshed := planner.requireSuccess(planner.refreshResource(step.state))
		if planned := planner.requireSuccess(planner.planResource(refreshed, step.create, firstTags)); !planned.value.Equal(refreshed.value) || planned.formatWarnings() != "" {
			t.Errorf("the second plan of the %s is not empty: %s", step.typeName, planned.formatWarnings())
		}
		// terraform query reads each resource as an import does.
		planner.requireSuccess(planner.importByID(absentResource(step.typeName), step.state.formatAttribute("name")))
	}
	f.runner = image.Runner("a newer runner")
	s = f.newSession(f.createDeployerRole("deployer", *f.getHTTPAPIID(), "plan", "apply", "apply-api"))
	f.changeAPIRoutes()
	for _, step := range steps {
		step.state = s.applyResource(step.state, step.create, step.update, secondTags)
		if drift := s.requireSuccess(s.refreshResource(step.state)).formatAttribute("drift"); drift != "[]" {
			t.Errorf("the updated %s has the drift %s", step.typeName, drift)
		}
	}
	f.assertContains("the account", fmt.Sprint(f.listAWSResources()), ".overflow.")
	for _, step := range slices.Backward(steps) {
		s.requireSuccess(s.destroyResource(step.state))
	}
	if after, denied := f.listAWSResources(), f.Denials(); !slices.Equal(after, []string{"role creator", "role deployer", "role planner"}) || len(denied) > 0 {
		t.Errorf("the destroy left %q, and the roles were denied %v", after, denied)
	}

	f.assertContains("the planner's apply", planner.tryApply(absentResource("runner"), runnerArguments).formatErrors(), "not authorized")
	_, err := iam.NewFromConfig(f.AsRole("deployer").Config()).DeleteRole(t.Context(), &iam.DeleteRoleInput{RoleName: new("planner")})
	f.assertContains("the deployer's delete of another role", fmt.Sprint(err), "not authorized")
}

func getError[T any](_ T, err error) error { return err }

// changeAPIRoutes makes a route of the account's HTTP API public and adds another, which an apply must both undo.
func (f *fixture) changeAPIRoutes() {
	t, ctx, id := f.t, f.t.Context(), f.getHTTPAPIID()
	route := must.GetOrFail(f.apiGateway().GetRoutes(ctx, &apigatewayv2.GetRoutesInput{ApiId: id}))(t).Items[0]
	must.GetOrFail(f.apiGateway().UpdateRoute(ctx, &apigatewayv2.UpdateRouteInput{ApiId: id, RouteId: route.RouteId, AuthorizationType: apitypes.AuthorizationTypeNone}))(t)
	must.GetOrFail(f.apiGateway().CreateRoute(ctx, &apigatewayv2.CreateRouteInput{ApiId: id, RouteKey: new("GET /extra")}))(t)
}

func TestPublishedDeployerPoliciesProtectOtherAPIsAndTables(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	f.createDeployerRole("creator", "", "plan", "apply", "apply-api", "create-api")
	f.createDeployerRole("deployer", "a1b2c3d4e5", "plan", "apply", "apply-api")
	otherAPI := &apigatewayv2.CreateApiInput{Name: new("shop"), ProtocolType: apitypes.ProtocolTypeHttp}
	id := must.GetOrFail(f.apiGateway().CreateApi(ctx, otherAPI))(t).ApiId
	routeID := must.GetOrFail(f.apiGateway().CreateRoute(ctx, &apigatewayv2.CreateRouteInput{ApiId: id, RouteKey: new("GET /cart")}))(t).RouteId
	apiARN, stage := new("arn:aws:apigateway:us-east-1::/apis/"+*id), new("$default")

	for _, role := range []string{"creator", "deployer"} {
		apis, tables := apigatewayv2.NewFromConfig(f.AsRole(role).Config()), glue.NewFromConfig(f.AsRole(role).Config())
		for name, err := range map[string]error{
			"create an API":        getError(apis.CreateApi(ctx, otherAPI)),
			"disable an API":       getError(apis.UpdateApi(ctx, &apigatewayv2.UpdateApiInput{ApiId: id, DisableExecuteApiEndpoint: new(true)})),
			"add a public route":   getError(apis.CreateRoute(ctx, &apigatewayv2.CreateRouteInput{ApiId: id, RouteKey: new("GET /")})),
			"retarget a route":     getError(apis.UpdateRoute(ctx, &apigatewayv2.UpdateRouteInput{ApiId: id, RouteId: routeID, Target: new("integrations/abc")})),
			"delete a route":       getError(apis.DeleteRoute(ctx, &apigatewayv2.DeleteRouteInput{ApiId: id, RouteId: routeID})),
			"read authorizers":     getError(apis.GetAuthorizers(ctx, &apigatewayv2.GetAuthorizersInput{ApiId: id})),
			"delete an authorizer": getError(apis.DeleteAuthorizer(ctx, &apigatewayv2.DeleteAuthorizerInput{ApiId: id, AuthorizerId: new("abc")})),
			"update a stage":       getError(apis.UpdateStage(ctx, &apigatewayv2.UpdateStageInput{ApiId: id, StageName: stage, AutoDeploy: new(true)})),
			"delete a stage":       getError(apis.DeleteStage(ctx, &apigatewayv2.DeleteStageInput{ApiId: id, StageName: stage})),
			"delete an API":        getError(apis.DeleteApi(ctx, &apigatewayv2.DeleteApiInput{ApiId: id})),
			"untag an API":         getError(apis.UntagResource(ctx, &apigatewayv2.UntagResourceInput{ResourceArn: apiARN, TagKeys: []string{"team"}})),
			"untag a domain name": getError(apis.UntagResource(ctx, &apigatewayv2.UntagResourceInput{
				ResourceArn: new("arn:aws:apigateway:us-east-1::/domainnames/example.com"), TagKeys: []string{"team"},
			})),
			"read a table":   getError(tables.GetTable(ctx, &glue.GetTableInput{DatabaseName: new("lake"), Name: new("orders")})),
			"delete a table": getError(tables.DeleteTable(ctx, &glue.DeleteTableInput{DatabaseName: new("lake"), Name: new("logs_raw")})),
		} {
			f.assertContains(role+": "+name, fmt.Sprint(err), "not authorized")
		}
	}

	// Only create-api.json, which cannot name the API's id, allows these.
	apis := apigatewayv2.NewFromConfig(f.AsRole("deployer").Config())
	for name, err := range map[string]error{
		"add an IAM route":   getError(apis.CreateRoute(ctx, &apigatewayv2.CreateRouteInput{ApiId: id, RouteKey: new("GET /iam"), AuthorizationType: apitypes.AuthorizationTypeAwsIam})),
		"add an integration": getError(apis.CreateIntegration(ctx, &apigatewayv2.CreateIntegrationInput{ApiId: id, IntegrationType: apitypes.IntegrationTypeAwsProxy})),
		"add a stage":        getError(apis.CreateStage(ctx, &apigatewayv2.CreateStageInput{ApiId: id, StageName: stage})),
		"tag an API":         getError(apis.TagResource(ctx, &apigatewayv2.TagResourceInput{ResourceArn: apiARN, Tags: map[string]string{"team": "data"}})),
	} {
		f.assertContains(name, fmt.Sprint(err), "not authorized")
	}
}
