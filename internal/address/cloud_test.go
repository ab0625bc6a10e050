package address

import (
	"strings"
	"testing"
)

func TestParseReturnsTheCloudBucketAndKey(t *testing.T) {
	type parts struct {
		cloud       Cloud
		bucket, key string
	}
	longBlobName := strings.Repeat("é", maxBlobNameLength)
	for text, expected := range map[string]parts{
		"GS://logs.example.com/a//b":  {Google, "logs.example.com", "a//b"},
		"gs://my_logs":                {Google, "my_logs", ""},
		"az://app-logs/a b?c":         {Azure, "app-logs", "a b?c"},
		"az://$web/index.html":        {Azure, "$web", "index.html"},
		"az://logs/" + longBlobName:   {Azure, "logs", longBlobName},
		"/data/gs://not-a-bucket/key": {NoCloud, "", ""},
	} {
		at, err := Parse(text)
		if actual := (parts{at.Cloud(), at.Bucket(), at.Key()}); err != nil || actual != expected {
			t.Errorf("Parse(%.40q) = %.40v, %v; expected %.40v", text, actual, err, expected)
		}
	}
}

func TestParseNamesTheRuleOrTheEquivalentAddress(t *testing.T) {
	for text, expected := range map[string]string{
		"gs://Logs/a":                            "lowercase",
		"gs://logs/a\nb":                         "line break",
		"gs://logs/" + strings.Repeat("é", 513):  "1026 bytes",
		"az://logs/" + strings.Repeat("k", 1025): "1025 characters",
		"az://a--b/key":                          "valid container",
		"az://acme.blob.core.windows.net/logs/a": "AZURE_STORAGE_ACCOUNT",

		"https://storage.googleapis.com/logs/app/a.json":              `write "gs://logs/app/a.json"`,
		"https://logs.storage.googleapis.com/app/":                    `write "gs://logs/app/"`,
		"https://console.cloud.google.com/storage/browser/logs/a%20b": "percent escapes decoded",
		"https://acme.blob.core.windows.net/logs/app/?sig=secret":     `write "az://logs/app/", and set`,
		"wasbs://logs@acme.blob.core.windows.net/app/":                `write "az://logs/app/"`,
		"abfss://logs@acme.dfs.core.windows.net/app/":                 `write "az://logs/app/"`,
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "secret") {
			t.Errorf("Parse(%.60q) = %v, expected %q and no query string", text, err, expected)
		}
	}
}
