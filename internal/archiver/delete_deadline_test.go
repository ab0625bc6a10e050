package archiver_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/archiver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

var (
	throttleFault      = s3server.Fault{Status: http.StatusServiceUnavailable, Code: "SlowDown"}
	internalErrorFault = s3server.Fault{Status: http.StatusInternalServerError, Code: "InternalError"}
)

func isBatchDeleteOf(r *s3server.Request, key string) bool {
	return r.Op == s3server.DeleteObjects && r.Bucket == "logs" && slices.Contains(r.Keys, key)
}

// delayRequest calls callback during the first request that matches filter, and applies fault to it after delay.
func (f *fixture) delayRequest(filter func(*s3server.Request) bool, delay time.Duration, fault s3server.Fault, callback func()) {
	var hasFired atomic.Bool
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if !filter(r) || hasFired.Swap(true) {
			return s3server.Fault{}
		}
		callback()
		time.Sleep(delay)
		return fault
	})
}

func (f *fixture) addTag(key string) {
	f.logs.Update(key, func(o *s3server.Object) { o.Tags = map[string]string{"added": "later"} })
}

func TestADelayedDeleteRepeatsItsChecks(t *testing.T) {
	for name, versioning := range map[string]func(*s3server.BucketConfig){
		"unversioned": func(*s3server.BucketConfig) {},
		"versioned":   func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				f.logs.Configure(versioning)
				for _, key := range []string{"rewritten", "tagged", "unchanged", "uploading"} {
					f.logs.PutBytes(key, getBody(key))
				}
				f.delayRequest(func(r *s3server.Request) bool { return isBatchDeleteOf(r, "unchanged") }, 11*time.Second, throttleFault, func() {
					f.logs.PutBytes("rewritten", getBody("rewritten"))
					f.addTag("tagged")
					input := s3.CreateMultipartUploadInput{Bucket: aws.String("logs"), Key: aws.String("uploading")}
					if _, err := f.s3.Client().CreateMultipartUpload(t.Context(), &input); err != nil {
						t.Error(err)
					}
				})
				r := f.runArchiver()
				f.assertKept(r, archiver.KeptChanged, "rewritten")
				f.assertKept(r, archiver.KeptTagsDiffer, "tagged")
				f.assertKept(r, archiver.KeptUploadOpen, "uploading")
				f.assertSources("rewritten", "tagged", "uploading")
				f.assertNothingPending()
			})
		})
	}
}

func TestADelayedDeleteOfANoncurrentVersionRepeatsItsChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.policy.NoncurrentVersions = true
		f.logs.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
		noncurrent := f.logs.PutBytes("k", []byte("first"))
		f.s3.Clock.Advance(2 * time.Second)
		f.logs.PutBytes("k", []byte("second"))
		isVersionDelete := func(r *s3server.Request) bool {
			return isBatchDeleteOf(r, "k") && strings.Contains(string(r.Body), noncurrent.Version)
		}
		f.delayRequest(isVersionDelete, 11*time.Second, throttleFault, func() {
			_, err := f.s3.Client().PutObjectTagging(t.Context(), &s3.PutObjectTaggingInput{
				Bucket: aws.String("logs"), Key: aws.String("k"), VersionId: &noncurrent.Version,
				Tagging: &types.Tagging{TagSet: []types.Tag{{Key: aws.String("added"), Value: aws.String("later")}}},
			})
			if err != nil {
				t.Error(err)
			}
		})
		f.runArchiver()
		f.assertSources()
		versions := slices.DeleteFunc(f.logs.Versions("k"), func(o s3server.Object) bool { return o.DeleteMarker })
		if len(versions) != 1 || versions[0].Version != noncurrent.Version {
			t.Errorf("versions = %+v, expected only the tagged one", versions)
		}
	})
}

