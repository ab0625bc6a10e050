package task

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"
)

// Backoff is an exponential sequence of delays from Initial to Max.
type Backoff struct {
	Initial time.Duration
	Max     time.Duration
	// Multiplier is the growth of the delay per attempt. Zero means 2.
	Multiplier float64
	// Jitter adds a random 0 to 100% to each delay, so that competing callers do not retry together.
	Jitter bool
}

// Poll calls check until it reports isDone or returns an error, and sleeps between calls as backoff specifies.
// The first call is immediate. If ctx ends during a sleep, Poll returns ctx.Err().
func Poll(ctx context.Context, backoff Backoff, check func() (isDone bool, err error)) error {
	delay := backoff.Initial
	for {
		isDone, err := check()
		if isDone || err != nil {
			return err
		}
		sleepDuration := delay
		if backoff.Jitter {
			sleepDuration += rand.N(delay + 1)
		}
		if err := Sleep(ctx, sleepDuration); err != nil {
			return err
		}
		delay = min(time.Duration(float64(delay)*cmp.Or(backoff.Multiplier, 2)), backoff.Max)
	}
}
