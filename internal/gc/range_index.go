package gc

import (
	"iter"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
)

// RangeIndex is an immutable interval tree of bundles, ordered by first address. nil is the empty tree.
type RangeIndex struct {
	bundle      *catalog.Bundle
	first, last address.Address
	// maxLast is the greatest last address in this subtree.
	maxLast     address.Address
	left, right *RangeIndex
}

// IndexLiveBundles returns an index of the bundles that are live now.
func (s *Session) IndexLiveBundles() *RangeIndex {
	return NewRangeIndex(s.FilterLiveBundles(func(*catalog.Bundle) bool { return true }))
}

// NewRangeIndex returns a balanced tree of bundles, which are sorted by first address.
func NewRangeIndex(bundles []*catalog.Bundle) *RangeIndex {
	if len(bundles) == 0 {
		return nil
	}
	middle := len(bundles) / 2
	b := bundles[middle]
	node := &RangeIndex{bundle: b, first: b.First(), last: b.Last(), left: NewRangeIndex(bundles[:middle]), right: NewRangeIndex(bundles[middle+1:])}
	node.maxLast = max(node.last, node.left.getMaxLast(), node.right.getMaxLast())
	return node
}

func (x *RangeIndex) getMaxLast() address.Address {
	if x == nil {
		return ""
	}
	return x.maxLast
}

// FindOverlapping yields the bundles whose addresses overlap those of b, by first address. That includes b, if x has it.
func (x *RangeIndex) FindOverlapping(b *catalog.Bundle) iter.Seq[*catalog.Bundle] {
	return func(yield func(*catalog.Bundle) bool) { x.visitOverlapping(b.First(), b.Last(), yield) }
}

// ContainsOverlapping reports whether isSelected is true for a bundle whose addresses overlap those of b.
func (x *RangeIndex) ContainsOverlapping(b *catalog.Bundle, isSelected func(*catalog.Bundle) bool) bool {
	return !x.visitOverlapping(b.First(), b.Last(), func(other *catalog.Bundle) bool { return !isSelected(other) })
}

// visitOverlapping calls yield with each bundle that overlaps first to last, inclusive. It returns false once yield has.
func (x *RangeIndex) visitOverlapping(first, last address.Address, yield func(*catalog.Bundle) bool) bool {
	if x == nil || x.maxLast < first {
		return true
	}
	if !x.left.visitOverlapping(first, last, yield) {
		return false
	}
	return x.first > last || (x.last < first || yield(x.bundle)) && x.right.visitOverlapping(first, last, yield)
}
