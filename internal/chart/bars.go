// Package chart draws reports: bar charts for a terminal, and a self-contained HTML page.
package chart

import (
	"fmt"
	"io"
	"math"
	"strings"
	"unicode/utf8"
)

// barWidth is the length in columns of the longest bar.
const barWidth = 36

// Bar is one line of a terminal chart.
type Bar struct {
	Label string
	Value float64
	// Text is Value as the reader sees it.
	Text string
}

// WriteBars writes one line for each bar: its label, its text, and the bar. All bars share one scale, and negative
// values extend to the left of the axis.
func WriteBars(w io.Writer, bars []Bar) {
	var low, high float64
	var labelWidth, textWidth int
	for _, bar := range bars {
		low = min(low, bar.Value)
		high = max(high, bar.Value)
		labelWidth = max(labelWidth, utf8.RuneCountInString(bar.Label))
		textWidth = max(textWidth, utf8.RuneCountInString(bar.Text))
	}
	getLength := func(value float64) int {
		if value <= 0 {
			return 0
		}
		return max(1, int(math.Round(value/(high-low)*barWidth)))
	}
	for _, bar := range bars {
		fmt.Fprintf(w, "  %-*s  %*s %*s│%s\n", labelWidth, bar.Label, textWidth, bar.Text,
			getLength(-low), strings.Repeat("░", getLength(-bar.Value)), strings.Repeat("█", getLength(bar.Value)))
	}
}
