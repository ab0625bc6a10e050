package runner

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

// fileTree is a source directory and a local archive in a temporary directory.
type fileTree struct {
	*storedFixture
	top, source, archive string
}

func newFileTree(t *testing.T) *fileTree {
	top := t.TempDir()
	tree := &fileTree{storedFixture: &storedFixture{T: t}, top: top, source: top + "/source", archive: top + "/archive"}
	tree.assertNoError(os.Mkdir(tree.source, 0o751))
	return tree
}

func (f *fileTree) writeFile(name, content string) string {
	f.Helper()
	path := filepath.Join(f.source, name)
	f.assertNoError(os.MkdirAll(filepath.Dir(path), 0o755))
	f.assertNoError(os.WriteFile(path, []byte(content), 0o644))
	return path
}

// encodePOSIXACL encodes user::rw, user:1234:rw, group::---, mask::rw, other::---.
func encodePOSIXACL() []byte {
	const noID = 1<<32 - 1
	acl := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][3]uint32{{0x01, 6, noID}, {0x02, 6, 1234}, {0x04, 0, noID}, {0x10, 6, noID}, {0x20, 0, noID}} {
		acl = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(acl, entry[0]|entry[1]<<16), entry[2])
	}
	return acl
}

// createEntries creates one entry of every kind that a tar header can describe.
func (f *fileTree) createEntries() {
	f.assertNoError(unix.Setxattr(f.writeFile("acl", "acl"), "system.posix_acl_access", encodePOSIXACL(), 0))
	f.assertNoError(unix.Setxattr(f.writeFile("xattr", "xattr"), "user.binary", []byte{0, 0xff}, 0))
	tool := f.writeFile("shared/bin/tool", "tool")
	f.assertNoError(os.Symlink("../../acl", f.source+"/shared/bin/link"))
	f.assertNoError(os.Symlink("/absent/caf\xe9", f.source+"/dangling"))
	f.assertNoError(os.Mkdir(f.source+"/empty", 0o710))
	if os.Geteuid() == 0 {
		for _, path := range []string{tool, f.source + "/shared", f.source + "/dangling", f.source + "/empty"} {
			f.assertNoError(os.Lchown(path, 1234, 5678))
		}
	}
	f.assertNoError(unix.Chmod(tool, 0o6750))
	f.assertNoError(unix.Chmod(f.source+"/shared", 0o3775))
	f.assertNoError(unix.Setxattr(f.source+"/shared", "system.posix_acl_default", encodePOSIXACL(), 0))
	year2300 := unix.Timespec{Sec: time.Date(2300, 1, 1, 0, 0, 0, 0, time.UTC).Unix()}
	f.assertNoError(unix.UtimesNano(f.writeFile("future", "future"), []unix.Timespec{year2300, year2300}))
	for _, name := range []string{"shared/bin", "shared", "empty"} {
		f.assertNoError(os.Chtimes(f.source+"/"+name, time.Time{}, time.Unix(1e9, 0)))
	}
}

// describeTree maps each path under root to its attributes, with times truncated to resolution.
func (f *fileTree) describeTree(root string, resolution time.Duration) map[string]string {
	f.Helper()
	descriptions := map[string]string{}
	f.assertNoError(filepath.Walk(root, func(path string, stat fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		sys := stat.Sys().(*syscall.Stat_t)
		text := fmt.Sprint(stat.Mode(), sys.Uid, sys.Gid, stat.ModTime().Truncate(resolution))
		if target, err := os.Readlink(path); err == nil {
			text += " -> " + target
		} else if stat.Mode().IsRegular() {
			content, err := os.ReadFile(path)
			f.assertNoError(err)
			text += fmt.Sprintf(" links=%d sparse=%t %x", sys.Nlink, sys.Blocks*512 < sys.Size/2, sha256.Sum256(content))
		}
		for _, name := range []string{"user.binary", "system.posix_acl_access", "system.posix_acl_default"} {
			value := make([]byte, 256)
			if length, err := unix.Lgetxattr(path, name, value); err == nil {
				text += fmt.Sprintf(" %s=%x", name, value[:length])
			}
		}
		descriptions[strings.TrimPrefix(path, root)] = text
		return nil
	}))
	return descriptions
}

