package dispatch

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

// scriptedService answers requests with its replies in order, and records the request bodies.
type scriptedService struct {
	replies []string
	bodies  []string
}

func (s *scriptedService) Do(request *http.Request) (*http.Response, error) {
	var body []byte
	if request.Body != nil {
		var err error
		body, err = io.ReadAll(request.Body)
		if err != nil {
			return nil, err
		}
	}
	reply := s.replies[len(s.bodies)]
	s.bodies = append(s.bodies, string(body))
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(reply))}, nil
}

func newScriptedService(replies ...string) (*scriptedService, aws.Config) {
	service := &scriptedService{replies: replies}
	return service, aws.Config{Region: "us-east-1", BaseEndpoint: new("http://127.0.0.1:0"), HTTPClient: service}
}

func assertContains(t *testing.T, actual string, phrases ...string) {
	t.Helper()
	for _, expected := range phrases {
		if !strings.Contains(actual, expected) {
			t.Errorf("%s lacks %s", actual, expected)
		}
	}
}

func TestSubmitSendsAValidNameAndAnArrayOnlyForSeveralChildren(t *testing.T) {
	service, config := newScriptedService(`{"jobId":"first"}`, `{"jobId":"second"}`)
	job := policy.Job{Queue: "queue", Definition: "app"}
	jobID, err := Submit(t.Context(), config, job, Submission{Purpose: "a b/" + strings.Repeat("x", 200), Children: 2, After: "parent"})
	if err != nil || jobID != "first" {
		t.Fatalf("Submit() = %q, %v", jobID, err)
	}
	assertContains(t, service.bodies[0], `"jobName":"app-a-b-`+strings.Repeat("x", maxJobName-8)+`"`, `"size":2`, `"jobId":"parent"`)
	if _, err := Submit(t.Context(), config, job, Submission{Children: 1}); err != nil || strings.Contains(service.bodies[1], "arrayProperties") {
		t.Errorf("one child: body = %s, error = %v", service.bodies[1], err)
	}
}

func TestStartRunRejectsAPausedPolicy(t *testing.T) {
	_, config := newScriptedService()
	_, err := StartRun(t.Context(), config, policy.Job{Policy: &policy.Policy{Name: "app", Paused: true}}, "run")
	assertContains(t, fmt.Sprint(err), `"app" is paused`)
}

func TestHasJobEnded(t *testing.T) {
	for _, c := range []struct {
		reply    string
		age      time.Duration
		expected bool
	}{
		{`{"jobs":[{"status":"RUNNING"}]}`, 48 * time.Hour, false},
		{`{"jobs":[{"status":"FAILED"}]}`, time.Minute, true},
		{`{"jobs":[{"status":"SUCCEEDED"}]}`, time.Minute, true},
		{`{"jobs":[]}`, time.Minute, false},
		{`{"jobs":[]}`, 48 * time.Hour, true},
	} {
		_, config := newScriptedService(c.reply)
		if hasEnded, _, err := HasJobEnded(t.Context(), config, "id", time.Now().Add(-c.age)); err != nil || hasEnded != c.expected {
			t.Errorf("%s after %s: HasJobEnded() = %t, %v", c.reply, c.age, hasEnded, err)
		}
	}
}

func TestWaitForJobPollsUntilAFinalStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, config := newScriptedService(`{"jobs":[]}`, `{"jobs":[{"status":"RUNNING"}]}`, `{"jobs":[{"status":"FAILED","statusReason":"no memory"}]}`)
		if result, err := WaitForJob(t.Context(), config, "id"); err != nil || result != "FAILED: no memory" {
			t.Errorf("WaitForJob() = %q, %v", result, err)
		}
	})
}

func TestReadPolicyJobReadsTheNewestRevisionOfAllPages(t *testing.T) {
	buildPage := func(revision int, nextToken string) string {
		encoded, err := policy.Job{Archive: policy.Archive{Address: "s3://archive/"}, Queue: fmt.Sprint("queue-", revision)}.Encode()
		if err != nil {
			t.Fatal(err)
		}
		return fmt.Sprintf(`{"nextToken":%q,"jobDefinitions":[{"revision":%d,"containerProperties":{"environment":[{"name":%q,"value":%q}]}}]}`,
			nextToken, revision, policy.JobEnv, encoded)
	}
	_, config := newScriptedService(buildPage(1, "a"), buildPage(3, "b"), buildPage(2, ""), `{}`)
	if job, err := ReadPolicyJob(t.Context(), config, "app"); err != nil || job.Queue != "queue-3" {
		t.Errorf("ReadPolicyJob() = %+v, %v", job, err)
	}
	_, err := ReadPolicyJob(t.Context(), config, "missing")
	assertContains(t, fmt.Sprint(err), `no policy "missing" is applied in us-east-1`)
}

func TestNotifyPublishesKindAndStatusAsAttributes(t *testing.T) {
	service, config := newScriptedService(`<PublishResponse><PublishResult></PublishResult></PublishResponse>`)
	message := Message[int]{Kind: "run", Status: "failed", ID: "id", Detail: 7}
	for _, topicARN := range []string{"", "arn:aws:sns:eu-west-1:111122223333:events"} {
		if err := Notify(t.Context(), config, topicARN, message); err != nil {
			t.Fatal(err)
		}
	}
	form, err := url.QueryUnescape(service.bodies[0])
	if err != nil {
		t.Fatal(err)
	}
	assertContains(t, form, `"version":1`, `"detail":7`, "Subject=Archiver run failed", "StringValue=run", "StringValue=failed")
}

func TestScheduleIsEnabledAgainIfWorkArrivesWhileItIsBeingDisabled(t *testing.T) {
	const settings = `"ScheduleExpression":"rate(5 minutes)","FlexibleTimeWindow":{"Mode":"OFF"},"Target":{"Arn":"a","RoleArn":"r"}}`
	service, config := newScriptedService(`{"State":"ENABLED",`+settings, `{}`, `{"State":"DISABLED",`+settings, `{}`)
	hasWork := func(context.Context) (bool, error) { return len(service.bodies) > 0, nil }
	if err := SyncScheduleState(t.Context(), config, "group/name", hasWork); err != nil || len(service.bodies) != 4 {
		t.Fatalf("error = %v after %d requests", err, len(service.bodies))
	}
	assertContains(t, service.bodies[1], `"State":"DISABLED"`)
	assertContains(t, service.bodies[3], `"State":"ENABLED"`, "rate(5 minutes)")
}
