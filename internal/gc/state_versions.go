package gc

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// CompleteStateRemovals deletes the versions that an interrupted Remove of a state document left behind.
// No other listing shows them, and they may contain erased keys. It covers the prefixes that a prune may delete.
func (s *Session) CompleteStateRemovals(ctx context.Context) error {
	entries := slices.DeleteFunc(layout.Entries(), func(entry layout.Entry) bool { return entry.Deleters&layout.PruneJob == 0 })
	documents := s.Catalog.State()
	var previousName, removedName string
	for version, err := range documents.ListVersions(ctx, "") {
		if errors.Is(err, store.ErrUnsupported) {
			return nil
		}
		if err != nil {
			return err
		}
		// A name's newest entry comes first. In a store without delete markers, that of a removed name is noncurrent.
		if version.Key != previousName && (version.DeleteMarker || version.Noncurrent) {
			removedName = version.Key
		}
		previousName = version.Key
		if version.DeleteMarker || version.Key != removedName {
			continue
		}
		removedName = ""
		index := slices.IndexFunc(entries, func(entry layout.Entry) bool { return strings.HasPrefix(layout.State+version.Key, entry.Path) })
		if index < 0 {
			continue
		}
		err = documents.RemoveNoncurrentVersions(ctx, version.Key)
		if errors.Is(err, store.ErrLocked) {
			// Under a default retention every removal leaves a version, so a prune tries only one for each prefix.
			entries = slices.Delete(entries, index, index+1)
		} else if err != nil {
			return err
		}
	}
	return nil
}