func TestFileTreeIsRestoredWithEveryAttribute(t *testing.T) {
	for name, flags := range map[string][]string{"one bundle": nil, "a bundle for each file": {"--bundle-objects", "1"}, "zip": {"--format", "zip"}} {
		t.Run(name, func(t *testing.T) {
			f := newFileTree(t)
			f.createEntries()
			f.assertNoError(os.Link(f.writeFile("a-first", "linked"), f.source+"/z-second"))
			f.assertNoError(os.Truncate(f.writeFile("sparse", "start"), 9<<20))
			f.writeFile("read-only/file", "file")
			if os.Geteuid() == 0 {
				f.assertNoError(os.Chmod(f.source+"/read-only", 0o555))
			}
			expected := f.describeTree(f.source, 0)

			f.assertOutput(`"deleted":10`, exitDone, append([]string{"archive", f.source, f.archive, "--delete-source", "--json"}, flags...)...)
			// The directories that the first run emptied are not archived as empty ones.
			f.assertOutput(`"archived":0`, exitDone, "archive", f.source, f.archive, "--delete-source", "--json")
			f.runCommand(exitDone, "verify", f.archive, "--deep")
			f.assertOutput("11 of 11", exitDone, "restore", f.archive, f.source, "--to", f.top+"/copy")
			if diff := cmp.Diff(expected, f.describeTree(f.top+"/copy", 0)); diff != "" {
				t.Error(diff)
			}
			f.assertOutput(`"already_there":11`, exitDone, "restore", f.archive, f.source, "--to", f.top+"/copy", "--json")
			f.assertOutput("11 of 11", exitDone, "restore", f.archive, f.source, "--to", f.top+"/copy", "--overwrite")
			if diff := cmp.Diff(expected, f.describeTree(f.top+"/copy", 0)); diff != "" {
				t.Error("after --overwrite:", diff)
			}
		})
	}
}

func TestStockTarRestoresTheTree(t *testing.T) {
	f := newFileTree(t)
	f.createEntries()
	expected := f.describeTree(f.source, time.Second)
	f.runCommand(exitDone, "archive", f.source, f.archive, "--format", "tar")
	bundles, err := filepath.Glob(f.archive + "/bundles/*/*.tar")
	f.assertNoError(err)
	output := f.top + "/extracted"
	f.assertNoError(os.Mkdir(output, 0o700))
	command := exec.CommandContext(t.Context(), "tar", "-xpf", bundles[0], "-C", output, "--xattrs", "--xattrs-include=*", "--exclude=.archiver")
	if text, err := command.CombinedOutput(); err != nil {
		t.Fatalf("tar: %v\n%s", err, text)
	}
	actual := f.describeTree(output, time.Second)
	delete(expected, "")
	delete(actual, "")
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
}

