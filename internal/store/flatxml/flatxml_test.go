package flatxml

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"testing"
)

const sample = `<?xml version="1.0"?>
<Result xmlns="s3"><!-- a > b -->
  <Entry><Key> a&amp;b&#13;&lt; </Key><ETag>&quot;1f&quot;</ETag><Empty/></Entry>
  <Entry ><Key><![CDATA[<x>]]></Key><ETag>&#34;&#34;</ETag></Entry >
</Result>`

func listElements(document []byte) (elements []string, err error) {
	err = Walk(document, func(e Element) { elements = append(elements, fmt.Sprintf("%d %s %s", e.Depth, e.Name, e.Text)) })
	return elements, err
}

func TestWalk(t *testing.T) {
	got, err := listElements([]byte(sample))
	expected := []string{"2 Key  a&b\r< ", `2 ETag "1f"`, "2 Empty ", "1 Entry ", "2 Key <x>", `2 ETag ""`, "1 Entry ", "0 Result "}
	if err != nil || !slices.Equal(got, expected) {
		t.Fatalf("Walk() = %q, %v, expected %q", got, err, expected)
	}
}

func TestCutOrBrokenDocumentIsRefused(t *testing.T) {
	documents := []string{"<a></b>", "</a>", "<>", "<a>&x;</a>", string(bytes.Repeat([]byte("<a>"), 1000))}
	for length := range len(sample) {
		documents = append(documents, sample[:length])
	}
	for _, document := range documents {
		if _, err := listElements([]byte(document)); !errors.Is(err, ErrMalformed) {
			t.Errorf("Walk(%q) = %v", document, err)
		}
	}
}

func FuzzTextAgreesWithEncodingXML(f *testing.F) {
	for _, seed := range []string{sample, "plain", "a\r\nb", "&quot;", "&quot;&amp;&quot;", "<!---->x", "<?a>"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = listElements([]byte(text))
		var escaped bytes.Buffer
		if err := xml.EscapeText(&escaped, []byte(text)); err != nil {
			t.Fatal(err)
		}
		document := []byte("<Key>" + escaped.String() + "</Key>")
		var expected string
		if err := xml.Unmarshal(document, &expected); err != nil {
			t.Fatal(err)
		}
		if got, err := listElements(document); err != nil || got[0] != "0 Key "+expected {
			t.Errorf("Walk(%q) = %q, %v, expected %q", document, got, err, expected)
		}
	})
}
