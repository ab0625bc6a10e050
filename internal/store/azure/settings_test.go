package azure_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

var accountLocation = []string{"AZURE_SUBSCRIPTION_ID=s", "AZURE_RESOURCE_GROUP=g"}

// openWithResources serves the JSON documents of resources by their path in the account, and notFoundCode for others.
func openWithResources(t *testing.T, resources map[string]string, notFoundCode string, env ...string) store.Store {
	s, err := openContainer(t, newTLSConfig(t, func(w http.ResponseWriter, request *http.Request) {
		resourcePath, isManagement := strings.CutPrefix(request.URL.Path, "/subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/acme/")
		body := resources[resourcePath]
		switch {
		case !isManagement:
			body = "<StorageServiceProperties><DeleteRetentionPolicy><Enabled>true</Enabled><Days>7</Days></DeleteRetentionPolicy></StorageServiceProperties>"
		case body == "":
			w.WriteHeader(http.StatusNotFound)
			body = `{"error": {"code": "` + notFoundCode + `"}}`
		}
		_, _ = io.WriteString(w, body)
	}, env...))
	storetest.Must(t, err)
	return s
}

func TestLifecycleRulesAreThoseOfTheContainer(t *testing.T) {
	t.Parallel()
	const deletes = `"actions": {"baseBlob": {"delete": {"daysAfterModificationGreaterThan": 30.0}}}`
	s := openWithResources(t, map[string]string{"managementPolicies/default": `{"properties": {"policy": {"rules": [
		{"name": "all", "definition": {` + deletes + `}},
		{"name": "disabled", "enabled": false, "definition": {` + deletes + `}},
		{"name": "append", "definition": {"filters": {"blobTypes": ["appendBlob"]}, ` + deletes + `}},
		{"name": "prefixes", "enabled": true, "definition": {
			"filters": {"blobTypes": ["blockBlob"], "prefixMatch": ["data/logs/", "da", "database/", "other"], "blobIndexMatch": [{"name": "a", "op": "==", "value": "b"}]},
			"actions": {"baseBlob": {"tierToArchive": {"daysAfterLastAccessTimeGreaterThan": 9}}, "version": {"delete": {"daysAfterCreationGreaterThan": 5}}}}}
	]}}}`}, "", accountLocation...)
	settings, err := store.GetSettings(t.Context(), s)
	storetest.Must(t, err)
	wholeContainer := store.LifecycleRule{
		ID: "prefixes", Tags: map[string]string{"a": "b"}, NoncurrentExpireDays: 5,
		Transitions: []policy.StorageClass{policy.AzureArchive}, TransitionTimes: []store.TransitionTime{{Days: 9}},
	}
	logs := wholeContainer
	logs.Prefix = "logs/"
	storetest.AssertEqual(t, "settings", settings, store.Settings{
		SoftDeleteDays: 7, Lifecycle: []store.LifecycleRule{{ID: "all", Expires: true, ExpireDays: 30}, logs, wholeContainer},
	})
}

func TestUnknownRulesAreUnsafe(t *testing.T) {
	t.Parallel()
	const declaration = "ARCHIVER_AZURE_ACCOUNT_WITHOUT_RULES="
	for _, c := range []struct {
		env                         []string
		notFoundCode, expectedError string
	}{
		{nil, "", "set AZURE_SUBSCRIPTION_ID and AZURE_RESOURCE_GROUP"},
		{[]string{declaration + "other"}, "", declaration + "acme"},
		{[]string{declaration + "acme"}, "", ""},
		{accountLocation, "ManagementPolicyNotFound", ""},
		{accountLocation, "ResourceGroupNotFound", "404 ResourceGroupNotFound"},
	} {
		s := openWithResources(t, nil, c.notFoundCode, c.env...)
		_, lifecycleErr := store.GetSettings(t.Context(), s)
		_, replicationErr := store.GetReplicationRules(t.Context(), s)
		for _, err := range []error{lifecycleErr, replicationErr} {
			if c.expectedError == "" {
				storetest.Must(t, err)
			} else {
				storetest.AssertError(t, err, store.ErrUnsafeDelete, c.expectedError)
			}
		}
	}
}

func TestReplicationRulesAreThoseOfTheSourceContainer(t *testing.T) {
	t.Parallel()
	s := openWithResources(t, map[string]string{
		"objectReplicationPolicies": `{"value": [{"name": "out", "properties": {"sourceAccount": "/subscriptions/s/storageAccounts/acme"}},
			{"name": "in", "properties": {"sourceAccount": "other"}}]}`,
		"objectReplicationPolicies/out": `{"properties": {"destinationAccount": "backup", "rules": [
			{"ruleId": "1", "sourceContainer": "data", "destinationContainer": "copy", "filters": {"prefixMatch": ["logs/"]}},
			{"ruleId": "2", "sourceContainer": "other", "destinationContainer": "copy"}]}}`,
	}, "", accountLocation...)
	rules, err := store.GetReplicationRules(t.Context(), s)
	storetest.Must(t, err)
	storetest.AssertEqual(t, "rules", rules, []store.ReplicationRule{{ID: "1", Prefix: "logs/", Destination: "backup/copy", ReplicatesDeleteMarkers: true}})
}
