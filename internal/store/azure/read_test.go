package azure_test

import (
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/azureserver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func TestMetadataKeepsItsLetterCase(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	expected := map[string]string{"lower": "1", "UPPER": "2", "camelCase": "3"}
	f.putWithOptions("k", "body", store.PutOptions{Attributes: store.Attributes{Metadata: expected}})
	stored, err := f.server.GetObject(t.Context(), containerName, "k")
	storetest.Must(t, err)
	storetest.AssertEqual(t, "stored metadata", stored.Metadata, expected)

	// The test server's proxy also serves as an HTTP proxy for itself.
	config := azureserver.NewConfig(f.server.Env()...)
	config.Transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(f.server.Proxy().URL) }
	proxied, err := openContainer(t, config)
	storetest.Must(t, err)
	for expectedListCount, s := range []store.Store{f.Store, proxied} {
		info, _ := storetest.Get(t, s, store.Ref{Key: "k"})
		storetest.AssertEqual(t, "metadata", info.Attributes.Metadata, expected)
		storetest.AssertEqual(t, "list requests", f.server.Proxy().TakeCounts()[cloud.OperationList], expectedListCount)
	}
}

func TestHeadReportsImmutabilityAndReplication(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	storetest.Put(t, f.Store, "k", "")
	const untilHeader = "x-ms-immutability-policy-until-date"
	for _, c := range []struct {
		headers                  []string
		isLocked, isUnreplicated bool
	}{
		{[]string{untilHeader, "Wed, 21 Oct 2099 07:28:00 GMT"}, true, false},
		{[]string{untilHeader, "Wed, 21 Oct 2015 07:28:00 GMT", "x-ms-legal-hold", "false"}, false, false},
		{[]string{"x-ms-or-policy_rule", "failed"}, false, true},
		{[]string{"x-ms-or-policy_rule", "complete", "x-ms-or-policy-id", "id"}, false, false},
	} {
		f.server.SetHeaders(containerName, "k", c.headers...)
		info := f.headKey("k")
		storetest.AssertEqual(t, fmt.Sprint(c.headers), []bool{info.Locked, info.IsUnreplicated}, []bool{c.isLocked, c.isUnreplicated})
	}
}

func TestDefaultEncryptionScopeIsArchived(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	storetest.Put(t, f.Store, "k", "")
	f.server.SetHeaders(containerName, "", "x-ms-default-encryption-scope", "finance")
	f.server.SetHeaders(containerName, "k", "x-ms-encryption-scope", "finance")
	f.reopenStore()
	storetest.AssertEqual(t, "ReasonToSkip", f.headKey("k").ReasonToSkip, "")
}

func TestHierarchicalNamespaceIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	storetest.Put(t, f.Store, "k", "")
	f.server.SetHeaders(containerName, "k", "x-ms-resource-type", "file")
	_, _, err := f.Get(t.Context(), store.Ref{Key: "k"})
	storetest.AssertError(t, err, store.ErrUnsupported, "hierarchical namespace")
	f.server.SetHeaders(containerName, "", "x-ms-is-hns-enabled", "true")
	_, err = f.server.OpenStore(t.Context(), containerName)
	storetest.AssertError(t, err, store.ErrUnsupported, "hierarchical namespace")
}

func TestThrottledRequestsOutlastTheRetriesOfOtherErrors(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	storetest.Put(t, f.Store, "k", "")
	for status, isSuccessExpected := range map[int]bool{http.StatusServiceUnavailable: true, http.StatusInternalServerError: false} {
		var requestCount atomic.Int32
		f.server.Proxy().SetInterceptor(func(cloud.Request, *http.Request) cloud.Action {
			if requestCount.Add(1) <= 10 {
				return cloud.Action{Status: status}
			}
			return cloud.Action{}
		})
		if _, err := f.Head(t.Context(), store.Ref{Key: "k"}); (err == nil) != isSuccessExpected {
			t.Errorf("after 10 responses with status %d, the error is %v", status, err)
		}
	}
}
