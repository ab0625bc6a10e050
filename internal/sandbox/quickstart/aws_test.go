//go:build aws

package quickstart_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/quickstart"
)

type account struct{ cfg aws.Config }

func (a account) Config() aws.Config { return a.cfg }

func (account) AdvanceTime(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(15 * time.Second):
		return nil
	}
}

func TestAWSRoundTrip(t *testing.T) {
	cfg, network := quickstart.LoadTestAccount(t)
	roundTrip(t, account{cfg}, os.Environ(), network)
}
