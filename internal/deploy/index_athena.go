package deploy

import (
	"maps"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/provision"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
)

// projectedDates starts before any archive was written. Athena lists one prefix for each day that a query does not
// exclude.
const projectedDates = "2026-01-01,NOW+1DAYS"

// athenaTable is a Glue table over one prefix of an archive.
type athenaTable struct {
	provision.GlueTable
	// content is the suffix of the table's name, such as "manifests".
	content string
}

// buildGlueTables returns the tables over the manifests and the four types of tombstone, or nil without Catalog.
func (i Index) buildGlueTables() []athenaTable {
	if i.Catalog == nil {
		return nil
	}
	newTable := func(content, prefix string, format provision.GlueFormat, columns []manifest.Column) athenaTable {
		return athenaTable{
			Database: i.Catalog.Database, Name: strings.ReplaceAll(i.Name, "-", "_") + "_" + content, content: content,
			Location: i.Archive.Dir().Join(prefix), Format: format, Columns: columns,
			Parameters: map[string]string{"EXTERNAL": "TRUE", "classification": format.Classification},
		}
	}
	manifests := newTable("manifests", layout.Manifests, provision.ParquetFormat, manifest.Columns())
	manifests.Partitions = newStringColumns("archived_on")
	// The partitions have Hive's layout, so they need no template, in which a prefix could be misread.
	maps.Copy(manifests.Parameters, map[string]string{
		"projection.enabled":                   "true",
		"projection.archived_on.type":          "date",
		"projection.archived_on.format":        "yyyy-MM-dd",
		"projection.archived_on.range":         projectedDates,
		"projection.archived_on.interval":      "1",
		"projection.archived_on.interval.unit": "DAYS",
	})
	return []athenaTable{
		manifests,
		newTable("dead_bundles", layout.Tombstones+layout.BundleTombstones, provision.JSONLinesFormat, newStringColumns("bundle", "reason")),
		newTable("dead_rows", layout.Tombstones+layout.RowTombstones, provision.JSONLinesFormat, newStringColumns("bundle", "key", "version_id")),
		newTable("delete_markers", layout.Tombstones+layout.DeleteMarkers, provision.JSONLinesFormat, newStringColumns("bundle", "key", "version_id", "since", "reason")),
		newTable("erasures", layout.Tombstones+layout.ErasureTombstones, provision.JSONLinesFormat,
			append(newStringColumns("address", "up_to"), manifest.Column{Name: "is_prefix", Type: "boolean"})),
	}
}

func newStringColumns(names ...string) []manifest.Column {
	var columns []manifest.Column
	for _, name := range names {
		columns = append(columns, manifest.Column{Name: name, Type: "string"})
	}
	return columns
}

// GlueTableNames returns each Glue table as database.table, keyed by its content.
func (i Index) GlueTableNames() map[string]string {
	names := map[string]string{}
	for _, table := range i.buildGlueTables() {
		names[table.content] = table.Database + "." + table.Name
	}
	return names
}
