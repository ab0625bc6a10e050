package gcs_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/gcsserver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.RunConformance(t, func(t *testing.T) store.Store { return newFixture(t).Store })
}

func TestConformanceWithVersioningAndACLs(t *testing.T) {
	storetest.RunConformance(t, func(t *testing.T) store.Store { return newFixture(t, enableVersioning, enableACLs).Store })
}

// The emulator alone is an independent check of the wire format, which the front and the client could both get wrong.
func TestEmulatorWithoutFront(t *testing.T) {
	emulator, err := gcsserver.StartEmulator()
	storetest.Must(t, err)
	defer emulator.Stop()
	openNewBucket := func(t *testing.T) store.Store {
		name := newBucketName()
		response, err := http.Post(emulator.URL+"/storage/v1/b?project=test", "application/json", strings.NewReader(`{"name":"`+name+`"}`))
		storetest.Must(t, err)
		response.Body.Close()
		opened, err := newService(emulator.URL, store.ServiceOptions{}).OpenBucket(t.Context(), name, store.Access{})
		storetest.Must(t, err)
		return opened
	}
	// It drops contexts, and ignores the preconditions of a delete.
	storetest.RunConformance(t, openNewBucket, storetest.Attributes, storetest.ConditionalDelete)

	bucket := openNewBucket(t)
	_, err = store.NewDeleter(t.Context(), bucket, "logs/")
	storetest.AssertError(t, err, store.ErrUnsafeDelete, "precondition")
	storetest.AssertEqual(t, "keys after the probe", storetest.ListKeys(t, bucket, store.ListQuery{}), nil)
}
