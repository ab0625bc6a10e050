package catalog_test

import (
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
)

func TestAsOfIncludesTheWholeSecondThatItNames(t *testing.T) {
	second := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	versions := catalog.Versions{
		{Key: "new", LastModified: second.Add(600 * time.Millisecond)},
		{Key: "old", LastModified: second.Add(-time.Hour)},
	}
	for offset, expected := range map[time.Duration]string{0: "new", -time.Second: "old", 500 * time.Millisecond: "old"} {
		if picked, _ := versions.Pick("", second.Add(offset)); picked.Key != expected {
			t.Errorf("as of %s after the second: picked %q, expected %q", offset, picked.Key, expected)
		}
	}
}
