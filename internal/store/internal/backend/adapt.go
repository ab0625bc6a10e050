package backend

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// NotSet collects the descriptions that store.AttributeAdapter returns.
type NotSet []string

// DropField clears field, and adds name if it was not empty.
func (n *NotSet) DropField(name string, field *string) {
	if *field != "" {
		*n = append(*n, name)
		*field = ""
	}
}

// AdaptMetadata returns metadata under the names that adaptName gives. It drops an entry whose name is then empty or
// taken, ignoring letter case, and those that exceed maxBytes for all names and encoded values together.
func (n *NotSet) AdaptMetadata(metadata map[string]string, adaptName func(string) string, maxBytes int) map[string]string {
	if len(metadata) == 0 {
		return metadata
	}
	// Names that need no change come first, so that they win a collision.
	var unchangedNames, changedNames []string
	for _, name := range slices.Sorted(maps.Keys(metadata)) {
		if adaptName(name) == name {
			unchangedNames = append(unchangedNames, name)
		} else {
			changedNames = append(changedNames, name)
		}
	}
	adapted, isTaken := map[string]string{}, map[string]bool{"": true}
	for _, name := range append(unchangedNames, changedNames...) {
		adaptedName := adaptName(name)
		byteCount := len(adaptedName) + len(store.EncodeMetadata(metadata[name]))
		if isTaken[strings.ToLower(adaptedName)] || byteCount > maxBytes {
			*n = append(*n, fmt.Sprintf("metadata %q", name))
			continue
		}
		if adaptedName != name {
			*n = append(*n, fmt.Sprintf("metadata name %q (stored as %q)", name, adaptedName))
		}
		adapted[adaptedName] = metadata[name]
		isTaken[strings.ToLower(adaptedName)] = true
		maxBytes -= byteCount
	}
	return adapted
}
