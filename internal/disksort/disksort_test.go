package disksort

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSortsStablyInAnyMemoryAndLeavesNoFile(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	rapid.Check(t, func(t *rapid.T) {
		sorter := New(rapid.IntRange(1, 400).Draw(t, "memory"))
		defer sorter.Release()
		var expected, got [][2]string
		for i, key := range rapid.SliceOfN(rapid.StringMatching(`[ab\x00é]{0,3}`), 0, 200).Draw(t, "keys") {
			expected = append(expected, [2]string{key, strconv.Itoa(i)})
			if err := sorter.Add(key, []byte(strconv.Itoa(i))); err != nil {
				t.Fatal(err)
			}
		}
		for record, err := range sorter.Sorted() {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, [2]string{string(record.Key), string(record.Value)})
		}
		slices.SortStableFunc(expected, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) })
		if !slices.Equal(got, expected) {
			t.Fatalf("sorted %q, expected %q", got, expected)
		}
	})
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("left %v behind, %v", left, err)
	}
}
