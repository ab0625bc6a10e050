// Package terraform runs the real Terraform or OpenTofu on a copy of an example, with providers from local directories only.
package terraform

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
)

// Workspace is a directory that holds a configuration and its state.
type Workspace struct {
	Dir string
	// CLI is the path of terraform or tofu.
	CLI string

	env []string
}

// Open copies the .tf files of a directory under examples/ into dir.
// Commands get env as their whole environment, and providers from the filesystem mirrors.
func Open(example, dir string, env []string, mirrors ...string) (*Workspace, error) {
	root, err := sandbox.Checkout()
	if err != nil {
		return nil, err
	}
	w := &Workspace{Dir: dir}
	if w.CLI, err = findCLI(); err != nil {
		return nil, err
	}
	files, err := filepath.Glob(filepath.Join(root, "examples", example, "*.tf"))
	if err != nil || len(files) == 0 {
		return nil, fmt.Errorf("examples/%s holds no configuration", example)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if err := w.Write(filepath.Base(file), string(text)); err != nil {
			return nil, err
		}
	}

	var settings strings.Builder
	settings.WriteString("provider_installation {\n")
	for _, mirror := range mirrors {
		fmt.Fprintf(&settings, "  filesystem_mirror { path = %q }\n", mirror)
	}
	w.env = append(slices.Clone(env), "TF_CLI_CONFIG_FILE="+filepath.Join(dir, "cli.tfrc"), "TF_IN_AUTOMATION=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color")
	return w, w.Write("cli.tfrc", settings.String()+"}\n")
}

// WithEnv returns the same workspace with the NAME=value pairs added to its commands' environment.
func (w *Workspace) WithEnv(pairs ...string) *Workspace {
	return &Workspace{Dir: w.Dir, CLI: w.CLI, env: slices.Concat(w.env, pairs)}
}

// Example opens an example for a test, with the provider built from this checkout and the providers that scripts/tools installs.
func Example(t testing.TB, example string, env []string) *Workspace {
	t.Helper()
	plugins, err := sandbox.BuildProvider()
	if err != nil {
		t.Fatal(err)
	}
	mirrors := []string{plugins}
	if installed, err := filepath.EvalSymlinks(filepath.Join(plugins, "..", "..", "providers")); err == nil {
		mirrors = append(mirrors, installed) // without it, init fails for an example that needs one of them
	}
	w, err := Open(example, t.TempDir(), env, mirrors...)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// findCLI returns the path of TF_ACC_TERRAFORM_PATH, which defaults to terraform, or else that of tofu.
func findCLI() (string, error) {
	if path, err := exec.LookPath(cmp.Or(os.Getenv("TF_ACC_TERRAFORM_PATH"), "terraform")); err == nil {
		return path, nil
	}
	return exec.LookPath("tofu")
}

// Write adds a file, or replaces it.
func (w *Workspace) Write(name, text string) error {
	return os.WriteFile(filepath.Join(w.Dir, name), []byte(text), 0o600)
}

// SetVariables gives the configuration its inputs, from a value that encodes as a JSON object.
func (w *Workspace) SetVariables(values any) error {
	text, err := json.Marshal(values)
	if err != nil {
		return err
	}
	return w.Write("terraform.tfvars.json", string(text))
}

// Run runs a command and returns all that it printed, which an error holds too.
func (w *Workspace) Run(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, w.CLI, args...)
	cmd.Dir, cmd.Env = w.Dir, w.env
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // lets it save its state
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(w.CLI), strings.Join(args, " "), err, out)
	}
	return string(out), err
}
