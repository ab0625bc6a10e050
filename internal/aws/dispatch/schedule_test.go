package dispatch

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/scheduler/types"
)

// busyScheduler answers every change with ConflictException until busyUntil.
type busyScheduler struct {
	busyUntil   time.Time
	changeCount int
}

func (s *busyScheduler) Do(request *http.Request) (*http.Response, error) {
	const schedule = `{"State":"DISABLED","ScheduleExpression":"rate(5 minutes)","FlexibleTimeWindow":{"Mode":"OFF"},"Target":{"Arn":"a","RoleArn":"r"}}`
	reply := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(schedule))}
	if request.Method != http.MethodGet {
		s.changeCount++
		if time.Now().Before(s.busyUntil) {
			reply.StatusCode = http.StatusConflict
			reply.Header.Set("X-Amzn-Errortype", "ConflictException")
		}
	}
	return reply, nil
}

func TestScheduleChangesBackOffOnConflict(t *testing.T) {
	for name, change := range map[string]func(*testing.T, aws.Config) error{
		"switch": func(t *testing.T, config aws.Config) error {
			return SetScheduleState(t.Context(), config, "group/name", types.ScheduleStateEnabled)
		},
		"delete": func(t *testing.T, config aws.Config) error { return DeleteSchedule(t.Context(), config, "group/name") },
	} {
		for busyFor, expectSuccess := range map[time.Duration]bool{3 * time.Second: true, time.Hour: false} {
			t.Run(name+" "+busyFor.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					server := &busyScheduler{busyUntil: time.Now().Add(busyFor)}
					err := change(t, aws.Config{Region: "us-east-1", BaseEndpoint: new("http://127.0.0.1:0"), HTTPClient: server})
					if (err == nil) != expectSuccess || server.changeCount > 10 {
						t.Errorf("error = %v after %d requests", err, server.changeCount)
					}
				})
			})
		}
	}
}
