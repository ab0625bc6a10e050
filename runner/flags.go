package runner

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

// requireArguments checks positional arguments against their names, written as in usage: "ARCHIVE", "[PREFIX]", "[OBJECT...]".
func requireArguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return fmt.Errorf("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
		}
		if len(args) > len(names) && (len(names) == 0 || !strings.Contains(names[len(names)-1], "...")) {
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}

// expandHome replaces a leading ~ in path, which shells do not expand in --to=~/x.
func expandHome(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%q: %w: give the whole path", path, err)
	}
	return home + path[1:], nil
}

// parseAddress parses an address argument. It accepts the quoted form of address.Printable, and a leading ~.
func parseAddress(text string) (address.Address, error) {
	if name, err := strconv.Unquote(text); err == nil && address.Printable(name) == text {
		text = name
	} else if text, err = expandHome(text); err != nil {
		return "", newUsageError(err)
	}
	at, err := address.Parse(text)
	return at, newUsageError(err)
}

func parseAddresses(texts []string) ([]address.Address, error) {
	var addresses []address.Address
	for _, text := range texts {
		at, err := parseAddress(text)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, at)
	}
	return addresses, nil
}

// funcFlag is a flag that passes each value to set.
type funcFlag struct {
	set  func(string) error
	text string
}

func (f *funcFlag) Set(text string) error { f.text = text; return f.set(text) }
func (f *funcFlag) String() string        { return f.text }
func (f *funcFlag) Type() string          { return "value" }

// addValueFlag adds a flag that parse reads into target, whose present value is the default. The choices, if any, are
// what the shell completes. A `NAME` in backquotes in the help names the value.
func addValueFlag[T comparable](cmd *cobra.Command, target *T, name, help string, parse func(string) (T, error), choices ...T) {
	addCallbackFlag(cmd, name, help, *target, parse, func(value T) { *target = value }, choices...)
}

// addPathFlag adds a flag for the path of a local file.
func addPathFlag(cmd *cobra.Command, target *string, name, help string) {
	addValueFlag(cmd, target, name, help, expandHome)
}

// addCallbackFlag adds a flag that passes each parsed value to take. defaultValue is only shown in the help, and
// choices are what the shell completes.
func addCallbackFlag[T comparable](cmd *cobra.Command, name, help string, defaultValue T, parse func(string) (T, error), take func(T), choices ...T) {
	flag := &funcFlag{set: func(text string) error {
		value, err := parse(text)
		if err == nil {
			take(value)
		}
		return err
	}}
	var zero T
	if defaultValue != zero {
		flag.text = fmt.Sprint(defaultValue)
	}
	cmd.Flags().Var(flag, name, help)
	if len(choices) == 0 {
		return
	}
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = fmt.Sprint(choice)
	}
	// This fails only for a flag that is unknown or has its completion already.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

var groupedDigitsPattern = regexp.MustCompile(`^[1-9][0-9]{0,2}([,_ ][0-9]{3})+$`)

// parseCount parses "100000" and "100,000". It rejects 0, which could mean either none or no limit.
func parseCount(text string) (int, error) {
	count, err := parseNonNegative(text)
	if err == nil && count == 0 {
		return 0, errors.New("give a number above zero, or leave the flag out")
	}
	return count, err
}

// parseNonNegative is parseCount with zero allowed.
func parseNonNegative(text string) (int, error) {
	if text = strings.TrimSpace(text); groupedDigitsPattern.MatchString(text) {
		text = strings.NewReplacer(",", "", "_", "", " ", "").Replace(text)
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 {
		return 0, errors.New("give a whole number, like 1000")
	}
	return count, nil
}

// newBoundedParser returns parse with an error for a result above most.
func newBoundedParser(most int, parse func(string) (int, error)) func(string) (int, error) {
	return func(text string) (int, error) {
		count, err := parse(text)
		if count > most {
			return 0, fmt.Errorf("give at most %d", most)
		}
		return count, err
	}
}

// parsePositiveSize rejects 0, which a policy treats as unset.
func parsePositiveSize(text string) (policy.Size, error) {
	size, err := policy.ParseSize(text)
	if err == nil && size == 0 {
		return 0, errors.New("give a size above zero, or leave the flag out")
	}
	return size, err
}

func parseNonEmptyText(text string) (string, error) {
	if text == "" {
		return "", errors.New("the value is empty")
	}
	return text, nil
}

func addTierFlag(cmd *cobra.Command, tier *policy.Tier) {
	addValueFlag(cmd, tier, "tier", "`TIER` at which offline bundles are retrieved: Expedited, Standard or Bulk", policy.ParseTier, policy.Tiers()...)
}

// archiveFlags are the settings for accessing an archive.
type archiveFlags struct {
	access policy.Archive
}

func addArchiveFlags(cmd *cobra.Command) *archiveFlags {
	f := &archiveFlags{}
	flags := cmd.Flags()
	flags.StringVar(&f.access.Table, "table", "", "`NAME` of the DynamoDB index (default: the one that the archive names, if any)")
	flags.StringVar(&f.access.TableRegion, "table-region", "", "`REGION` of that table, if it is not the configured one")
	flags.StringVar(&f.access.KMSKey, "kms-key", "", "KMS `KEY` with which to encrypt what is written to the archive")
	flags.BoolVar(&f.access.RequesterPays, "requester-pays", false, "pay for requests to the archive's bucket")
	flags.StringVar(&f.access.ExpectedBucketOwner, "expected-bucket-owner", "", "`ACCOUNT` that must own the archive's bucket")
	return f
}

// parseArchive returns the validated archive at the address argument.
func (f *archiveFlags) parseArchive(argument string) (policy.Archive, error) {
	at, err := parseAddress(argument)
	if err != nil {
		return policy.Archive{}, err
	}
	archive := f.access
	archive.Address = at.Dir()
	return archive, convertToFlagErrors(archive.Validate(), nil)
}

// convertToFlagErrors replaces the field in each policy error by its flag: from names, or else derived from a top-level field.
func convertToFlagErrors(err error, names map[string]string) error {
	var flagErrors []error
	for _, problem := range policy.Errors(err) {
		field := problem.Field
		if name, named := names[field]; named {
			field = "--" + name
		} else if field != "source" && !strings.ContainsAny(field, ".[") {
			field = "--" + strings.ReplaceAll(field, "_", "-")
		}
		flagErrors = append(flagErrors, fmt.Errorf("%s: %s", field, problem.Problem))
	}
	return newUsageError(errors.Join(flagErrors...))
}
