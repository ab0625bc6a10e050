package ratelimit

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
)

// These tests run on synctest's clock, so their rates do not depend on the machine.

const (
	latency      = 20 * time.Millisecond
	loadDuration = 4 * time.Second
)

type load struct {
	served, throttled atomic.Int64
}

func (l *load) perSecond() float64 { return float64(l.served.Load()) / loadDuration.Seconds() }

// generateLoad keeps workers busy for loadDuration. serve reports whether the request was served rather than throttled.
func generateLoad(t *testing.T, p *Limiter, workers int, key func(n int64) string, serve func() bool) *load {
	ctx, cancel := context.WithTimeout(t.Context(), loadDuration)
	defer cancel()
	var result load
	var next atomic.Int64
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for ctx.Err() == nil {
				permit, err := p.Wait(ctx, key(next.Add(1)))
				if err != nil {
					return
				}
				if serve() {
					result.served.Add(1)
					permit.Succeeded()
				} else {
					result.throttled.Add(1)
					permit.Throttled(latency)
				}
			}
		})
	}
	group.Wait()
	return &result
}

func newKeyGenerator(prefix string) func(int64) string {
	return func(n int64) string { return fmt.Sprint(prefix, n) }
}

func serveWithoutLimit() bool {
	time.Sleep(latency)
	return true
}

func TestOnlyTheThrottledPrefixIsLimited(t *testing.T) {
	for name, key := range map[string]func(int64) string{
		"one directory":        newKeyGenerator("logs/hot/"),
		"a directory for each": func(n int64) string { return fmt.Sprintf("logs/hot/%x/part", uint32(n)*2654435761) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const allowed = 2000
				p, partition := New(NewRateCap(0)), rate.NewLimiter(allowed, allowed/10)
				var cold *load
				var group sync.WaitGroup
				group.Go(func() { cold = generateLoad(t, p, 20, newKeyGenerator("logs/cold/"), serveWithoutLimit) })
				hot := generateLoad(t, p, 300, key, func() bool { return serveWithoutLimit() && partition.Allow() })
				group.Wait()
				t.Logf("hot %.0f/s, %d throttled; cold %.0f/s", hot.perSecond(), hot.throttled.Load(), cold.perSecond())
				if hot.perSecond() < 0.7*allowed || hot.throttled.Load() > hot.served.Load()/2 {
					t.Error("the hot prefix is idle or hammered")
				}
				if cold.perSecond() < 0.9*20/latency.Seconds() {
					t.Error("the cold prefix was slowed")
				}
			})
		})
	}
}

func TestWindowFollowsLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(NewRateCap(0))
		generateLoad(t, p, 1, newKeyGenerator(""), serveWithoutLimit)
		// The same window must get over having seen quicker days.
		for range 2 {
			generateLoad(t, p, 1000, newKeyGenerator(""), func() bool { time.Sleep(10 * latency); return true })
		}
		if p.latency.limit < 1000 {
			t.Errorf("the window is %.0f with nothing in the way", p.latency.limit)
		}

		p, link := New(NewRateCap(0)), rate.NewLimiter(5000, 1)
		queued := generateLoad(t, p, 1000, newKeyGenerator(""), func() bool { time.Sleep(link.Reserve().Delay()); return serveWithoutLimit() })
		if p.latency.limit > 384 || queued.perSecond() < 4500 {
			t.Errorf("the window is %.0f at %.0f/s on a link that 100 requests fill", p.latency.limit, queued.perSecond())
		}
	})
}

func TestCapHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if got := generateLoad(t, New(NewRateCap(100)), 50, newKeyGenerator(""), serveWithoutLimit).perSecond(); got < 95 || got > 105 {
			t.Errorf("%.0f requests a second, expected 100", got)
		}
	})
}

func TestWaitingReadsDoNotDelayAnotherLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := NewRateCap(100)
		var crowd sync.WaitGroup
		crowd.Go(func() { generateLoad(t, New(shared), 2000, newKeyGenerator(""), serveWithoutLimit) })
		if got := generateLoad(t, New(shared), 1, newKeyGenerator(""), serveWithoutLimit).perSecond(); got < 20 {
			t.Errorf("one request at a time got %.1f turns a second", got)
		}
		crowd.Wait()
	})
}

func TestPrefixLimitsAreBoundedAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ls prefixLimits
		for i := range 100 {
			ls.addLimit(strings.Repeat("d/", i+1), 10, time.Now())
			ls.addLimit(fmt.Sprintf("e/%d/k", i), 10, time.Now())
		}
		if len(ls.getAll()) > maxPrefixLimits || ls.findLimit("e/7/k") == nil || ls.findLimit("f/k") != nil {
			t.Errorf("%d prefix limits", len(ls.getAll()))
		}
		time.Sleep(prefixLimitTTL)
		if ls.findLimit("e/7/k") != nil {
			t.Error("a limit outlived its TTL")
		}
	})
}
