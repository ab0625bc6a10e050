package azure_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azpolicy "github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/azureserver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/azure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

type staticCredential struct{}

func (staticCredential) GetToken(context.Context, azpolicy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: "dummy", ExpiresOn: time.Now().Add(time.Hour)}, nil
}

// newTLSConfig returns a configuration with a static token, whose blob and management endpoints are handler.
func newTLSConfig(t *testing.T, handler http.HandlerFunc, env ...string) azure.Config {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	config := azureserver.NewConfig(append(env, "AZURE_STORAGE_ACCOUNT=acme", "AZURE_STORAGE_SERVICE_ENDPOINT="+server.URL+"/acme")...)
	config.Transport.TLSClientConfig = server.Client().Transport.(*http.Transport).TLSClientConfig
	config.ManagementEndpoint = server.URL
	config.NewCredential = func() (azcore.TokenCredential, error) { return staticCredential{}, nil }
	return config
}

func TestEachKindOfCredentialAuthorizesRequests(t *testing.T) {
	t.Parallel()
	for variable, expected := range map[string]string{
		"AZURE_STORAGE_KEY=\"" + azureserver.AccountKey + "\"\r\n": "SharedKey acme:",
		"AZURE_STORAGE_SAS_TOKEN=?sv=1&sig=secret":                 "secret",
		"UNRELATED=1": "Bearer dummy",
	} {
		var authorization atomic.Value
		s, err := openContainer(t, newTLSConfig(t, func(_ http.ResponseWriter, request *http.Request) {
			authorization.Store(request.Header.Get("Authorization") + request.URL.Query().Get("sig"))
		}, variable))
		storetest.Must(t, err)
		storetest.AssertEqual(t, "account", s.Properties().Account, "acme")
		if !strings.HasPrefix(authorization.Load().(string), expected) {
			t.Errorf("with %q the authorization is %q, expected %q", variable, authorization.Load(), expected)
		}
	}
}

func TestInvalidEnvironmentNamesTheVariableAndNoSecret(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	const connection = "AZURE_STORAGE_CONNECTION_STRING="
	endpoint := "AZURE_STORAGE_SERVICE_ENDPOINT=" + server.URL + "/acme"
	for expected, env := range map[string][]string{
		"set AZURE_STORAGE_ACCOUNT or":               nil,
		"AZURE_STORAGE_CONNECTION_STRING is invalid": {connection + "secret"},
		"not an account name":                        {"AZURE_STORAGE_ACCOUNT=acme/secret", endpoint},
		"AZURE_STORAGE_KEY is invalid":               {"AZURE_STORAGE_ACCOUNT=acme", endpoint, "AZURE_STORAGE_KEY=secret!"},
		"no Azure credentials":                       {"AZURE_STORAGE_ACCOUNT=acme", endpoint},
		"not an HTTP URL":                            {connection + "BlobEndpoint=%zz;SharedAccessSignature=sig=secret"},
		`that of the account "acme"`:                 {"AZURE_STORAGE_ACCOUNT=other", connection + "BlobEndpoint=" + server.URL + "/acme;SharedAccessSignature=sig=secret"},
		"open az://data/":                            {"AZURE_STORAGE_ACCOUNT=acme", endpoint, "AZURE_STORAGE_SAS_TOKEN=sig=secret"},
	} {
		_, err := openContainer(t, azureserver.NewConfig(env...))
		storetest.AssertError(t, err, nil, expected)
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("the error %q shows a secret", err)
		}
	}
}

func TestMissingContainerIsReported(t *testing.T) {
	t.Parallel()
	_, err := newFixture(t).server.OpenStore(t.Context(), "missing")
	storetest.AssertError(t, err, store.ErrNoBucket, "az://missing/")
}
