package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// FindLifecycleConflicts describes each rule of the archive's bucket that would delete a key of the archive or move it offline.
// Filters by size, suffix and class are taken to match.
func FindLifecycleConflicts(archive address.Address, rules []store.LifecycleRule) []string {
	var conflicts []string
	for _, rule := range rules {
		// Nothing in an archive has tags.
		if len(rule.Tags) > 0 {
			continue
		}
		appliesTo := func(name string) bool {
			key := archive.Dir().Key() + name
			return strings.HasPrefix(key, rule.Prefix) || strings.HasPrefix(rule.Prefix, key)
		}
		isOffline := false
		for _, class := range rule.Transitions {
			isOffline = isOffline || class.NeedsRetrieval()
		}
		var effect string
		switch {
		case rule.Expires && appliesTo(layout.Bundles):
			effect = "expire bundles"
		case rule.Expires && appliesTo(layout.Manifests):
			effect = "expire manifests"
		case isOffline && appliesTo(layout.Manifests):
			effect = "move manifests offline"
		case (rule.Expires || isOffline) && appliesTo(layout.Tombstones):
			effect = "expire tombstones or move them offline"
		case (rule.Expires || isOffline) && appliesTo(descriptorName):
			effect = "expire " + descriptorName + " or move it offline"
		case (rule.Expires || isOffline) && (appliesTo(layout.Journal) || appliesTo(layout.IndexRoot) || appliesTo(layout.IndexSegments)):
			effect = "expire the key index or move it offline"
		case rule.Expires && slices.ContainsFunc(layout.Entries(), func(e layout.Entry) bool { return e.Durable && appliesTo(e.Path) }):
			effect = "expire state/, with its legal holds, erasure receipts and applied policies,"
		case isOffline && appliesTo(layout.State):
			effect = "move the working state offline"
		default:
			continue
		}
		conflicts = append(conflicts, fmt.Sprintf("the lifecycle rule %q of the bucket %s would %s in %s: narrow its filter or remove it",
			rule.ID, archive.Bucket(), effect, archive.Dir().Printable()))
	}
	return conflicts
}
