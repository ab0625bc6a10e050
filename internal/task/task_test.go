package task

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachProcessesEveryItemWithinTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		items := []int{1, 2, 3, 4, 5}
		done := make([]int, 5)
		start := time.Now()
		err := EachIndexed(t.Context(), 2, items, func(ctx context.Context, i, item int) error {
			done[i] = item
			return Sleep(ctx, time.Second)
		})
		if elapsed := time.Since(start); err != nil || !slices.Equal(done, items) || elapsed != 3*time.Second {
			t.Errorf("processed %v in %s: %v; expected %v in 3s", done, elapsed, err, items)
		}
	})
}

func TestEachStartsNoCallAfterAnError(t *testing.T) {
	errInjected := errors.New("injected")
	callCount := 0
	err := Each(t.Context(), 1, []int{1, 2, 3}, func(context.Context, int) error { callCount++; return errInjected })
	if !errors.Is(err, errInjected) || callCount != 1 {
		t.Errorf("Each() = %v after %d items, expected %v after one", err, callCount, errInjected)
	}
}

func TestEachReportsACancellationThatTheCallbackIgnored(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := Each(ctx, 1, []int{1}, func(context.Context, int) error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("Each() = %v, expected %v", err, context.Canceled)
	}
}

func TestStopWaitsForTheCallInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		stop := RunPeriodically(time.Minute, func() { time.Sleep(10 * time.Second); calls.Add(1) })
		time.Sleep(2*time.Minute + time.Second)
		stop()
		atStop := calls.Load()
		stop()
		time.Sleep(time.Hour)
		if atStop != 2 || calls.Load() != 2 {
			t.Errorf("%d calls at the stop and %d an hour later, expected 2 and 2", atStop, calls.Load())
		}
	})
}

func TestShutdownTimeoutCountsFromTheCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		shutdownCtx, cancelShutdown := WithShutdownTimeout(ctx, 5*time.Second)
		defer cancelShutdown()
		start := time.Now()
		if err := Sleep(shutdownCtx, time.Hour); !errors.Is(err, context.Canceled) || time.Since(start) != 65*time.Second {
			t.Errorf("Sleep() = %v after %s, expected a cancellation after 65s", err, time.Since(start))
		}
	})
}
