package address

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhatFollowsTheBucketIsLiteral(t *testing.T) {
	for _, key := range []string{"", "a//b", "/lead", "a/../b", "a%2Bb", "a b+c", "x?y#z", strings.Repeat("k", MaxKeyBytes)} {
		if at, err := Parse("S3://bucket/" + key); err != nil || at.Bucket() != "bucket" || at.Key() != key {
			t.Errorf("%q gives the bucket %q and the key %q: %v", key, at.Bucket(), at.Key(), err)
		}
	}
}

func TestWrongAddressesAreRefusedWithTheWayOut(t *testing.T) {
	for text, expected := range map[string]string{
		"":                         "is empty",
		"s3:///key":                "valid bucket",
		"s3:/bucket/key":           "neither",
		"https://host/key":         "neither",
		"arn:aws:s3:::bucket/app/": `write "s3://bucket/app/"`,
		"s3://bucket/\xff":         "not UTF-8",
		"s3://bucket/" + strings.Repeat("k", MaxKeyBytes+1): "1025 bytes",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("Parse(%.40q) = %v, expected %q", text, err, expected)
		}
	}
}

func TestLinksAreResolvedAsFarAsAPathExists(t *testing.T) {
	target, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	if got, expected := Address(link+"/not/yet").ResolveSymlinks(), Address(target).ResolveSymlinks().Join("not/yet/"); got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}

func TestOnlyTextThatCouldMisleadIsQuoted(t *testing.T) {
	for text, expected := range map[string]string{"a b/é": "a b/é", "a\x1b[2J": `"a\x1b[2J"`, `"a"`: `"\"a\""`, "\xff": `"\xff"`} {
		if got := Printable(text); got != expected {
			t.Errorf("Printable(%q) = %s, expected %s", text, got, expected)
		}
	}
}