func TestFileOpenForWritingIsKept(t *testing.T) {
	f := newFileTree(t)
	path := f.writeFile("app.log", "first\n")
	f.assertNoError(os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
	writer, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	f.assertNoError(err)
	f.assertOutput("open for writing", exitDone, "archive", f.source, f.archive, "--delete-source")
	_, err = writer.WriteString("second\n")
	f.assertNoError(err)
	f.assertNoError(writer.Close())
	f.assertOutput(`"deleted":1`, exitDone, "archive", f.source, f.archive, "--delete-source", "--json")
	f.assertOutput("first\nsecond\n", exitDone, "cat", f.archive, path)
}

func TestRestoreDoesNotWriteThroughARestoredLink(t *testing.T) {
	f := newFileTree(t)
	f.assertNoError(os.Mkdir(f.top+"/outside", 0o755))
	f.writeFile("link/file", "file")
	f.runCommand(exitDone, "archive", f.source, f.archive)
	f.assertNoError(os.RemoveAll(f.source + "/link"))
	f.assertNoError(os.Symlink(f.top+"/outside", f.source+"/link"))
	f.runCommand(exitDone, "archive", f.source, f.archive, "--delete-source")
	f.runCommand(exitDone, "restore", f.archive, f.source+"/link")
	before := f.describeTree(f.top+"/outside", 0)
	f.assertOutput("symbolic link", 3, "restore", f.archive, f.source, "--overwrite")
	if diff := cmp.Diff(before, f.describeTree(f.top+"/outside", 0)); diff != "" {
		t.Error(diff)
	}
}

func TestRestoreLeavesAnExistingDirectoryItsMode(t *testing.T) {
	f := newFileTree(t)
	f.writeFile("locked/file", "file")
	f.runCommand(exitDone, "archive", f.source, f.archive, "--delete-source")
	f.assertNoError(os.Chmod(f.source+"/locked", 0o700))
	f.runCommand(exitDone, "restore", f.archive, f.source)
	stat, err := os.Stat(f.source + "/locked")
	if f.assertNoError(err); stat.Mode().Perm() != 0o700 {
		t.Errorf("mode = %v, expected 0700", stat.Mode())
	}
}

func TestNarrowedModeOfAnEmptiedDirectoryIsArchived(t *testing.T) {
	f := newFileTree(t)
	f.writeFile("hr/2025/pay.csv", "pay")
	archive := []string{"archive", f.source, f.archive, "--delete-source", "--json"}
	f.runCommand(exitDone, archive...)
	for i, change := range []struct {
		directory string
		mode      fs.FileMode
	}{{"hr/2025", 0o750}, {"hr", 0o700}, {"hr/2025", 0o755}} {
		f.assertNoError(os.Chmod(f.source+"/"+change.directory, change.mode))
		f.assertOutput(`"archived":1`, exitDone, archive...)
		f.assertOutput(`"archived":0`, exitDone, archive...)
		output := fmt.Sprint(f.top, "/copy", i)
		f.runCommand(exitDone, "restore", f.archive, f.source, "--to", output)
		stat, err := os.Stat(output + "/" + change.directory)
		if f.assertNoError(err); stat.Mode().Perm() != change.mode {
			t.Errorf("%s has mode %v, expected %v", change.directory, stat.Mode(), change.mode)
		}
	}
}

func TestSupersededFileIsReported(t *testing.T) {
	f := newFileTree(t)
	f.writeFile("scan.pdf", "first")
	if output := f.runCommand(exitDone, "archive", f.source, f.archive, "--delete-source"); strings.Contains(output, "supersede") {
		t.Errorf("the first run printed:\n%s", output)
	}
	f.writeFile("scan.pdf", "second")
	f.assertOutput("supersede", exitDone, "archive", f.source, f.archive, "--delete-source")
	f.assertOutput("Superseded", exitDone, "restore", f.archive, f.source)
}

func TestArchiveAndRestoreWithin256OpenFiles(t *testing.T) {
	f := newFileTree(t)
	for i := range 1500 {
		f.writeFile(fmt.Sprintf("%03d/sub/%d", i%150, i), strings.Repeat("x", 20_000))
	}
	for _, args := range [][]string{{"archive", f.source, f.archive, "--delete-source"}, {"restore", f.archive, f.source}} {
		// testscript.Main puts archiver on the PATH.
		command := exec.CommandContext(t.Context(), "sh", append([]string{"-c", `ulimit -n 256 && GOMAXPROCS=32 exec archiver "$@"`, "sh"}, args...)...)
		if output, err := command.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("1,500 objects")) {
			t.Fatalf("%s: %v\n%.2000s", args[0], err, output)
		}
	}
}

func TestChangedTimeAloneDoesNotStoreAFileAgain(t *testing.T) {
	f := newFileTree(t)
	linked, chmodded, rewritten := f.writeFile("linked", "a"), f.writeFile("chmodded", "b"), f.writeFile("rewritten", "c")
	f.assertNoError(os.Chtimes(rewritten, time.Time{}, time.Unix(1e9, 0)))
	f.runCommand(exitDone, "archive", f.source, f.archive)
	f.assertNoError(os.Link(linked, f.top+"/snapshot"))
	f.assertNoError(os.Chmod(chmodded, 0o644))
	f.assertOutput(`"archived":0`, exitDone, "archive", f.source, f.archive, "--json")

	f.assertNoError(os.Chmod(chmodded, 0o600))
	f.assertNoError(os.Chtimes(f.writeFile("rewritten", "d"), time.Time{}, time.Unix(1e9, 0)))
	f.assertOutput(`"archived":2`, exitDone, "archive", f.source, f.archive, "--json")
}
