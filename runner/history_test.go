package runner

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

func TestReadsCostAtMostTwiceTheRequestsAtTenTimesTheHistory(t *testing.T) {
	f := newGuideFixture(t)
	f.s3.CreateBucket("copies")
	random := rand.New(rand.NewPCG(1, 2))
	var lastKey string
	addRuns := func(runCount int) {
		for range runCount {
			for range 20 {
				lastKey = fmt.Sprintf("%016x", random.Uint64())
				f.logs.PutBytes(lastKey, []byte(lastKey))
			}
			f.s3.Clock.Advance(time.Minute)
			f.runCommand(exitDone, "archive", "s3://acme-logs/", guideArchive, "--delete-source", "--storage-class", "GLACIER_IR", "--inspect-every-object=false")
		}
	}
	countRequests := func() map[string]int64 {
		at := "s3://acme-logs/" + lastKey
		counts := map[string]int64{}
		for _, args := range [][]string{
			{"cat", guideArchive, at},
			{"locate", guideArchive, at},
			{"ls", guideArchive, "s3://acme-logs/" + lastKey[:1]},
			{"restore", guideArchive, at, "--to", "s3://copies/"},
		} {
			f.s3.ResetCounts()
			f.runCommand(exitDone, args...)
			counts[args[0]] = f.s3.Counts().Total().Requests
		}
		return counts
	}
	addRuns(5)
	before := countRequests()
	addRuns(45)
	for command, count := range countRequests() {
		if count > 2*before[command] {
			t.Errorf("%s takes %d requests after 5 runs and %d after 50", command, before[command], count)
		}
	}
}
