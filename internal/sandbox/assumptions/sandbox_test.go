package assumptions_test

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

const guidePath = "../../../templates/guides/assumed-about-aws.md.tmpl"

func TestEveryAssumptionInTheGuideHasOneProbe(t *testing.T) {
	guide, err := os.ReadFile(guidePath)
	if err != nil {
		t.Fatal(err)
	}
	var guideIDs, probeIDs []string
	for _, row := range regexp.MustCompile("(?m)^\\| `?(.*?)`? \\|").FindAllSubmatch(guide, -1) {
		if id := string(row[1]); id != "Id" {
			guideIDs = append(guideIDs, id)
		}
	}
	for _, p := range probes {
		if (p.run == nil) == (p.prepare == nil) || slices.Contains(probeIDs, p.id) {
			t.Errorf("probe %q needs a unique id, and either run or prepare", p.id)
		}
		if !slices.Contains(guideIDs, p.id) {
			t.Errorf("probe %q has no row in %s", p.id, guidePath)
		}
		probeIDs = append(probeIDs, p.id)
	}
	for i, id := range guideIDs {
		if !slices.Contains(probeIDs, id) || slices.Index(guideIDs, id) != i {
			t.Errorf("the row that starts with %q needs a unique id, and an entry in probes", id)
		}
	}
}

func newSandboxAccount(t *testing.T, sb *sandbox.Sandbox, network sandbox.Network) *account {
	return newAccount(t, cloud{
		config: sb.Config(), environment: sb.Env(), network: network,
		limits:     assumedLimits{writesPerSecond: 1, readsPerSecond: 1, copyCounts: []int{1, 2}},
		assumeRole: func(roleARN string) aws.Config { return sb.AsRole(roleARN).Config() },
		sleep: func(duration time.Duration) {
			must(0, sb.Wait(t.Context()))
			sb.S3.Clock.Advance(duration)
		},
	})
}

func TestProbesRunAgainstTheSandbox(t *testing.T) {
	sb := sandbox.Full(t)
	otherVerdicts := map[string]string{
		// A full sandbox has no TLS, no service-linked roles, and no limit on request rates or on the size of a GET.
		"connection-reuse": doesNotHold, "service-linked-roles": doesNotHold, "partition-rates": doesNotHold, "get-size-limit": doesNotHold,
		// It does not replicate, execute queries, deliver logs or serve distributions.
		"delete-marker-replication": inconclusive, "athena-columns": inconclusive, "batch-delete-logs": inconclusive,
		"cloudwatch-access-logs": inconclusive, "cloudfront-failover": inconclusive,
	}
	t.Run("probes", func(t *testing.T) {
		for _, r := range runProbes(t, newSandboxAccount(t, sb, must(sb.Network(t.Context())))) {
			if expected := cmp.Or(otherVerdicts[r.id], holds); r.verdict != expected {
				t.Errorf("%s; expected %q", r, expected)
			}
		}
	})
	if buckets := sb.S3.Buckets(); len(buckets) > 0 {
		t.Errorf("the probes left the buckets %q", buckets)
	}
	// Each role has grants, and UnusedGrants lists none once every role is deleted.
	if grants := must(sb.UnusedGrants(t.Context())); len(grants) > 0 {
		t.Errorf("the probes left roles with the grants %q", grants)
	}
}

func TestVerdictsFollowTheBehaviourOfS3(t *testing.T) {
	for i, c := range []struct {
		probe     probe
		configure func(*s3server.Options)
		expected  string
	}{
		{probe{run: probeConnectionReuse}, func(o *s3server.Options) { o.OwnConnections, o.MaxRequestsPerConnection = true, 100 }, holds},
		{probe{run: probeConnectionReuse}, func(*s3server.Options) {}, doesNotHold},
		{probe{run: probeBatchDeleteETag}, func(o *s3server.Options) { o.IgnoreDeleteConditions = s3server.InBatches }, doesNotHold},
		{probe{run: probeAnnotationRegions}, func(o *s3server.Options) { o.NotImplemented = []s3server.Op{s3server.ListObjectAnnotations} }, doesNotHold},
		{probe{run: probeUnquotedETag}, func(o *s3server.Options) { o.NotImplemented = []s3server.Op{s3server.PutObject} }, inconclusive},
	} {
		sb := sandbox.S3TLS(t)
		sb.S3.Configure(c.configure)
		if r := c.probe.getResult(newSandboxAccount(t, sb, sandbox.Network{})); r.verdict != c.expected {
			t.Errorf("case %d: %s; expected %q", i, r, c.expected)
		}
	}
}
