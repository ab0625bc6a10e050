package task

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestPollDoublesTheDelayUpToMax(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var callSeconds []float64
		err := Poll(t.Context(), Backoff{Initial: time.Second, Max: 3 * time.Second}, func() (bool, error) {
			callSeconds = append(callSeconds, time.Since(start).Seconds())
			return len(callSeconds) == 5, nil
		})
		expected := []float64{0, 1, 3, 6, 9}
		if err != nil || !slices.Equal(callSeconds, expected) {
			t.Errorf("Poll() = %v with calls at %v s, expected calls at %v s", err, callSeconds, expected)
		}
	})
}

func TestPollReturnsTheErrorOfCheckOrContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := Backoff{Initial: time.Second, Max: time.Second, Jitter: true}
		errInjected := errors.New("injected")
		if err := Poll(t.Context(), backoff, func() (bool, error) { return false, errInjected }); !errors.Is(err, errInjected) {
			t.Errorf("Poll() = %v, expected %v", err, errInjected)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := Poll(ctx, backoff, func() (bool, error) { return false, nil }); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Poll() = %v, expected %v", err, context.DeadlineExceeded)
		}
	})
}
