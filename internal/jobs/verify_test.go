package jobs

import (
	"errors"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/verify"
)

func TestVerifyNotifiesUnlessItOnlyWaitsForRetrievals(t *testing.T) {
	retrieving := verify.BundleStats{BundleCount: 1}
	problems := verify.Findings{Problems: make([]verify.Finding, 5000)}
	for name, c := range map[string]struct {
		report         *verify.Report
		expectedStatus string
	}{
		"valid":                  {&verify.Report{}, "succeeded"},
		"retrieving":             {&verify.Report{Retrieving: retrieving}, ""},
		"corrupt and retrieving": {&verify.Report{Retrieving: retrieving, Findings: problems}, "failed"},
		"failed to run":          {nil, "failed"},
	} {
		message, shouldSend := newVerifyMessage("logs", c.report, errors.New("denied"))
		if shouldSend != (c.expectedStatus != "") || shouldSend && message.Status != c.expectedStatus || len(message.Detail.FirstProblems) > maxNotifiedProblems {
			t.Errorf("%s: shouldSend %t, status %q, %d problems listed", name, shouldSend, message.Status, len(message.Detail.FirstProblems))
		}
	}
}
