// Package bundle writes and reads bundles: ordinary tar and zip files in which any one object can be read alone.
package bundle

import "cmp"

// Position finds an object in a bundle: read Length stored bytes from Start, decode them, and skip Offset bytes.
type Position struct {
	Start  int64
	Length int64
	Offset int64
}

// Compare orders positions as a Reader needs them.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Start, other.Start), cmp.Compare(p.Offset, other.Offset), cmp.Compare(p.Length, other.Length))
}

// Span is one range of a bundle, which holds the positions From up to but not including To.
// Its Length is zero if it holds only empty objects, which need no request.
type Span struct {
	Start, Length int64
	From, To      int
}

// GroupIntoSpans joins neighbours that lie at most maxGap apart into ranges of at most maxLength. A range is longer only where
// one position is, and objects that share a frame always share a span.
func GroupIntoSpans(sorted []Position, maxGap, maxLength int64) []Span {
	var spans []Span
	for i, p := range sorted {
		if len(spans) > 0 {
			last := &spans[len(spans)-1]
			length := max(last.Length, p.Start+p.Length-last.Start)
			gap := p.Start - (last.Start + last.Length)
			if length == last.Length || (gap <= maxGap && length <= maxLength) {
				last.Length = length
				last.To = i + 1
				continue
			}
		}
		spans = append(spans, Span{Start: p.Start, Length: p.Length, From: i, To: i + 1})
	}
	return spans
}
