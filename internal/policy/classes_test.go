package policy

import (
	"slices"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
)

func TestResolveDefaultsUsesTheClassesOfTheArchivesCloud(t *testing.T) {
	for _, test := range []struct {
		archive         address.Address
		given, expected StorageClass
	}{
		{"s3://vault/", "", Glacier},
		{"/vault/", "", Glacier},
		{"gs://vault/", "", Coldline},
		{"az://vault/", "", Cold},
		{"gs://vault/", "archive", GoogleArchive},
		{"gs://vault/", AzureArchive, GoogleArchive},
		{"az://vault/", GoogleArchive, AzureArchive},
		{"az://vault/", "standard", Hot},
	} {
		p := Policy{Source: "s3://logs/", Bundle: Bundle{StorageClass: test.given}}.ResolveDefaults(test.archive)
		if err := p.Validate(test.archive); err != nil || p.Bundle.StorageClass != test.expected {
			t.Errorf("%q in %s is %q, expected %q: %v", test.given, test.archive, p.Bundle.StorageClass, test.expected, err)
		}
	}
}

func TestValidateRejectsWhatTheCloudLacks(t *testing.T) {
	for fields, expected := range map[string]string{
		`"bundle":{"storage_class":"DEEP_ARCHIVE"}`:                           `"DEEP_ARCHIVE" is a storage class of S3, not of Azure Blob Storage: choose Hot, Cool, Cold or Archive`,
		`"rules":[{"storage_class":"NEARLINE"}]`:                              "of Cloud Storage, not of Azure",
		`"select":{"storage_classes":["Cool"]}`:                               "of Azure Blob Storage, not of Cloud Storage",
		`"retention":{"transitions":[{"after":"1y","storage_class":"cool"}]}`: "Cool is no colder",
		`"retention":{"object_lock":{"mode":"GOVERNANCE","for":"1y"}}`:        "object_lock: needs an archive in S3",
		`"inventory":"s3://reports/"`:                                         "inventory: needs a source in S3, and is not supported in Cloud Storage",
		`"access_logs":{"address":"s3://reports/"}`:                           "access_logs: needs a source in S3",
		`"noncurrent_versions":true`:                                          "noncurrent_versions: needs a source in S3",
		`"expected_bucket_owner":"111122223333"`:                              "expected_bucket_owner: needs a source in S3",
		`"large_objects":{"action":"copy"}`:                                   "copy is done by S3",
		`"bundle":{"auto_extract":true}`:                                      "auto_extract: needs an archive in S3",
	} {
		p := Policy{Source: "gs://logs/app/"}
		if err := DecodeStrict([]byte("{"+fields+"}"), &p); err != nil {
			t.Fatal(err)
		}
		if err := p.Validate("az://vault/"); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s gave %v, expected %q", fields, err, expected)
		}
	}
	err := Archive{Address: "gs://vault/", KMSKey: "key", Table: "table", ExpectedBucketOwner: "111122223333"}.Validate()
	if len(Errors(err)) != 3 {
		t.Errorf("a KMS key, a table and an owner in Cloud Storage gave %v", err)
	}
}

func TestSummaryNamesTheCloudsMinimumDurationAndTransfer(t *testing.T) {
	p := Policy{Source: "gs://logs/app/", Bundle: Bundle{StorageClass: "archive"}}
	for archive, expected := range map[address.Address]string{
		"gs://vault/": "readable at once, for a fee per GB, and Cloud Storage bills each bundle for at least 365 days.\nThe originals",
		"az://vault/": "up to 15 hours, and Azure Blob Storage bills each bundle for at least 180 days.\nThe archive is on another cloud: Cloud Storage bills",
	} {
		if summary := p.Summary(archive); !strings.Contains(summary, expected) {
			t.Errorf("the summary for %s lacks %q:\n%s", archive, expected, summary)
		}
	}
}

func TestConvertToS3KeepsTheAvailability(t *testing.T) {
	for _, cloud := range address.Clouds() {
		for _, class := range GetClassSet(cloud).Bundle {
			if converted := class.ConvertToS3(); !slices.Contains(BundleClasses(), converted) || converted.NeedsRetrieval() != class.NeedsRetrieval() {
				t.Errorf("%s of %s converts to %s", class, cloud, converted)
			}
		}
	}
}
