package runner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flagGroupAnnotation is the key of the pflag annotation that has a flag's heading in the help.
const flagGroupAnnotation = "archiver_group"

// writeFlagsByReadCommand lists the flags that affect only writes, for each command that changes no source and no
// archived data. They are accepted, since scripts pass one set of flags to several commands, and not shown.
var writeFlagsByReadCommand = map[string][]string{
	"cat": {"kms-key"}, "grep": {"kms-key"}, "locate": {"kms-key"}, "ls": {"kms-key"}, "status": {"kms-key"}, "usage": {"kms-key"}, "verify": {"kms-key"},
	"estimate": {"delete-source", "allow-table-files", "allow-unchecked-files", "allow-delete-marker-replication", "object-lock", "name"},
}

// configureHelp makes the help of root and its commands show flags by group, and hides write flags on read commands.
func configureHelp(root *cobra.Command) {
	root.SetUsageTemplate(strings.NewReplacer(
		"Flags:\n{{.LocalFlags.FlagUsages | trimTrailingWhitespaces}}", `{{formatFlagGroups "Flags" .LocalFlags}}`,
		"Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}", `{{formatFlagGroups "Global Flags" .InheritedFlags}}`,
	).Replace(root.UsageTemplate()))
	for _, cmd := range root.Commands() {
		for _, name := range writeFlagsByReadCommand[cmd.Name()] {
			_ = cmd.Flags().MarkHidden(name) // It fails only for a flag that the command lacks.
		}
	}
}

func init() { cobra.AddTemplateFunc("formatFlagGroups", formatFlagGroups) }

// groupFlags calls addFlags, and shows the flags that it adds to cmd under heading.
func groupFlags(cmd *cobra.Command, heading string, addFlags func()) {
	cmd.Flags().SortFlags = false
	existing := map[string]bool{}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { existing[flag.Name] = true })
	addFlags()
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !existing[flag.Name] {
			_ = cmd.Flags().SetAnnotation(flag.Name, flagGroupAnnotation, []string{heading}) // The flag exists.
		}
	})
}

// formatFlagGroups formats the flags without a group under defaultHeading, and then each group in the order of its first flag.
func formatFlagGroups(defaultHeading string, flags *pflag.FlagSet) string {
	headings := []string{defaultHeading}
	groups := map[string]*pflag.FlagSet{}
	flags.VisitAll(func(flag *pflag.Flag) {
		heading := cmp.Or(strings.Join(flag.Annotations[flagGroupAnnotation], ""), defaultHeading)
		if groups[heading] == nil {
			groups[heading] = pflag.NewFlagSet(heading, pflag.ContinueOnError)
			groups[heading].SortFlags = false
		}
		if !slices.Contains(headings, heading) {
			headings = append(headings, heading)
		}
		shown := *flag
		if flag.Value.Type() == "bool" {
			// Hide the method IsBoolFlag, for which pflag appends "[=true|false]" to the name.
			shown.Value = struct{ pflag.Value }{flag.Value}
		}
		groups[heading].AddFlag(&shown)
	})
	var sections []string
	for _, heading := range headings {
		if group := groups[heading]; group != nil && group.HasAvailableFlags() {
			sections = append(sections, heading+":\n"+strings.TrimRight(group.FlagUsages(), "\n"))
		}
	}
	return strings.Join(sections, "\n\n")
}
