package runner

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/dispatch"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

// runPanicking replaces Run in the program panicking-archiver. No recover can reach its goroutine.
func runPanicking(ctx context.Context, _ []string, _ io.Reader, _, _ io.Writer) int {
	go panic("planted panic")
	<-ctx.Done()
	return exitDone
}

func newJobProcess(t *testing.T, program, definition, endpoint string, attempt int, args ...string) *exec.Cmd {
	job := policy.Job{
		Archive: policy.Archive{Address: "s3://archive/logs/"}, Definition: definition, Metrics: true,
		TopicARN: "arn:aws:sns:us-east-1:111122223333:events", Policy: &policy.Policy{Name: "app", Source: "s3://source/app/"},
	}
	encoded, err := job.Encode()
	if err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), program, args...)
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), policy.JobEnv + "=" + encoded, "AWS_BATCH_JOB_ID=job-1", fmt.Sprint("AWS_BATCH_JOB_ATTEMPT=", attempt),
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing", "AWS_EC2_METADATA_DISABLED=true",
	}
	return command
}

// startRecordingServer refuses every request, and returns the bodies received so far.
func startRecordingServer(t *testing.T) (endpoint string, readBodies func() string) {
	var mutex sync.Mutex
	var bodies strings.Builder
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		defer mutex.Unlock()
		_, _ = io.Copy(&bodies, r.Body)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	return server.URL, func() string {
		mutex.Lock()
		defer mutex.Unlock()
		return bodies.String()
	}
}

func TestPanicInJobIsRetriedAndReportedOnTheLastAttempt(t *testing.T) {
	for attempt, expectReport := range map[int]bool{1: false, dispatch.Attempts: true} {
		endpoint, readBodies := startRecordingServer(t)
		command := newJobProcess(t, "panicking-archiver", "archiver-policy-app", endpoint, attempt, "job", "archive", "--run", "1")
		output, _ := command.CombinedOutput()
		if code := command.ProcessState.ExitCode(); code != exitFailed || !strings.Contains(string(output), "planted panic") {
			t.Errorf("attempt %d: exit code = %d, expected %d and the stack trace: %s", attempt, code, exitFailed, output)
		}
		for _, text := range []string{url.QueryEscape(`"kind":"job","status":"failed","id":"job-1"`), string(dispatch.RunFailed)} {
			if strings.Contains(readBodies(), text) != expectReport {
				t.Errorf("attempt %d: expected %s to be sent = %t: %q", attempt, text, expectReport, readBodies())
			}
		}
	}
}

func TestJobDefinitionRefusesOtherCommands(t *testing.T) {
	endpoint, _ := startRecordingServer(t)
	for definition, commandLines := range map[string][]string{
		"archiver-policy-app":  {"archive s3://source/app/ s3://archive/logs/ --delete-source", "cat s3://archive/logs/ s3://source/app/key", "job prune"},
		"archiver-prune-app":   {"erase s3://archive/logs/ --prefix s3://source/app/", "--json prune s3://archive/logs/ --expire-after 1d", "job verify"},
		"archiver-restore-app": {"ls s3://archive/logs/", "job verify --deep"},
	} {
		for _, line := range commandLines {
			command := newJobProcess(t, "archiver", definition, endpoint, 1, strings.Fields(line)...)
			output, _ := command.CombinedOutput()
			if code := command.ProcessState.ExitCode(); code != exitUsage || !strings.Contains(string(output), "does not run") {
				t.Errorf("%s under %s: exit code = %d, expected a refusal: %s", line, definition, code, output)
			}
		}
	}
}
