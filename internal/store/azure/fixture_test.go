package azure_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/azureserver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/azure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

const containerName = "data"

// fixture is a container in an account of its own.
type fixture struct {
	store.Store
	t      *testing.T
	server *azureserver.Server
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	server, err := azureserver.Start()
	storetest.Must(t, err)
	t.Cleanup(server.Close)
	storetest.Must(t, server.CreateBucket(t.Context(), containerName))
	f := &fixture{t: t, server: server}
	f.reopenStore()
	return f
}

// reopenStore replaces the store with that of a new process, whose environment also has env.
func (f *fixture) reopenStore(env ...string) {
	f.t.Helper()
	var err error
	f.Store, err = openContainer(f.t, azureserver.NewConfig(append(f.server.Env(), env...)...))
	storetest.Must(f.t, err)
}

func openContainer(t *testing.T, config azure.Config) (store.Store, error) {
	return azure.NewServiceWithConfig(store.ServiceOptions{}, config).OpenBucket(t.Context(), containerName, store.Access{})
}

func (f *fixture) getOwnerBlob(key string) *blockblob.Client {
	return f.server.GetOwnerBlob(containerName, key)
}

func (f *fixture) putWithOptions(key, body string, options store.PutOptions) store.PutResult {
	f.t.Helper()
	result, err := f.Put(f.t.Context(), key, []byte(body), options)
	storetest.Must(f.t, err)
	return result
}

func (f *fixture) headKey(key string) store.Info {
	f.t.Helper()
	info, err := f.Head(f.t.Context(), store.Ref{Key: key})
	storetest.Must(f.t, err)
	return info
}

// listOwnerKeys returns every current blob, including those that the store's listings omit.
func (f *fixture) listOwnerKeys() []string {
	f.t.Helper()
	keys, err := f.server.ListKeys(f.t.Context(), containerName, "")
	storetest.Must(f.t, err)
	return keys
}

// interceptOnce applies the result of newAction to the next request of operation, and checks that there was one.
func (f *fixture) interceptOnce(operation cloud.Operation, newAction func(*http.Request) cloud.Action) {
	hasFired := new(atomic.Bool)
	f.server.Proxy().SetInterceptor(func(request cloud.Request, raw *http.Request) cloud.Action {
		if request.Operation != operation || hasFired.Swap(true) {
			return cloud.Action{}
		}
		return newAction(raw)
	})
	f.t.Cleanup(func() {
		if !hasFired.Load() {
			f.t.Errorf("no %s request was intercepted", operation)
		}
	})
}

func dropReply(*http.Request) cloud.Action { return cloud.Action{DropReply: true} }

func newBody(text string) io.ReadSeekCloser { return streaming.NopCloser(strings.NewReader(text)) }
