package dispatch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/scheduler"
	"github.com/aws/aws-sdk-go-v2/service/scheduler/types"
	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// DeleteSchedule deletes the schedule "group/name", if it exists.
func DeleteSchedule(ctx context.Context, config aws.Config, schedule string) error {
	group, name, _ := strings.Cut(schedule, "/")
	err := retryOnConflict(ctx, func() error {
		_, err := scheduler.NewFromConfig(config).DeleteSchedule(ctx, &scheduler.DeleteScheduleInput{GroupName: &group, Name: &name})
		return err
	})
	if _, gone := errors.AsType[*types.ResourceNotFoundException](err); err != nil && !gone {
		return fmt.Errorf("delete the schedule %s: %w", schedule, err)
	}
	return nil
}

// maxConflictAttempts gives delays of 3.1 to 6.3 seconds in total, within API Gateway's timeout.
const maxConflictAttempts = 7

// retryOnConflict repeats operation, with backoff and jitter, while another change to the schedule is in progress.
func retryOnConflict(ctx context.Context, operation func() error) error {
	attemptCount := 0
	return task.Poll(ctx, task.Backoff{Initial: 50 * time.Millisecond, Max: 2 * time.Second, Jitter: true}, func() (bool, error) {
		attemptCount++
		err := operation()
		if _, isConflict := errors.AsType[*types.ConflictException](err); !isConflict || attemptCount == maxConflictAttempts {
			return true, err
		}
		hclog.FromContext(ctx).Debug("retrying schedule change after a conflict", "attempt", attemptCount)
		return false, nil
	})
}

// SyncScheduleState enables the schedule "group/name" if hasWork reports true, and disables it otherwise. Writers store
// work before they enable the schedule, so checking again after disabling it misses none.
func SyncScheduleState(ctx context.Context, config aws.Config, schedule string, hasWork func(context.Context) (bool, error)) error {
	work, err := hasWork(ctx)
	if err == nil && !work {
		err = SetScheduleState(ctx, config, schedule, types.ScheduleStateDisabled)
		if err == nil {
			work, err = hasWork(ctx)
		}
	}
	if err != nil || !work {
		return err
	}
	return SetScheduleState(ctx, config, schedule, types.ScheduleStateEnabled)
}

// SetScheduleState enables or disables the schedule "group/name", and keeps its other settings.
func SetScheduleState(ctx context.Context, config aws.Config, schedule string, state types.ScheduleState) error {
	group, name, _ := strings.Cut(schedule, "/")
	client := scheduler.NewFromConfig(config)
	err := retryOnConflict(ctx, func() error {
		live, err := client.GetSchedule(ctx, &scheduler.GetScheduleInput{GroupName: &group, Name: &name})
		if err != nil || live.State == state {
			return err
		}
		// Scheduler resets whatever an update leaves out.
		_, err = client.UpdateSchedule(ctx, &scheduler.UpdateScheduleInput{
			GroupName: &group, Name: &name, State: state, Target: live.Target, FlexibleTimeWindow: live.FlexibleTimeWindow,
			ScheduleExpression: live.ScheduleExpression, ScheduleExpressionTimezone: live.ScheduleExpressionTimezone,
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("set the schedule %s to %s: %w", schedule, state, err)
	}
	return nil
}