func TestADelayedCheckRepeatsTheEarlierChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "tagged", "unchanged")
		var attemptCount atomic.Int32
		f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
			if r.Op != s3server.ListMultipartUploads || r.Bucket != "logs" || attemptCount.Add(1) > 25 {
				return s3server.Fault{}
			}
			f.addTag("tagged")
			time.Sleep(5 * time.Second)
			return throttleFault
		})
		f.assertKept(f.runArchiver(), archiver.KeptTagsDiffer, "tagged")
		f.assertSources("tagged")
	})
}

func TestADelayedDeleteWithALostResponseCountsAsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "k")
		f.delayRequest(func(r *s3server.Request) bool { return isBatchDeleteOf(r, "k") }, 11*time.Second, s3server.Fault{LoseReply: true}, func() {})
		if r := f.runArchiver(); r.Deleted != 1 {
			t.Errorf("outcome %+v, expected Deleted", r.outcomes["k"])
		}
	})
}

func TestDelayedDeletesCompleteInSmallerBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, formatKeys("k%03d", 100)...)
		f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
			if r.Op != s3server.DeleteObjects || len(r.Keys) <= 10 {
				return s3server.Fault{}
			}
			time.Sleep(11 * time.Second)
			return throttleFault
		})
		f.runArchiver()
		f.assertSources()
	})
}

func TestSustainedThrottlingLeavesSourcesForTheNextRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "k")
		f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
			if !isBatchDeleteOf(r, "k") {
				return s3server.Fault{}
			}
			time.Sleep(4 * time.Second)
			return throttleFault
		})
		if outcome := f.runArchiver().outcomes["k"]; outcome.Reason != archiver.ReasonNotDeleted {
			t.Errorf("outcome %+v, expected Reason %q", outcome, archiver.ReasonNotDeleted)
		}
		f.assertSources("k")
		f.s3.SetFaults(nil)
		f.runArchiver()
		f.assertSources()
		f.assertArchived("k")
	})
}

// The first attempt deletes the object, so only a repeated listing protects one that is written after it.
func TestADeleteWithALostResponseRepeatsItsChecks(t *testing.T) {
	for name, key := range map[string]string{"batch": "k", "single request": "k\x01"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, key)
			var isResponseLost, isRewritten atomic.Bool
			f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
				if isResponseLost.Load() && !isRewritten.Swap(true) {
					f.logs.PutBytes(key, getBody(key))
				}
				isDelete := isBatchDeleteOf(r, key) || r.Op == s3server.DeleteObject && r.Key == key
				return s3server.Fault{LoseReply: isDelete && !isResponseLost.Swap(true)}
			})
			f.assertKept(f.runArchiver(), archiver.KeptChanged, key)
			f.assertSources(key)
		})
	}
}

func TestDeletesOutlastAFewSecondsOfServerErrors(t *testing.T) {
	f := newFixture(t, "k")
	var outageEnd atomic.Pointer[time.Time]
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if !isBatchDeleteOf(r, "k") {
			return s3server.Fault{}
		}
		outageEnd.CompareAndSwap(nil, new(f.s3.Clock.Now().Add(5*time.Second)))
		if f.s3.Clock.Now().After(*outageEnd.Load()) {
			return s3server.Fault{}
		}
		return internalErrorFault
	})
	f.runArchiver()
	f.assertSources()
}

func TestAKeyThatAlwaysFailsIsReportedWithItsCauseAndBlocksNoOther(t *testing.T) {
	f := newFixture(t, formatKeys("k%03d", 100)...)
	var hasFailedWholeBatch atomic.Bool
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if isBatchDeleteOf(r, "k000") && !hasFailedWholeBatch.Swap(true) {
			return internalErrorFault
		}
		return s3server.Fault{KeyErrors: map[string]string{"k000": "InternalError"}}
	})
	outcome := f.runArchiver().outcomes["k000"]
	f.assertSources("k000")
	if outcome.Reason != archiver.ReasonNotDeleted || !strings.Contains(outcome.Detail, "InternalError") {
		t.Errorf("outcome %+v, expected Reason %q and the store's error", outcome, archiver.ReasonNotDeleted)
	}
}
