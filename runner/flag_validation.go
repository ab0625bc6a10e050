package runner

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var flagPattern = regexp.MustCompile(`^--?[A-Za-z]`)

// validateFlagValues rejects an empty value, a flag in place of a value, and conflicting values of one flag. With an unset
// variable, `--exclude $UNSET --dry-run` would otherwise delete objects.
func validateFlagValues(cmd *cobra.Command, args []string) error {
	given := map[string]string{}
	return cmd.Flags().ParseAll(args, func(flag *pflag.Flag, value string) error {
		earlier, repeated := given[flag.Name]
		given[flag.Name] = value
		switch joined := "--" + flag.Name + "=" + value; {
		case value == "":
			return fmt.Errorf("the value of --%s is empty: give one, or leave the flag out", flag.Name)
		case flagPattern.MatchString(value) && !slices.Contains(args, joined):
			return fmt.Errorf("--%s needs a value, and is followed by %q: if that is its value, write %q", flag.Name, value, joined)
		case repeated && earlier != value && !strings.Contains(flag.Usage, "(repeatable"):
			return fmt.Errorf("--%s takes one value, and was given %q and %q: keep one", flag.Name, earlier, value)
		}
		return nil
	})
}
