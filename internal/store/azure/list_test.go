package azure_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/azureserver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// listingServer lists keys in the order of compare, at most maxPageSize in a response.
type listingServer struct {
	keys         []string
	compare      func(a, b string) int
	maxPageSize  int
	requestCount int
}

func compareUTF16(a, b string) int {
	return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
}

func (s *listingServer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	s.requestCount++
	query := request.URL.Query()
	keys := slices.DeleteFunc(slices.Clone(s.keys), func(key string) bool {
		return !strings.HasPrefix(key, query.Get("prefix")) || s.compare(key, query.Get("startFrom")) < 0
	})
	offset, _ := strconv.Atoi(query.Get("marker"))
	pageSize, _ := strconv.Atoi(query.Get("maxresults"))
	end := min(offset+min(pageSize, s.maxPageSize), len(keys))
	body := []byte("<EnumerationResults><Blobs>")
	for _, key := range keys[offset:end] {
		body = fmt.Appendf(body, `<Blob><Name Encoded="true">%s</Name></Blob>`, url.QueryEscape(key))
	}
	body = append(body, "</Blobs>"...)
	if end < len(keys) {
		body = fmt.Appendf(body, "<NextMarker>%d</NextMarker>", end)
	}
	_, _ = w.Write(append(body, "</EnumerationResults>"...))
}

func openMockContainer(t *testing.T, handler http.Handler, env ...string) store.Store {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	s, err := openContainer(t, azureserver.NewConfig(append(env, "AZURE_STORAGE_CONNECTION_STRING="+azureserver.FormatConnectionString(server.URL+"/acme", "acme"))...))
	storetest.Must(t, err)
	return s
}

func TestListingIsBytewiseInEitherServiceOrder(t *testing.T) {
	t.Parallel()
	server := &listingServer{compare: strings.Compare}
	s := openMockContainer(t, server)
	random := rand.New(rand.NewPCG(1, 2))
	runes := []rune("ab/\uff08\uffff\U0001f600\U0010ffff")
	generateKey := func(minLength, maxLength int) (key string) {
		for range minLength + random.IntN(maxLength-minLength+1) {
			key += string(runes[random.IntN(len(runes))])
		}
		return key
	}
	for i := range 300 {
		server.keys = nil
		for range random.IntN(30) {
			server.keys = append(server.keys, generateKey(1, 3))
		}
		server.compare = []func(a, b string) int{strings.Compare, compareUTF16}[i%2]
		server.keys = slices.Compact(slices.SortedFunc(slices.Values(server.keys), server.compare))
		server.maxPageSize = 1 + random.IntN(8)
		query := store.ListQuery{Prefix: generateKey(0, 1), After: generateKey(0, 3), Limit: 1 + random.IntN(6)}
		expected := slices.DeleteFunc(slices.Sorted(slices.Values(server.keys)), func(key string) bool {
			return key <= query.After || !strings.HasPrefix(key, query.Prefix)
		})
		storetest.AssertEqual(t, fmt.Sprintf("%+q of %+q", query.Prefix+" after "+query.After, server.keys), storetest.ListKeys(t, s, query), expected)
	}
}

func TestListingOfADirectoryWithAnEmojiIsLinear(t *testing.T) {
	t.Parallel()
	server := &listingServer{compare: compareUTF16, maxPageSize: 12}
	for i := range 600 {
		server.keys = append(server.keys, fmt.Sprintf("photos\U0001f600/%03d", i))
	}
	s := openMockContainer(t, server)
	storetest.AssertEqual(t, "keys", storetest.ListKeys(t, s, store.ListQuery{Limit: 10}), server.keys)
	if pageCount := len(server.keys) / 10; server.requestCount > 3*pageCount {
		t.Errorf("%d pages took %d requests", pageCount, server.requestCount)
	}
}

func TestListingOutOfOrderIsRefused(t *testing.T) {
	t.Parallel()
	s := openMockContainer(t, &listingServer{keys: []string{"a/b", "a-c"}, compare: strings.Compare, maxPageSize: 2})
	_, err := s.List(t.Context(), store.ListQuery{})
	storetest.AssertError(t, err, store.ErrUnsupported, "in order")
}
