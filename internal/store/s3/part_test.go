package s3_test

import (
	"runtime"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func TestUploadMemoryDoesNotGrowWithObjectSize(t *testing.T) {
	const objectBytes, maxAllocatedBytes = 5 << 40, 32 << 20
	s := newInProcessFixture(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := storetest.Upload(t, s, "k", []byte("start"), store.PutOptions{SizeHint: objectBytes})
	storetest.Must(t, err)
	runtime.ReadMemStats(&after)
	if allocatedBytes := after.TotalAlloc - before.TotalAlloc; allocatedBytes > maxAllocatedBytes {
		t.Errorf("%d bytes were allocated, expected at most %d", allocatedBytes, maxAllocatedBytes)
	}
	storetest.AssertBody(t, s, "k", []byte("start"))
}

func TestPartsInScratchFilesSurviveARetry(t *testing.T) {
	const partSize = 17 << 20
	s := newHTTPFixture(t, opener.Options{})
	s.failNext(s3server.UploadPart, s3server.Fault{Status: 500, Code: "InternalError"})
	body := storetest.RandomBytes(partSize + 1000)
	_, err := storetest.Upload(t, s, "k", body, store.PutOptions{SizeHint: 8000 * partSize})
	storetest.Must(t, err)
	storetest.AssertEqual(t, "UploadPart requests", s.countRequests(s3server.UploadPart), 3)
	storetest.AssertBody(t, s, "k", body)
}
