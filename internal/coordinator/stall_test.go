package coordinator_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/dispatch"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/must"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
)

// newServerWithOneObject returns a server whose bucket logs has one object, and whose bucket vault is empty.
func newServerWithOneObject() *s3server.Server {
	server := s3server.New()
	server.CreateBucket("logs").PutBytes("key", []byte("x"))
	server.CreateBucket("vault")
	server.Clock.Advance(time.Minute)
	return server
}

// newNotifyingJob returns the coordinator of a Batch job that passes the id and status of each notification to notify.
func newNotifyingJob(t *testing.T, server *s3server.Server, notify func(message string)) *coordinator.Coordinator {
	c := newLocalCoordinator(t, server, policy.Policy{Name: "app", Source: "s3://logs/", Workers: 2})
	c.Job.Queue, c.Job.TopicARN = "queue", "topic"
	c.Notify = func(_ context.Context, m dispatch.Message[coordinator.Report]) error {
		notify(m.ID + " " + m.Status)
		return nil
	}
	return c
}

func TestARunThatIsSupersededWhileItPlansStaysFailed(t *testing.T) {
	server := newServerWithOneObject()
	vault := server.Bucket("vault")
	var messages []string
	newJob := func() *coordinator.Coordinator {
		return newNotifyingJob(t, server, func(message string) { messages = append(messages, message) })
	}
	var hasStalled atomic.Bool
	server.SetFaults(func(r *s3server.Request) s3server.Fault {
		isLatestRun := slices.ContainsFunc(vault.Keys(""), func(key string) bool { return strings.Contains(key, "latest") })
		if isLatestRun && r.Bucket == "logs" && hasStalled.CompareAndSwap(false, true) {
			server.Clock.Advance(lease.Duration + time.Minute)
			if _, err := newJob().StartOrResumeRun(t.Context(), "second"); err != nil {
				t.Error(err)
			}
		}
		return s3server.Fault{}
	})
	report := must.GetOrFail(newJob().StartOrResumeRun(t.Context(), "first"))(t)
	if expected := []string{"first failed", "second succeeded"}; report.Status != coordinator.Failed || !slices.Equal(messages, expected) {
		t.Errorf("the first run has status %s and the notifications are %q, expected a failure and %q", report.Status, messages, expected)
	}
}

func TestARunThatIsSupersededWhileItNotifiesStaysSuperseded(t *testing.T) {
	server := newServerWithOneObject()
	server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.PutObject && strings.HasPrefix(r.Key, "manifests/") {
			return s3server.Fault{Status: 400, Code: "InvalidRequest"}
		}
		return s3server.Fault{}
	})
	first := newNotifyingJob(t, server, func(string) {
		server.SetFaults(nil)
		must.GetOrFail(newNotifyingJob(t, server, func(string) {}).StartOrResumeRun(t.Context(), "second"))(t)
	})
	if _, err := first.StartOrResumeRun(t.Context(), "first"); err == nil {
		t.Fatal("the first run did not fail")
	}
	if record, _ := server.Bucket("vault").Get("state/runs/first.json"); !strings.Contains(string(record.Body), `"superseded":true`) {
		t.Errorf("the record is %s, expected the flag that stops the run's remaining workers", record.Body)
	}
}
