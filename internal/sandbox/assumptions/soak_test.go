//go:build soak

package assumptions_test

import (
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
)

// The sandbox has no cache policies, so it can plan what probeCloudFrontFailover applies, but not apply it.
func TestSoakSiteTargetsPlanTheDistributionWithoutJobs(t *testing.T) {
	sb := sandbox.Full(t)
	workspace, _ := newSandboxAccount(t, sb, must(sb.Network(t.Context()))).initSiteWorkspace()
	plan := must(workspace.Run(t.Context(), append([]string{"plan"}, siteTargets...)...))
	for text, isExpected := range map[string]bool{
		"aws_cloudfront_distribution.site will be created": true, "archiver_gateway.site will be created": true,
		"+ gateway_url": true, "+ site_url": true, "archiver_runner.main will be created": false, "archiver_policy.site will be created": false,
	} {
		if strings.Contains(plan, text) != isExpected {
			t.Errorf("plan contains %q = %t; expected %t:\n%s", text, !isExpected, isExpected, plan)
		}
	}
}
