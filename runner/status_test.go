package runner

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// copyState stores copyCount copies of every key of the archive that contains id, under new IDs.
func copyState(bucket *s3server.Bucket, id string, firstIndex, copyCount int) {
	for _, object := range bucket.Objects("state/") {
		for i := firstIndex; strings.Contains(object.Key, id) && i < firstIndex+copyCount; i++ {
			newID := fmt.Sprintf("%s%06d", id[:1], i)
			bucket.PutBytes(strings.ReplaceAll(object.Key, id, newID), bytes.ReplaceAll(object.Body, []byte(id), []byte(newID)))
		}
	}
}

func TestStatusCostsAtMostTwiceTheRequestsAtTenTimesTheHistory(t *testing.T) {
	f := newCommandFixture(t)
	archive := f.s3.CreateBucket("cold")
	f.putOldObject("src", "a", []byte("a"))
	var run, restored struct{ ID string }
	runJSON, _ := f.runCommand(exitDone, "archive s3://src/ s3://cold/ --storage-class standard --json")
	restoreJSON, _ := f.runCommand(exitDone, "restore s3://cold/ s3://src/a --to s3://src/back/ --json")
	if err := errors.Join(json.Unmarshal([]byte(runJSON), &run), json.Unmarshal([]byte(restoreJSON), &restored)); err != nil {
		t.Fatal(err)
	}
	stdout, _ := f.runCommand(exitDone, "status s3://cold/")
	f.assertMatches(stdout, `^`+run.ID+` .* succeeded`, `^`+restored.ID+` .* completed +1 +1 +0 +0$`)
	stdout, _ = f.runCommand(exitDone, "status s3://cold/ "+restored.ID)
	f.assertMatches(stdout, `^Restored +1 of 1 object`)

	var previousRunCount int
	var previousRequestCount int64
	for _, runCount := range []int{100, 1000, 10_000} {
		copyState(archive, run.ID, previousRunCount, runCount-previousRunCount)
		copyState(archive, restored.ID, previousRunCount/10, (runCount-previousRunCount)/10)
		f.s3.ResetCounts()
		stdout, _ := f.runCommand(exitDone, "status s3://cold/")
		f.assertMatches(stdout, `(^\w+ .* succeeded .*\n){9}`, `There are more restores`)
		requestCount := f.s3.Counts().Total().Requests
		t.Logf("%d runs and %d restores: %d requests", runCount, runCount/10, requestCount)
		if previousRequestCount > 0 && requestCount > 2*previousRequestCount {
			t.Errorf("%d requests at %d runs, and %d at %d", requestCount, runCount, previousRequestCount, previousRunCount)
		}
		previousRunCount = runCount
		previousRequestCount = requestCount
	}
}
