package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/reader"
)

// selectionFlags are the conditions on archived objects that ls, cat, grep, restore and erase share.
type selectionFlags struct {
	conditions *policyFlags
	selection  reader.Selection
	metadata   []string
}

func addSelectionFlags(cmd *cobra.Command) *selectionFlags {
	f := &selectionFlags{conditions: addSelectFlags(cmd)}
	addValueFlag(cmd, &f.selection.ModifiedAfter, "modified-after", "only objects modified at or after this `DATE` (UTC)", policy.ParseTime)
	cmd.Flags().StringArrayVar(&f.metadata, "metadata", nil, "only objects with this user metadata, as `NAME=VALUE` (repeatable)")
	return f
}

// buildSelection returns the valid selection, or a usage error.
func (f *selectionFlags) buildSelection() (reader.Selection, error) {
	selection := f.selection
	var err error
	selection.Select, err = f.conditions.buildSelection()
	if err != nil {
		return selection, err
	}
	selection.Metadata, err = parseMetadata(f.metadata)
	if err != nil {
		return selection, newUsageError(fmt.Errorf("--metadata: %w", err))
	}
	return selection, convertToFlagErrors(selection.Validate(), map[string]string{"select.modified_after": "modified-after", "select.metadata": "metadata"})
}

// parseMetadata parses NAME=VALUE pairs, and fails if a name has two values. It returns nil for no pairs.
func parseMetadata(pairs []string) (map[string]string, error) {
	if len(pairs) == 0 {
		return nil, nil
	}
	metadata := map[string]string{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, errors.New("write NAME=VALUE, like customer=17")
		}
		name = strings.TrimSpace(name)
		if previous, isRepeated := metadata[name]; isRepeated && previous != value {
			return nil, fmt.Errorf("%q cannot be both %q and %q: run one command for each value", name, previous, value)
		}
		metadata[name] = value
	}
	return metadata, nil
}

// queryFlags are all that ls, cat and grep need to open an archive and select copies in it.
type queryFlags struct {
	query     reader.Query
	selection *selectionFlags
	archive   *archiveFlags
}

// addQueryFlags adds --all-versions, --as-of, and the selection and archive flags.
func addQueryFlags(cmd *cobra.Command) *queryFlags {
	f := &queryFlags{}
	cmd.Flags().BoolVar(&f.query.AllVersions, "all-versions", false, "take every copy of each object, newest first")
	addValueFlag(cmd, &f.query.AsOf, "as-of", "leave out the copies modified after this `TIME` (UTC)", policy.ParseTime)
	f.selection = addSelectionFlags(cmd)
	f.archive = addArchiveFlags(cmd)
	return f
}

// openQuery opens the archive at archiveArgument, builds the query from f, and sets the memory limit.
// prefixArguments has the query's prefix, or is empty.
func (a *app) openQuery(ctx context.Context, f *queryFlags, archiveArgument string, prefixArguments []string) (*reader.Reader, reader.Query, error) {
	query := f.query
	archive, err := f.archive.parseArchive(archiveArgument)
	if err == nil && len(prefixArguments) > 0 {
		query.Prefix, err = parseAddress(prefixArguments[0])
	}
	if err == nil {
		query.Selection, err = f.selection.buildSelection()
	}
	if err != nil {
		return nil, query, err
	}
	opened, _, err := a.openRestores(ctx, archive, query.Prefix)
	return reader.New(opened, reader.Options{}), query, err
}
