package keylist

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
)

var (
	// Hadoop and Spark write s3a:// and s3n://.
	s3Scheme    = regexp.MustCompile(`(?i)^s3[an]?://`)
	otherScheme = regexp.MustCompile(`(?i)^(gs|az)://`)
	// s3URL matches S3's endpoints, and captures the bucket if the host name has it.
	s3URL = regexp.MustCompile(`(?i)^https?://(?:([^/?#]+)\.)?s3(?:[.-][a-z0-9-]+){0,2}\.amazonaws\.com(?:\.cn)?/`)
)

// hasScheme reports whether text is a whole address in a bucket. Other text, any other URL included, can be a key.
func hasScheme(text string) bool {
	return s3Scheme.MatchString(text) || otherScheme.MatchString(text) || s3URL.MatchString(text)
}

// parseURL returns the address that text, for which hasScheme is true, stands for.
func parseURL(text string) (address.Address, error) {
	match := s3URL.FindStringSubmatch(text)
	if match == nil {
		return address.Parse(s3Scheme.ReplaceAllLiteralString(text, "s3://"))
	}
	encodedKey, query, _ := strings.Cut(text[len(match[0]):], "?")
	if strings.Contains(query, "versionId=") {
		return "", fmt.Errorf("%.200q names a version in its query: move it to a column version_id", text)
	}
	// S3 reads a plus sign in a path as a space, and its console writes spaces that way.
	key, err := url.QueryUnescape(encodedKey)
	if err != nil {
		return "", fmt.Errorf("%.200q is not a valid URL: write it as s3://bucket/key: %w", text, err)
	}
	if bucket := match[1]; bucket != "" {
		key = bucket + "/" + key
	}
	return address.Parse("s3://" + key)
}
