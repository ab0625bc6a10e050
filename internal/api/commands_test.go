package api_test

import (
	"regexp"
	"strings"
	"testing"
)

// This package's fixture has an applied policy with a topic, which these commands need.
func TestStartWaitsAndStatusShowsAPolicysUnsentNotification(t *testing.T) {
	f := newFixture(t, func(*fixture) {})
	runCommand := func(args ...string) string {
		t.Helper()
		output, err := f.newCommand(nil, args...).CombinedOutput()
		if err != nil {
			t.Fatalf("archiver %q: %v\n%s", args, err, output)
		}
		return string(output)
	}
	f.putOld("app/a", "other/b")
	f.sb.Fail("sns:Publish", 1000, "AuthorizationError", "the topic refuses")
	if report := runCommand("start", "app", "--wait", "--json"); !strings.Contains(report, `"status":"succeeded"`) || !strings.Contains(report, `"deleted":1`) {
		t.Errorf("start --wait printed %s", report)
	}
	if err := f.sb.Wait(t.Context()); err == nil {
		t.Error("the job succeeded without its notification")
	}
	runCommand("archive", "s3://logs/other/", "s3://vault/a/")
	status := runCommand("status", "app")
	if !regexp.MustCompile(`NOTIFICATION NOT SENT: run \S+-app succeeded.*the topic refuses(?s:.*)s3://logs/app/`).MatchString(status) || strings.Contains(status, "s3://logs/other/") {
		t.Errorf("status of the policy:\n%s", status)
	}
	if latest := runCommand("status", "app", "latest", "--json"); !strings.Contains(latest, `"policy":"app"`) {
		t.Errorf("the policy's latest run is %s", latest)
	}

	f.sb.Fail("sns:Publish", 0, "", "")
	runCommand("start", "app", "--wait")
	f.waitForJobs()
	if status := runCommand("status", "s3://vault/a/"); strings.Contains(status, "NOT SENT") || !strings.Contains(status, "s3://logs/other/") {
		t.Errorf("status of the archive, after a notification was sent:\n%s", status)
	}
}
