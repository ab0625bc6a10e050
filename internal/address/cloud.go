package address

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Cloud identifies an object storage service. Its value is the scheme of its addresses.
type Cloud string

// The clouds. NoCloud is the Cloud of a local path.
const (
	NoCloud Cloud = ""
	AWS     Cloud = "s3"
	Google  Cloud = "gs"
	Azure   Cloud = "az"
)

const (
	schemeSeparator = "://"

	// maxBlobNameLength is Azure's limit on a blob name, in characters.
	maxBlobNameLength = 1024
)

var (
	// Old buckets in us-east-1 may contain capitals and underscores.
	s3BucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,253}[A-Za-z0-9]$`)
	// A name with dots may have 222 characters.
	gcsBucketName      = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]$`)
	azureContainerName = regexp.MustCompile(`^(\$(root|web|logs)|[a-z0-9][a-z0-9-]{1,61}[a-z0-9])$`)

	// foreignURLs match the URLs by which other tools name an object. Each has the groups bucket and key.
	foreignURLs = []struct {
		cloud   Cloud
		pattern *regexp.Regexp
	}{
		{Google, regexp.MustCompile(`(?i)^(?:https?://storage\.(?:googleapis|cloud\.google)\.com/|https://console\.cloud\.google\.com/storage/browser/|gcs://)(?P<bucket>[^/?]+)/?(?P<key>[^?]*)`)},
		{Google, regexp.MustCompile(`(?i)^https?://(?P<bucket>[^/]+)\.storage\.googleapis\.com/?(?P<key>[^?]*)`)},
		{Azure, regexp.MustCompile(`(?i)^(?:https?://[a-z0-9]+\.(?:blob|dfs)\.core\.[a-z.]+/|azure://)(?P<bucket>[^/?]+)/?(?P<key>[^?]*)`)},
		{Azure, regexp.MustCompile(`(?i)^(?:wasbs?|abfss?)://(?P<bucket>[^/@?]+)(?:@[^/?]+)?/?(?P<key>[^?]*)`)},
	}
)

// Clouds lists every Cloud except NoCloud.
func Clouds() []Cloud { return []Cloud{AWS, Google, Azure} }

// ServiceName returns the name of the cloud's storage service, for messages.
func (c Cloud) ServiceName() string {
	switch c {
	case AWS:
		return "S3"
	case Google:
		return "Cloud Storage"
	case Azure:
		return "Azure Blob Storage"
	default:
		return "a directory"
	}
}

// NewAddress returns the address of a key or prefix in a bucket or container of the cloud. It validates neither.
func (c Cloud) NewAddress(bucket, key string) Address {
	return Address(string(c) + schemeSeparator + bucket + "/" + key)
}

// GetPrefix returns the text with which every address of the cloud starts, such as "s3://".
func (c Cloud) GetPrefix() string { return string(c) + schemeSeparator }

// parseAddress validates the bucket and key of text, which starts with the cloud's prefix in any letter case.
func (c Cloud) parseAddress(text string) (Address, error) {
	bucket, key, _ := strings.Cut(text[len(c.GetPrefix()):], "/")
	switch {
	case c == AWS && !s3BucketName.MatchString(bucket):
		return "", fmt.Errorf("%q does not name a valid bucket: write s3://bucket/key", text)
	case c == Google && !gcsBucketName.MatchString(bucket):
		return "", fmt.Errorf("%q does not name a valid bucket: write gs://bucket/key, where the bucket has at least 3 lowercase letters, digits, dots, hyphens or underscores", text)
	case c == Azure && (!azureContainerName.MatchString(bucket) || strings.Contains(bucket, "--")):
		return "", fmt.Errorf("%q does not name a valid container: write az://container/key, where the container has 3 to 63 lowercase letters, digits or single hyphens; %s", text, azureAccountAdvice)
	case !utf8.ValidString(key):
		return "", fmt.Errorf("the key in %q is not UTF-8, which %s requires", text, c.ServiceName())
	case c == Azure && utf8.RuneCountInString(key) > maxBlobNameLength:
		return "", fmt.Errorf("the key in %.60q… is %d characters long, and %s allows %d", text, utf8.RuneCountInString(key), c.ServiceName(), maxBlobNameLength)
	case c != Azure && len(key) > MaxKeyBytes:
		return "", fmt.Errorf("the key in %.60q… is %d bytes long, and %s allows %d", text, len(key), c.ServiceName(), MaxKeyBytes)
	case c == Google && strings.ContainsAny(key, "\r\n"):
		return "", fmt.Errorf("the key in %q contains a line break, which %s does not allow", text, c.ServiceName())
	}
	return c.NewAddress(bucket, key), nil
}

const azureAccountAdvice = "set the storage account in AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING"

// checkForeignURL returns an error with the equivalent address if text matches one of foreignURLs. The error omits
// the query string, which may contain a signature.
func checkForeignURL(text string) error {
	for _, foreign := range foreignURLs {
		match := foreign.pattern.FindStringSubmatch(text)
		if match == nil {
			continue
		}
		equivalent := foreign.cloud.NewAddress(match[foreign.pattern.SubexpIndex("bucket")], match[foreign.pattern.SubexpIndex("key")])
		advice := ""
		if strings.Contains(string(equivalent), "%") {
			advice = ", with its percent escapes decoded"
		}
		if foreign.cloud == Azure {
			advice += ", and " + azureAccountAdvice
		}
		return fmt.Errorf("%q is a URL of %s: write %q%s", match[0], foreign.cloud.ServiceName(), equivalent, advice)
	}
	return nil
}
