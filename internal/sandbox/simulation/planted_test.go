package simulation

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
)

// plantedFaultVariable is the environment variable that names the one fault that a mutated binary enables.
const plantedFaultVariable = "ARCHIVER_PLANTED_FAULT"

// plantedFault is a mutation of the product that the histories must detect. One build contains all of them.
type plantedFault struct {
	name string
	// pattern is a regular expression with exactly one match in the product's source files. It names no file, and
	// captures identifiers where it can, so that most moves and renames leave it valid.
	pattern string
	// replacement is a template for regexp.ReplaceAll, in which ENABLED is a condition that is true if this fault is
	// enabled. While that is false, the result must behave as the original.
	replacement string
	// detectedAs are the violations that count as a detection.
	detectedAs []violationKind
	// focus selects the histories that run first.
	focus *focus
}

// TestPlantedFaultsCompile fails as soon as a change to the product outdates a fault, and not only in the soak test.
func TestPlantedFaultsCompile(t *testing.T) {
	overlayPath, packageDirectories := writeOverlay(t)
	build := exec.CommandContext(t.Context(), "go", append([]string{"build", "-overlay", overlayPath}, packageDirectories...)...)
	if output, err := build.CombinedOutput(); err != nil {
		t.Errorf("update the fault's replacement in planted_faults_test.go: %v\n%s", err, output)
	}
}

// readProductSources returns the content of each Go file under internal/, except for tests and the sandbox, by path.
func readProductSources(t *testing.T) map[string][]byte {
	root, err := sandbox.Checkout()
	if err != nil {
		t.Fatal(err)
	}
	sources := map[string][]byte{}
	if err := filepath.WalkDir(filepath.Join(root, "internal"), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.Name() == "sandbox":
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			sources[path], err = os.ReadFile(path)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return sources
}

// writeOverlay writes a file for the go command's -overlay flag that plants every fault, and returns the directories of
// the mutated packages.
func writeOverlay(t *testing.T) (overlayPath string, packageDirectories []string) {
	sources := readProductSources(t)
	replacements := map[string]string{}
	for _, fault := range plantedFaults {
		path := plantFault(t, sources, fault)
		if path == "" {
			continue
		}
		replacements[path] = writeTempFile(t, sources[path])
		directory := filepath.Dir(path)
		if switchPath := filepath.Join(directory, "planted_fault.go"); replacements[switchPath] == "" {
			packageDirectories = append(packageDirectories, directory)
			replacements[switchPath] = writeTempFile(t, fmt.Appendf(nil,
				"package %s; import \"os\"; var plantedFault = os.Getenv(%q)", filepath.Base(directory), plantedFaultVariable))
		}
	}
	if t.Failed() {
		t.FailNow()
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replacements})
	if err != nil {
		t.Fatal(err)
	}
	return writeTempFile(t, overlay), packageDirectories
}

// plantFault mutates one of sources and returns its path, or fails the test and returns an empty path.
func plantFault(t *testing.T, sources map[string][]byte, fault plantedFault) string {
	pattern := regexp.MustCompile(fault.pattern)
	var matchedPaths []string
	for path, source := range sources {
		for range pattern.FindAllIndex(source, -1) {
			matchedPaths = append(matchedPaths, path)
		}
	}
	if len(matchedPaths) != 1 {
		t.Errorf("the pattern of %q has %d matches %q, expected 1: update it in planted_faults_test.go", fault.name, len(matchedPaths), matchedPaths)
		return ""
	}
	path := matchedPaths[0]
	replacement := strings.ReplaceAll(fault.replacement, "ENABLED", fmt.Sprintf("(plantedFault == %q)", fault.name))
	sources[path] = pattern.ReplaceAll(sources[path], []byte(replacement))
	return path
}

func writeTempFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
