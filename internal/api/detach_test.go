package api_test

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
)

func TestADetachedRestoreFinishesByItselfWithinTheLimits(t *testing.T) {
	f := newArchivedFixture(t, func(*fixture) {}, "app/a.json", "app/b.csv")
	runRestore := func(expectedCode int, expectedText string, args ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), sandbox.Runner(t), append([]string{"restore", "s3://vault/a/"}, args...)...)
		command.Env = f.sb.Env()
		output, _ := command.CombinedOutput()
		if code := command.ProcessState.ExitCode(); code != expectedCode || !strings.Contains(string(output), expectedText) {
			t.Fatalf("%q exited with %d, expected %d and %q:\n%s", args, code, expectedCode, expectedText, output)
		}
	}
	runRestore(1, "allow_overwrite", "--all", "--overwrite", "--detach")
	runRestore(1, "this machine's files", "--all", "--to", t.TempDir(), "--detach")
	runRestore(0, "api-main--", "--suffix", ".json", "--detach")
	f.waitForJobs()
	f.assertScheduleEnabled(true)
	f.sb.S3.Clock.Advance(13 * time.Hour)
	f.fireSchedule("main")
	f.assertKeys("app/a.json")
	f.assertScheduleEnabled(false)
	runRestore(0, "completed", "--list")
}

func TestARestoreOfAllIsConfinedToTheSources(t *testing.T) {
	f := newArchivedFixture(t, func(f *fixture) { f.api.Sources = []address.Address{"s3://logs/app/public/"} }, "app/public/a", "app/secret")
	f.assertResponse(http.StatusOK, newPostRequest("/v1/restores", `{"all":true,"select":{"modified_after":"2020-01-01"},"dry_run":true}`), `"requested":1,`)
}
