package chart

import (
	"regexp"
	"strings"
	"testing"
)

func TestBarsShareOneScaleAndAxis(t *testing.T) {
	var output strings.Builder
	WriteBars(&output, []Bar{{"loss", -3, "-$3"}, {"none", 0, "$0"}, {"tiny", .001, "$0.001"}, {"gain", 6, "$6"}})
	expected := `  loss     -$3 ░░░░░░░░░░░░│
  none      $0             │
  tiny  $0.001             │█
  gain      $6             │████████████████████████
`
	if output.String() != expected {
		t.Errorf("chart:\n%sexpected:\n%s", output.String(), expected)
	}
}

func TestPageShowsEveryStringAsText(t *testing.T) {
	const markup = `"></title><script>alert(1)</script>`
	plot := &Plot{Labels: []string{markup}, FormatValue: func(float64) string { return markup }}
	plot.Series = []Series{{Name: markup, Values: []float64{-1}, AsColumns: true}, {Name: markup, Values: []float64{2}}}
	table := &Table{Columns: []string{markup}, Rows: []Row{{Cells: []string{markup}, Percent: 50}}}
	page := Page{markup, markup, []Figure{{markup, markup}}, []Section{{markup, plot, table}}, []string{markup}}
	var output strings.Builder
	if err := page.WriteHTML(&output); err != nil {
		t.Fatal(err)
	}
	html := output.String()
	if !strings.HasPrefix(html, PageStart) || !strings.Contains(html, "&lt;script&gt;") || !strings.Contains(html, "width: 50.0%") ||
		regexp.MustCompile(`<script|ZgotmplZ|NaN|src=|href=|url\(`).MatchString(html) {
		t.Error(html)
	}
}

func TestPlotKeepsEveryMarkInsideItsArea(t *testing.T) {
	for _, values := range [][]float64{{0}, {0, 0}, {-5, -1}, {1e-9, 3e-9}, {-1234, 0, 98765}} {
		plot := Plot{Labels: make([]string, len(values)), FormatValue: func(float64) string { return "" }}
		plot.Series = []Series{{Values: values, AsColumns: true}, {Values: values}}
		for _, shape := range plot.Layout().Shapes {
			for _, mark := range shape.Marks {
				if !(mark.X >= plotLeft && mark.X+mark.Width <= plotRight && mark.Y >= plotTop && mark.Y+mark.Height <= plotBottom+.1) {
					t.Errorf("values %v: mark %+v is outside the plot", values, mark)
				}
			}
		}
	}
}
