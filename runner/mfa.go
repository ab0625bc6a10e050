package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
)

var mfaCodePattern = regexp.MustCompile(`^[0-9]{6}$`)

// enableMFAPrompt makes a profile with mfa_serial ask on stderr for a code, which it reads from stdin.
func (a *app) enableMFAPrompt(options *stscreds.AssumeRoleOptions) {
	if options.SerialNumber == nil {
		return
	}
	// The SDK's default of 15 minutes would prompt repeatedly. Every role allows an hour.
	options.Duration = cmp.Or(options.Duration, time.Hour)
	device := address.Printable(*options.SerialNumber)
	options.Client = reportingSTSClient{options.Client, a.stderr}
	options.TokenProvider = func() (string, error) {
		fmt.Fprintf(a.stderr, "Enter the MFA code for %s:\n", device)
		// Authenticators show the code as two groups. A missing group or an early end of input fails the check below.
		var firstGroup, secondGroup string
		_, _ = fmt.Fscanln(a.stdin, &firstGroup, &secondGroup)
		if !mfaCodePattern.MatchString(firstGroup + secondGroup) {
			return "", fmt.Errorf("the credentials need the 6-digit MFA code for %s on standard input", device)
		}
		return firstGroup + secondGroup, nil
	}
}

// reportingSTSClient prints why AssumeRole failed, since the caller may retry and show another prompt instead.
type reportingSTSClient struct {
	client stscreds.AssumeRoleAPIClient
	stderr io.Writer
}

func (c reportingSTSClient) AssumeRole(ctx context.Context, input *sts.AssumeRoleInput, options ...func(*sts.Options)) (*sts.AssumeRoleOutput, error) {
	output, err := c.client.AssumeRole(ctx, input, options...)
	if err != nil {
		fmt.Fprintln(c.stderr, "The role was not assumed:", escapeLine(err.Error()))
	}
	return output, err
}
