package coordinator_test

import (
	"crypto/rand"
	"fmt"
	"maps"
	"runtime/metrics"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// roundTripCounter measures the longest chain of dependent requests. It blocks every request until no goroutine of the
// process can run, and then answers all blocked requests together as one round trip. No other test may run meanwhile.
type roundTripCounter struct {
	mu       sync.Mutex
	blocked  map[string]int
	released chan struct{}
	// roundTrips describes the requests of each round trip.
	roundTrips    []string
	idlePollCount int
}

func (c *roundTripCounter) blockRequest(r *s3server.Request) s3server.Fault {
	c.mu.Lock()
	directory, _, _ := strings.Cut(strings.TrimPrefix(r.Key+r.Query.Get("prefix"), "state/"), "/")
	c.blocked[fmt.Sprint(r.Op, " ", r.Bucket, "/", directory)]++
	c.idlePollCount = 0
	released := c.released
	c.mu.Unlock()
	<-released
	return s3server.Fault{}
}

func (c *roundTripCounter) releaseIfIdle() {
	samples := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(samples)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idlePollCount++
	if samples[0].Value.Uint64()+samples[1].Value.Uint64() > 1 {
		c.idlePollCount = 0
	}
	// The scheduler's counts are approximate, so one idle sample is not enough.
	if c.idlePollCount >= 10 && len(c.blocked) > 0 {
		c.roundTrips = append(c.roundTrips, fmt.Sprint(len(c.roundTrips)+1, " ", maps.Clone(c.blocked)))
		clear(c.blocked)
		close(c.released)
		c.released = make(chan struct{})
	}
}

// countRoundTrips returns the round trips of the requests that run sends to server.
func (c *roundTripCounter) countRoundTrips(server *s3server.Server, run func()) []string {
	server.SetFaults(c.blockRequest)
	run()
	server.SetFaults(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	roundTrips := c.roundTrips
	c.roundTrips = nil
	return roundTrips
}

// The runs include the one that creates the archive, and one that updates the key index.
func TestARunOf1000ObjectsTakesAtMost20RoundTrips(t *testing.T) {
	const objectCount, maxRoundTrips = 1000, 20
	// The counter is outside the bubble, so the runs' clock stops while a request is blocked. On the real clock, the rate
	// limiter would take a busy machine for a queueing server, and split a round trip.
	counter := &roundTripCounter{blocked: map[string]int{}, released: make(chan struct{})}
	defer task.RunPeriodically(time.Millisecond, counter.releaseIfIdle)()
	synctest.Test(t, func(t *testing.T) {
		server := s3server.New()
		logs := server.CreateBucket("logs")
		server.CreateBucket("vault")
		for runIndex := range 6 {
			for range objectCount {
				logs.PutBytes("app/"+rand.Text()+".json", []byte("{}"))
			}
			server.Clock.Advance(time.Hour)
			c := newLocalCoordinator(t, server, policy.Policy{Source: "s3://logs/app/", DeleteSource: true})
			roundTrips := counter.countRoundTrips(server, func() {
				if err := c.ValidateLocations(t.Context()); err != nil {
					t.Error(err)
				}
				if report, err := c.RunLocally(t.Context()); err != nil || report.Deleted != objectCount {
					t.Errorf("run %d: %v, %+v", runIndex, err, report)
				}
			})
			t.Logf("run %d: %d round trips", runIndex, len(roundTrips))
			if len(roundTrips) > maxRoundTrips {
				t.Errorf("expected at most %d:\n%s", maxRoundTrips, strings.Join(roundTrips, "\n"))
			}
		}
	})
}
