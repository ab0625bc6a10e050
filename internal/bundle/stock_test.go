package bundle

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
)

func runTool(t *testing.T, dir string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), sandbox.Tool(t, command[0]), command[1:]...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8")
	out, err := cmd.CombinedOutput()
	if err != nil || bytes.Contains(bytes.ToLower(out), []byte("warning")) {
		t.Fatalf("%q: %v\n%.2000s", command, err, out)
	}
	return string(out)
}

func saveBundleFile(t *testing.T, o Options, objects []object) string {
	t.Helper()
	stored, _ := buildBundle(t, o, objects)
	path := filepath.Join(t.TempDir(), "bundle."+string(o.Format))
	if err := os.WriteFile(path, stored, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func getExtractCommands(t *testing.T, format policy.Format, path string) [][]string {
	t.Helper()
	switch format {
	case policy.Zip:
		return [][]string{{"unzip", "-q", path}, {"7zz", "x", path}, {"python3", "-m", "zipfile", "-e", path, "."}}
	case policy.TarZst:
		return [][]string{{"tar", "--use-compress-program", sandbox.Tool(t, "zstd"), "-xf", path}}
	case policy.TarGz:
		return [][]string{{"tar", "-xf", path}, {"python3", "-Wignore", "-m", "tarfile", "-e", path}}
	default:
		return [][]string{{"tar", "-xf", path}, {"7zz", "x", path}, {"python3", "-Wignore", "-m", "tarfile", "-e", path}}
	}
}

// listExtractedFiles lists the files under root as "key=body", and fails on any outside target.
func listExtractedFiles(t *testing.T, root, target string) []string {
	t.Helper()
	var found []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name, inside := strings.CutPrefix(path, target+"/")
		key, err := DecodeMemberName(name)
		if !inside || err != nil {
			return fmt.Errorf("%q is outside the target, or is no key", path)
		}
		body, err := os.ReadFile(path)
		found = append(found, key+"="+string(body))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(found)
	return found
}

func TestStockToolsExtractEveryKeyInsideTheTarget(t *testing.T) {
	uncompressed := []object{{"empty", nil}, {"large", logLines(1, 2*frameSize)}, {"noise", randomBytes(frameSize + 1)}, {"zoë/" + strings.Repeat("n", 200), []byte("long")}}
	awkward := slices.Clone(uncompressed)
	for i, key := range []string{
		"x//y", "x/y", "/lead", "a/../b", "../../out", ".", "..", "a", "a/b", "c/d", "c", "dir/", "twice", "twice",
		"a b", "a+b", "a%2Bb", "x[1]", "a?b#c", "caf\u00e9", "cafe\u0301", "x\x10y", "x\uFFFDy", "nul\x00", `..\win`, "f;1", "f",
		ManifestName, ".archiver/escaped/0/x", strings.Repeat("k", 1024), strings.Repeat("é", 512), strings.Repeat("p/", 200) + "q",
	} {
		awkward = append(awkward, object{key, fmt.Appendf(nil, "body %d", i)})
	}
	eachKind(t, func(t *testing.T, o Options) {
		objects, expected := awkward, []string{ManifestName + "=" + string(testManifest)}
		if o.AutoExtract {
			objects = uncompressed
			expected = nil
		}
		for _, each := range objects {
			expected = append(expected, each.key+"="+string(each.body))
		}
		slices.Sort(expected)
		path := saveBundleFile(t, o, objects)
		runTool(t, "", "7zz", "t", path)
		for _, command := range getExtractCommands(t, o.Format, path) {
			root := t.TempDir()
			target := filepath.Join(root, "outer", "target")
			if err := os.MkdirAll(target, 0o700); err != nil {
				t.Fatal(err)
			}
			runTool(t, target, command...)
			if got := listExtractedFiles(t, root, target); !slices.Equal(got, expected) {
				t.Errorf("%s extracted\n%.30q, expected\n%.30q", command[0], got, expected)
			}
			if info, err := os.Stat(filepath.Join(target, "large")); err != nil || command[0] != "python3" && !info.ModTime().Equal(noon) {
				t.Errorf("%s lost the modified time: %v", command[0], err)
			}
		}
	})
}

func wantZipEntries(t *testing.T, path string, count int) {
	t.Helper()
	runTool(t, "", "unzip", "-tq", path)
	const test = "import sys, zipfile; z = zipfile.ZipFile(sys.argv[1]); print(len(z.namelist()), z.testzip())"
	for expected, got := range map[string]string{
		fmt.Sprintf("%d files,", count):   runTool(t, "", "unzip", "-Zt", path),
		fmt.Sprintf("Files: %d\n", count): runTool(t, "", "7zz", "t", path),
		fmt.Sprintf("%d None", count):     runTool(t, "", "python3", "-c", test, path),
	} {
		if !strings.Contains(got, expected) {
			t.Errorf("%q is not in:\n%s", expected, got)
		}
	}
}

func TestStockToolsCountZipEntriesPastSixteenBits(t *testing.T) {
	for _, count := range []int{65_535, 65_536, 70_000} {
		bodies := make([][]byte, count-1)
		bodies[count-2] = []byte("last")
		wantZipEntries(t, saveBundleFile(t, Options{Format: policy.Zip}, newNumberedObjects(bodies...)), count)
	}
}
