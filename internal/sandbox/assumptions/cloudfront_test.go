package assumptions_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/terraform"
)

const siteKey, siteBody = "site/page", "page body"

// siteTargets select the distribution, the gateway and the index of examples/read-through, without its runner and policy.
var siteTargets = []string{"-target=aws_lambda_permission.invoke_url", "-target=aws_lambda_permission.invoke_function"}

// initSiteWorkspace configures examples/read-through for a new bucket, whose only object is siteKey.
func (a *account) initSiteWorkspace() (workspace *terraform.Workspace, bucket *string) {
	workspace, bucket = terraform.Example(a.t, "read-through", a.environment), a.createBucket()
	a.putObject(bucket, siteKey, siteBody)
	must(0, errors.Join(workspace.Write("probe.tf", `output "gateway_url" { value = archiver_gateway.site.url }`), workspace.SetVariables(map[string]any{
		"name": a.name + "-site", "bucket": *bucket, "prefix": "site/", "archive": "s3://" + *bucket + "/archive/",
		"subnet_ids": a.network.SubnetIDs, "security_group_id": a.network.SecurityGroupID,
	})))
	must(workspace.Run(a.ctx, "init"))
	return workspace, bucket
}

// probeCloudFrontFailover adds no bucket policy, so S3 answers CloudFront with 403 and only the gateway can return the object.
func probeCloudFrontFailover(a *account) error {
	// An emulator returns a domain under cloudfront.net that it does not serve, and that no test may request.
	if a.config.BaseEndpoint != nil {
		return fmt.Errorf("the endpoint %s serves no CloudFront distributions", *a.config.BaseEndpoint)
	}
	workspace, bucket := a.initSiteWorkspace()
	a.addCleanup("resources named "+a.name+"-site", func(ctx context.Context) error { return getError(workspace.Run(ctx, "destroy", "-auto-approve")) })
	must(workspace.Run(a.ctx, append([]string{"apply", "-auto-approve"}, siteTargets...)...))
	getURL := func(output string) string {
		return strings.TrimSuffix(must(workspace.Run(a.ctx, "output", "-raw", output)), "/") + "/"
	}
	return a.checkFailover(getURL("gateway_url")+*bucket+"/"+siteKey, getURL("site_url")+siteKey)
}

// checkFailover expects an anonymous request for siteURL to return what a signed request for gatewayURL returns.
func (a *account) checkFailover(gatewayURL, siteURL string) error {
	status, body := a.sendSignedRequest(a.config, gatewayURL)
	if body != siteBody {
		return fmt.Errorf("the gateway returned %d for a direct request: %.200s", status, body)
	}
	if a.waitUntil(roleTimeout, func() bool {
		status, body = a.sendRequest(must(http.NewRequestWithContext(a.ctx, http.MethodGet, siteURL, nil)))
		return body == siteBody
	}) {
		return nil
	}
	if status >= http.StatusInternalServerError {
		return fmt.Errorf("the distribution returned %d: %.200s", status, body)
	}
	return newRefutation("the distribution returned %d: %.200s", status, body)
}
