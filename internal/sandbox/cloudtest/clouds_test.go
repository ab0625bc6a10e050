package cloudtest

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/azureserver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/gcsserver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// testCloud is a cloud whose server starts on first use. The tests share that server, so they must not use it in parallel.
type testCloud struct {
	name string
	// onlineClass is the coldest class that needs no retrieval.
	onlineClass string
	getServer   func() (cloud.Server, error)
	// plantedFaults each make the server ignore a precondition of every delete except the probe's, until the test ends.
	plantedFaults map[string]func(*history)
}

// gcsWriteInterval throttles repeated writes to a key as Cloud Storage does, whose interval of a second would be slow.
const gcsWriteInterval = 50 * time.Millisecond

var cloudStorage = &testCloud{
	name: "gcs", onlineClass: "ARCHIVE",
	getServer: startOnce(func() (cloud.Server, error) {
		server, err := gcsserver.Start()
		if err == nil {
			server.SetMinWriteInterval(gcsWriteInterval)
		}
		return server, err
	}),
	plantedFaults: map[string]func(*history){
		"no precondition":                ignoreGCSConditions("ifGenerationMatch", "ifMetagenerationMatch"),
		"no metageneration precondition": ignoreGCSConditions("ifMetagenerationMatch"),
	},
}

var blobStorage = &testCloud{
	name: "azure", onlineClass: "Cold",
	getServer:     startOnce(func() (cloud.Server, error) { return azureserver.Start() }),
	plantedFaults: map[string]func(*history){"no precondition": ignoreAzureConditions},
}

var testClouds = []*testCloud{cloudStorage, blobStorage}

// ignoreAzureConditions deletes each source that a request names, as its owner. The request is signed, so its
// preconditions cannot be removed.
func ignoreAzureConditions(h *history) {
	h.beforeDelete = func(raw *http.Request) {
		body, _ := io.ReadAll(raw.Body)
		raw.Body = io.NopCloser(bytes.NewReader(body))
		paths := raw.URL.Path + strings.ReplaceAll(string(body), "%2F", "/")
		for key := range h.model.latest {
			if strings.Contains(paths, h.source.name+"/"+key) {
				_, _ = h.server.(*azureserver.Server).GetOwnerBlob(h.source.name, key).Delete(raw.Context(), nil) // It may be gone.
			}
		}
	}
}

func ignoreGCSConditions(names ...string) func(*history) {
	return func(h *history) {
		setHook := h.server.(*gcsserver.Server).SetDeleteHook
		setHook(func(key string, query url.Values) int {
			for _, name := range names {
				if !strings.Contains(key, store.ProbeName) {
					query.Del(name)
				}
			}
			return 0
		})
		h.t.Cleanup(func() { setHook(nil) })
	}
}

// startedServers receives each server, for TestMain to close.
var startedServers = make(chan cloud.Server, 2)

func startOnce(start cloud.StartFunc) func() (cloud.Server, error) {
	return sync.OnceValues(func() (cloud.Server, error) {
		server, err := start()
		if err == nil {
			startedServers <- server
		}
		return server, err
	})
}

func TestMain(m *testing.M) {
	m.Run()
	close(startedServers)
	for server := range startedServers {
		server.Close()
	}
}

func (c *testCloud) openServer(t *testing.T) cloud.Server {
	t.Helper()
	server, err := c.getServer()
	storetest.Must(t, err)
	t.Cleanup(func() {
		server.Proxy().SetInterceptor(nil)
		server.Proxy().SetDateOffset(0)
	})
	return server
}

// runOnEachCloud runs test on the clouds in parallel.
func runOnEachCloud(t *testing.T, test func(*testing.T, *testCloud)) {
	for _, c := range testClouds {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}
