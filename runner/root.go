// Package runner is the archiver command: one file for each of its verbs.
package runner

import (
	"context"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/gateway"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/jobs"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/version"
)

// app is the state that all commands share.
type app struct {
	stdin  io.Reader
	stdout io.Writer
	stderr *console
	// log takes warnings for a person, and in Batch everything as JSON lines.
	log     hclog.Logger
	inBatch bool

	json, quiet, verbose bool
	profile, region      string

	// awsConfig is loaded on first use. All clients share it, so that an MFA code is asked for once.
	awsConfig *aws.Config
	// httpClient, if not nil, sends the requests of every AWS client, those for credentials included.
	httpClient aws.HTTPClient

	// started is set once the command line has been accepted: any error before then is one of usage.
	started bool
}

// Main runs the process's command line and returns its exit code.
func Main() int { return runProcess(Run) }

// runProcess calls run with the process's arguments and streams and a context that signals cancel, and returns the exit
// code. In Lambda it selects the handler's command; a deployed job runs in a supervised child process instead.
func runProcess(run func(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop; a second one kills. The handler outlasts run, so that a signal just before the
	// exit does not replace the exit code.
	context.AfterFunc(ctx, stop)
	args := os.Args[1:]
	// Lambda starts a function's binary with no arguments.
	if len(args) == 0 && os.Getenv("AWS_LAMBDA_RUNTIME_API") != "" {
		args = []string{"job", "api"}
		if os.Getenv(gateway.ConfigEnv) != "" {
			args = []string{"job", "gateway"}
		}
	}
	isSupervised := os.Getenv(supervisedEnv) != ""
	if isSupervised {
		go exitWithSupervisor()
	} else if jobs.IsDeployed() {
		return newApp(os.Stdin, os.Stdout, os.Stderr).superviseJob(ctx, args)
	}
	code := run(ctx, args, os.Stdin, os.Stdout, os.Stderr)
	if isSupervised && code == exitUsage {
		return exitSupervisedUsage
	}
	return code
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	a := &app{stdin: stdin, stdout: stdout, stderr: &console{writer: stderr}, inBatch: jobs.IsInBatch()}
	a.log = hclog.New(&hclog.LoggerOptions{Name: "archiver", Output: a.stderr, JSONFormat: a.inBatch, DisableTime: !a.inBatch})
	return a
}

// Run runs one command line and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	return newApp(stdin, stdout, stderr).executeCommand(ctx, args)
}

// executeCommand runs the command line args, prints any error, and returns the exit code.
func (a *app) executeCommand(ctx context.Context, args []string) int {
	root := a.newRootCommand()
	a.wrapRunFunctions(root, args)
	root.SetArgs(append([]string{}, args...)) // Cobra takes nil to mean the process's own arguments.
	command, err := root.ExecuteContextC(hclog.WithContext(ctx, a.log))
	if !a.started && slices.Contains(args, "--json") {
		a.json = true // Parsing stops at the first wrong flag.
	}
	return a.reportError(ctx, command, err)
}

func (a *app) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "archiver",
		Short: "Fuse small objects into compressed, indexed bundles, and restore any of them by key",
		Long: `Archiver fuses small objects into compressed, indexed bundles, and restores any of them by key.

Addresses are s3://bucket/key, gs://bucket/key, az://container/key or local paths. What follows the bucket is taken
literally. Credentials and endpoints come from the usual environment variables and files of each cloud's SDK.

Exit codes: 0 done, 1 failed, 2 usage, 3 some objects failed, 4 restore requested and still retrieving.`,
		Version:       version.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("archiver {{.Version}}\n")
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "print results as JSON")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "show no progress")
	flags.BoolVar(&a.verbose, "verbose", false, "log each commit, delete batch, retry, lease change and purge decision to stderr")
	flags.StringVar(&a.profile, "profile", "", "AWS profile `NAME`")
	flags.StringVar(&a.region, "region", "", "AWS region `NAME`")
	root.AddCommand(a.newTopLevelCommands()...)
	configureHelp(root)
	root.InitDefaultCompletionCmd()
	rejectUnknownShell(root)
	return root
}

// rejectUnknownShell keeps cobra from printing its help, with exit code 0, into a file of completions.
func rejectUnknownShell(root *cobra.Command) {
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
}

// wrapRunFunctions makes command and its descendants validate line, set a.started and set the log level before they run.
func (a *app) wrapRunFunctions(command *cobra.Command, line []string) {
	if run := command.RunE; run != nil {
		command.RunE = func(cmd *cobra.Command, args []string) error {
			if err := validateFlagValues(cmd, line); err != nil {
				return err
			}
			a.started = true
			if err := jobs.CheckCommand(strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")); err != nil {
				return newUsageError(err)
			}
			switch {
			case a.verbose:
				a.log.SetLevel(hclog.Debug)
			case !a.inBatch:
				a.log.SetLevel(hclog.Warn)
			}
			return run(cmd, args)
		}
	}
	for _, child := range command.Commands() {
		a.wrapRunFunctions(child, line)
	}
}
