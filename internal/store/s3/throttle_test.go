package s3_test

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// newRateLimitedBucket has one partition, a latency of 20 ms and the default backoff. It needs synctest's clock.
func newRateLimitedBucket(t *testing.T, readsPerSecond, writesPerSecond int) *fixture {
	server := s3server.New()
	config := server.Config()
	config.Retryer = nil
	config.Credentials = credentials.NewStaticCredentialsProvider("trusted", "secret", "")
	s := openFixture(t, server, config, opener.Options{})
	server.Configure(func(o *s3server.Options) {
		o.Latency = 20 * time.Millisecond
		o.ListLatency = 100 * time.Millisecond
		o.ReadsPerSecond = readsPerSecond
		o.WritesPerSecond = writesPerSecond
		o.Partition = func(string) string { return "" }
	})
	return s
}

func TestDeletesArePacedByKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keyCount, writesPerSecond = 30_000, 3500
		s := newRateLimitedBucket(t, 0, writesPerSecond)
		objects, deleter := s.writeArchivedObjects(keyCount), storetest.NewDeleter(t, s.Store)
		var sentCount atomic.Int64
		s.server.Configure(func(o *s3server.Options) {
			o.Observe = func(r *s3server.Request, _ int64) { sentCount.Add(int64(len(r.Keys))) }
		})
		start := time.Now()
		storetest.AssertDeleted(t, deleter.Delete(t.Context(), objects))
		rate := keyCount / time.Since(start).Seconds()
		t.Logf("%d keys sent, %.0f deleted per second", sentCount.Load(), rate)
		if sentCount.Load() > keyCount*5/4 || rate < 0.75*writesPerSecond {
			t.Error("expected at most 1.25 times the keys, at 75% of the limit or more")
		}
	})
}

func TestBackoffCoversAPartitionOfManyDirectories(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const directoryCount, keysPerDirectory, readsPerSecond, rangeCount = 2000, 10, 2000, 4
		const keyCount = directoryCount * keysPerDirectory
		s := newRateLimitedBucket(t, readsPerSecond, 0)
		getKey := func(i int64) string { return fmt.Sprintf("logs/%04d/%d", i/keysPerDirectory, i%keysPerDirectory) }
		for i := range int64(keyCount) {
			s.writeVersions(getKey(i), "")
		}
		start := time.Now()
		// As in a run, several ranges are each read in key order.
		var readers sync.WaitGroup
		for firstIndex := int64(0); firstIndex < keyCount; firstIndex += keyCount / rangeCount {
			var claimedCount atomic.Int64
			for range 256 {
				readers.Go(func() {
					for offset := claimedCount.Add(1) - 1; offset < keyCount/rangeCount; offset = claimedCount.Add(1) - 1 {
						if _, err := s.Head(t.Context(), store.Ref{Key: getKey(firstIndex + offset)}); err != nil {
							t.Error(err)
						}
					}
				})
			}
		}
		readers.Wait()
		counts, rate := s.server.Counts(), keyCount/time.Since(start).Seconds()
		throttledShare := float64(counts.Throttled) / float64(counts.Total().Requests)
		t.Logf("%.1f%% throttled, %.0f served per second", 100*throttledShare, rate)
		if throttledShare > 0.1 || rate < 0.7*readsPerSecond {
			t.Error("expected at most 10% throttled, at 70% of the limit or more")
		}
	})
}

func TestSilentReadIsRetriedOnANewConnection(t *testing.T) {
	t.Parallel()
	for name, stallsBody := range map[string]bool{"before the headers": false, "in the body": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newHTTPFixture(t, opener.Options{StallTimeout: time.Hour})
			s.writeVersions("k", "0123456789")
			fault := s3server.Fault{StallBody: true, BodyBytes: 4}
			if !stallsBody {
				fault = s3server.Fault{Before: func() { <-t.Context().Done() }}
			}
			s.failNext(s3server.GetObject, fault)
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			_, body, err := s.Get(ctx, store.Ref{Key: "k"})
			storetest.Must(t, err)
			defer body.Close()
			content, err := io.ReadAll(body)
			storetest.Must(t, err)
			storetest.AssertEqual(t, "content", string(content), "0123456789")
		})
	}
}
