package reader

import (
	"context"
	"iter"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
)

// ListQuery asks for the addresses that start with Prefix and sort after After, as S3's listings do.
type ListQuery struct {
	// Prefix is literal. "" is the whole archive.
	Prefix address.Address
	After  address.Address
	// Delimiter, if not empty, groups addresses into common prefixes.
	Delimiter string
	// Version selects the copy of each address. An address without one is not listed, and creates no common prefix.
	Version VersionQuery
}

// Entry is a common prefix if CommonPrefix is not empty, and otherwise a copy.
type Entry struct {
	Copy         catalog.Copy
	CommonPrefix address.Address
}

// List yields entries in bytewise order, and stops after the first error. It reads only as far as the caller iterates.
func (r *Reader) List(ctx context.Context, query ListQuery) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		view, err := r.GetView(ctx)
		if err != nil {
			yield(Entry{}, err)
			return
		}
		scanner := view.NewScanner(query.Prefix)
		// A common prefix that contains query.After was on an earlier page.
		if commonPrefix := query.getCommonPrefix(query.After); commonPrefix != "" {
			scanner.Seek(commonPrefix + afterAllKeys)
		} else if query.After != "" {
			scanner.Seek(query.After + "\x00")
		}
		for {
			versions, err := scanner.Next(ctx)
			if err != nil {
				yield(Entry{}, err)
			}
			if err != nil || len(versions) == 0 {
				return
			}
			selected, found := query.Version.findCopy(versions)
			if !found {
				continue
			}
			entry := Entry{CommonPrefix: query.getCommonPrefix(selected.Address())}
			if entry.CommonPrefix == "" {
				entry.Copy = selected
			} else {
				scanner.Seek(entry.CommonPrefix + afterAllKeys)
			}
			if !yield(entry, nil) {
				return
			}
		}
	}
}

// afterAllKeys sorts after every key, because UTF-8 never contains that byte.
const afterAllKeys = "\xff"

// getCommonPrefix returns at up to the first delimiter after the query's prefix, or "" if there is none.
func (q *ListQuery) getCommonPrefix(at address.Address) address.Address {
	if q.Delimiter == "" || !q.Prefix.Contains(at) {
		return ""
	}
	index := strings.Index(string(at[len(q.Prefix):]), q.Delimiter)
	if index < 0 {
		return ""
	}
	return at[:len(q.Prefix)+index+len(q.Delimiter)]
}

// ScanPrefix yields the versions of each address under a prefix that a user typed. A local path stands for one file or
// one whole directory, and never for the start of its siblings' names.
func (r *Reader) ScanPrefix(ctx context.Context, prefix address.Address) iter.Seq2[catalog.Versions, error] {
	return func(yield func(catalog.Versions, error) bool) {
		view, err := r.GetView(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		if prefix == "" || prefix == prefix.AsPrefix() {
			view.Scan(ctx, prefix)(yield)
			return
		}
		found, err := view.Lookup(ctx, []address.Address{prefix})
		if err != nil {
			yield(nil, err)
		} else if len(found[0]) == 0 || yield(found[0], nil) {
			view.Scan(ctx, prefix.Dir())(yield)
		}
	}
}

// IsPrefixOfArchived reports whether at is a local path or ends with a slash, and has archived objects under it.
func (r *Reader) IsPrefixOfArchived(ctx context.Context, at address.Address) (bool, error) {
	if !at.CanBeDirectory() {
		return false, nil
	}
	for versions, err := range r.ScanPrefix(ctx, at.Dir()) {
		if err != nil || versions[0].Address() != at.Dir() {
			return err == nil, err
		}
	}
	return false, nil
}
