package quickstart

import (
	"context"
	"errors"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
)

const (
	// stepDuration is long enough for a Standard retrieval from Deep Archive.
	stepDuration = 13 * time.Hour
	maxSteps     = 6
)

// Local is the sandbox as a Cloud, in which time passes at once.
type Local struct {
	*sandbox.Sandbox
	Logf func(format string, args ...any)

	stepCount int
}

// AdvanceTime moves S3's clock, fires every schedule and waits for the jobs.
func (l *Local) AdvanceTime(ctx context.Context) error {
	if l.stepCount++; l.stepCount > maxSteps {
		return errors.New("the jobs make no progress")
	}
	if err := l.Wait(ctx); err != nil {
		return err
	}
	l.S3.Clock.Advance(stepDuration)
	schedules, err := l.Schedules(ctx)
	if err != nil {
		return err
	}
	for _, s := range schedules {
		if s.State == "DISABLED" {
			continue
		}
		name := s.GroupName + "/" + s.Name
		l.Logf("%.0f hours later, the schedule %s fires", stepDuration.Hours(), name)
		if _, err := l.Fire(ctx, name, l.S3.Clock.Now()); err != nil {
			return err
		}
	}
	return l.Wait(ctx)
}
