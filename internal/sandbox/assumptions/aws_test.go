//go:build aws

package assumptions_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/quickstart"
)

func TestAWSAssumptions(t *testing.T) {
	config, network := quickstart.LoadTestAccount(t)
	results := runProbes(t, newAccount(t, cloud{
		config: config, environment: os.Environ(), network: network, sleep: time.Sleep,
		// The copies make 4 GiB and then 5,124 GiB, which exceeds both 5 TB and 5 TiB.
		limits: assumedLimits{writesPerSecond: 3500, readsPerSecond: 5500, copyCounts: []int{512, 1281}},
		assumeRole: func(roleARN string) aws.Config {
			assumed := config.Copy()
			// Terraform gets fixed credentials, which must outlast an apply.
			setDuration := func(o *stscreds.AssumeRoleOptions) { o.Duration = time.Hour }
			assumed.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(config), roleARN, setDuration))
			return assumed
		},
	}))
	fmt.Printf("\nVerdicts in %s:\n", config.Region)
	for _, r := range results {
		fmt.Println(r)
		if r.verdict == doesNotHold || r.verdict == inconclusive {
			t.Fail()
		}
	}
}
