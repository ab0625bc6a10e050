package bundle

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyUnsafeOrCollidingKeysAreRefusedAsNames(t *testing.T) {
	n := newNames(false)
	for _, c := range []struct {
		key   string
		plain bool
	}{
		{"a", true}, {"a/b", false}, {"a", false}, {"A", false}, {"x/y/z", true}, {"x/y", false}, {"x", false},
		{"x/y/z/w", false}, {"x/y/w", true}, {"x//y", false}, {"caf\u00e9", true}, {"cafe\u0301", false},
		{"a b+c%2B[1]?#*", true}, {"12:00:00", true}, {"..a/b..", true}, {"C:/a", false}, {"f;1", false},
		{".Archiver/x", false}, {"b/.archiver", true}, {strings.Repeat("n", 255), true}, {strings.Repeat("n", 256), false},
	} {
		if problem := n.claimName(c.key, false); (problem == "") != c.plain {
			t.Errorf("claim(%q) = %q", c.key, problem)
		}
	}
}

func FuzzEscapedName(f *testing.F) {
	for _, key := range []string{"..", "/a/../b/", "%2F\x00\xff", strings.Repeat("a", escapedSegmentBytes) + "..", strings.Repeat(".", 1024)} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if key == "" {
			return
		}
		name := formatEscapedName(key, 7)
		if got, err := DecodeMemberName(name); got != key || err != nil {
			t.Errorf("KeyOf(%q) = %q, %v", name, got, err)
		}
		if problem := findPathProblem(strings.TrimPrefix(name, ".")); problem != "" || !filepath.IsLocal(name) {
			t.Errorf("%q is unsafe: %s", name, problem)
		}
	})
}
