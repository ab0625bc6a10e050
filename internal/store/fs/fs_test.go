//go:build unix

package fs_test

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func writeFile(t *testing.T, path, body string) {
	t.Helper()
	storetest.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	storetest.Must(t, os.WriteFile(path, []byte(body), 0o644))
}

// readTree maps every file's path to its body, hidden ones too.
func readTree(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	storetest.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var body []byte
			body, err = os.ReadFile(filepath.Join(dir, path))
			files[path] = string(body)
		}
		return err
	}))
	return files
}

func TestDirectoryNeverLeavesItsRoot(t *testing.T) {
	top := t.TempDir()
	writeFile(t, top+"/outside/secret", "secret")
	writeFile(t, top+"/root/a", "file")
	writeFile(t, top+"/root/d/b", "file")
	storetest.Must(t, os.Symlink("../outside", top+"/root/link"))
	storetest.Must(t, os.Symlink("../outside/secret", top+"/root/filelink"))
	storetest.Must(t, syscall.Mkfifo(top+"/root/pipe", 0o644))
	before, s := readTree(t, top), openDirectory(t, top+"/root")
	for key, why := range map[string]string{
		"../outside/secret": `".."`, "d/../a": `".."`, ".": `"."`, "/lead": "slash", "x//y": "slash", "dir/": "slash",
		"link/secret": "symbolic link", "filelink": "symbolic link", "pipe": "not a regular file", "nul\x00": "not allow",
		"a/b": "is a file", "d": "a directory has that name", strings.Repeat("n", 300): "too long", ".archiver-aside/a": "own use",
	} {
		for _, options := range []store.PutOptions{{}, {IfAbsent: true}} {
			_, err := s.Put(t.Context(), key, []byte("written"), options)
			storetest.AssertError(t, err, store.ErrInvalidKey, why)
		}
		_, _, err := s.Get(t.Context(), store.Ref{Key: key})
		storetest.AssertError(t, err, nil)
	}
	storetest.AssertEqual(t, "files", readTree(t, top), before)
}

func TestMissingDirectory(t *testing.T) {
	top := t.TempDir()
	s := openDirectory(t, top+"/not/yet")
	_, err := s.List(t.Context(), store.ListQuery{})
	storetest.AssertError(t, err, store.ErrNoBucket, top+"/not/yet")
	_, _, err = s.Get(t.Context(), store.Ref{Key: "k"})
	storetest.AssertError(t, err, store.ErrNoBucket)
	storetest.Put(t, s, "k", "v")
	storetest.AssertEqual(t, "files", readTree(t, top), map[string]string{"not/yet/k": "v"})
	_, err = openDirectory(t, top+"/not/yet/k").List(t.Context(), store.ListQuery{})
	storetest.AssertError(t, err, store.ErrNoBucket, "is a file")
}

func TestFilesKeepModeAndTime(t *testing.T) {
	s, modified := openDirectory(t, t.TempDir()), time.Date(2001, 2, 3, 4, 5, 6, 7, time.UTC)
	for key, c := range map[string]struct {
		options  store.PutOptions
		expected fs.FileMode
	}{
		"shared":    {store.PutOptions{Attributes: store.Attributes{Mode: 0o777}}, 0o777},
		"read-only": {store.PutOptions{Attributes: store.Attributes{Mode: 0o400}, IfAbsent: true}, 0o400},
		"bundle":    {store.PutOptions{IsArchiveObject: true}, 0o600},
	} {
		c.options.ModTime = modified
		_, err := s.Put(t.Context(), key, nil, c.options)
		storetest.Must(t, err)
		info, _ := storetest.Get(t, s, store.Ref{Key: key})
		storetest.AssertEqual(t, "mode", info.Attributes.Mode, c.expected)
		storetest.AssertEqual(t, "time", info.LastModified, modified)
	}
}

func TestAFileComesBackNoMoreOpenThanItWas(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	writeFile(t, from+"/sealed", "")
	storetest.Must(t, os.Chmod(from+"/sealed", 0))
	info, err := openDirectory(t, from).Head(t.Context(), store.Ref{Key: "sealed"})
	storetest.Must(t, err)
	_, err = openDirectory(t, to).Put(t.Context(), "new/sealed", nil, store.PutOptions{Attributes: info.Attributes})
	storetest.Must(t, err)
	for name, expected := range map[string]fs.FileMode{"/new": 0o700, "/new/sealed": 0} {
		stat, err := os.Stat(to + name)
		storetest.Must(t, err)
		storetest.AssertEqual(t, "the mode of "+name, stat.Mode().Perm(), expected)
	}
}

func TestDirectoryListingAccountsForEveryEntry(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/archive/archive.json", `{"version": 1, "format": "archiver"}`)
	writeFile(t, dir+"/archive/bundles/b.tar", "")
	writeFile(t, dir+"/blog/archive.json", `{"format": "posts"}`)
	writeFile(t, dir+"/latin\xe9", "")
	writeFile(t, dir+"/"+strings.Repeat(strings.Repeat("n", 250)+"/", 5)+"deep", "")
	storetest.Must(t, os.Symlink("blog", dir+"/link"))
	storetest.Must(t, syscall.Mkfifo(dir+"/pipe", 0o644))
	s := openDirectory(t, dir)
	var entries []string
	for query := (store.ListQuery{Limit: 1}); ; {
		page, err := s.List(t.Context(), query)
		storetest.Must(t, err)
		for _, object := range page.Objects {
			entries = append(entries, object.Key)
		}
		for _, entry := range page.Unsupported {
			entries = append(entries, fmt.Sprintf("%.5s: %s", entry.Key, entry.Reason))
		}
		storetest.AssertEqual(t, "the next page's start", page.Next, strings.ToValidUTF8(page.Next, ""))
		query.After = page.Next
		if page.Next == "" {
			break
		}
	}
	storetest.AssertEqual(t, "entries", entries, []string{
		"blog/archive.json", "latin: the name is not UTF-8", "link: a symbolic link",
		"nnnnn: the path is longer than the 1,024 bytes of a key", "pipe: not a regular file",
	})
	info, _ := storetest.Get(t, openDirectory(t, dir+"/archive/bundles"), store.Ref{Key: "b.tar"})
	storetest.AssertEqual(t, "stamped inside an archive", info.IsArchiveObject, true)
	info, _ = storetest.Get(t, s, store.Ref{Key: "blog/archive.json"})
	storetest.AssertEqual(t, "stamped outside one", info.IsArchiveObject, false)
}

func TestLargeDirectoryShowsNewFiles(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/0000", "")
	expected := []string{"0000"}
	for i := 1; i < 2500; i++ {
		expected = append(expected, fmt.Sprintf("%04d", i))
		storetest.Must(t, os.Link(dir+"/0000", dir+"/"+expected[i]))
	}
	s := openDirectory(t, dir)
	storetest.AssertEqual(t, "keys", storetest.ListKeys(t, s, store.ListQuery{}), expected)
	storetest.Put(t, s, "own/file", "")
	storetest.AssertEqual(t, "keys after its own write", storetest.ListKeys(t, s, store.ListQuery{After: "2499"}), []string{"own/file"})
	writeFile(t, dir+"/theirs", "")
	storetest.AssertEqual(t, "keys after another's write", storetest.ListKeys(t, s, store.ListQuery{}), append(expected, "own/file", "theirs"))
}

func TestFileChangedDuringAReadIsAnError(t *testing.T) {
	for _, changed := range []string{"", "longer than before"} {
		dir := t.TempDir()
		writeFile(t, dir+"/k", "before")
		info, body, err := openDirectory(t, dir).Get(t.Context(), store.Ref{Key: "k"})
		storetest.Must(t, err)
		writeFile(t, dir+"/k", changed)
		_, err = io.ReadFull(body, make([]byte, info.Size))
		storetest.AssertError(t, err, store.ErrPreconditionFailed)
		storetest.Must(t, body.Close())
	}
}

func TestDirectoryDeleteComparesTheBytes(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/edited", "old")
	writeFile(t, dir+"/linked", "old")
	storetest.Must(t, os.Link(dir+"/linked", dir+"/linked too"))
	s := openDirectory(t, dir)
	objects := storetest.ReadArchived(t, s, "edited", "linked", "linked too")
	writeFile(t, dir+"/edited", "new")
	storetest.Must(t, os.Chtimes(dir+"/edited", time.Time{}, objects[0].LastModified))

	results := storetest.NewDeleter(t, s).Delete(t.Context(), objects)
	storetest.AssertError(t, results[0].Err, store.ErrPreconditionFailed)
	storetest.AssertDeleted(t, results[1:])
	storetest.AssertEqual(t, "files", readTree(t, dir), map[string]string{"edited": "new"})
	if _, err := os.Stat(dir + "/.archiver-aside"); err == nil {
		t.Error("the hidden directory stays")
	}
}

func TestResumeDeletesOrRollsBackStagedFiles(t *testing.T) {
	dir := t.TempDir()
	staging := dir + "/d/.archiver-aside/"
	storetest.Must(t, os.MkdirAll(staging, 0o700))
	keys := []string{"d/archived", "d/edited", "d/edited and replaced", "d/half back", "d/untouched"}
	for _, key := range keys {
		writeFile(t, dir+"/"+key, "old")
	}
	s := openDirectory(t, dir)
	objects := storetest.ReadArchived(t, s, keys...)
	for _, key := range keys[:4] {
		storetest.Must(t, os.Rename(dir+"/"+key, staging+filepath.Base(key)))
	}
	for _, name := range []string{"edited", "edited and replaced", "half back", "of another run"} {
		writeFile(t, staging+name, "edited")
	}
	writeFile(t, dir+"/d/edited and replaced", "newest")
	storetest.Must(t, os.Link(staging+"half back", dir+"/d/half back"))

	page, err := s.List(t.Context(), store.ListQuery{})
	storetest.Must(t, err)
	hidden := slices.ContainsFunc(page.Objects, func(o store.Object) bool { return strings.Contains(o.Key, "aside") })
	if hidden || len(page.Unsupported) != 1 || !page.Unsupported[0].Failed {
		t.Fatalf("page = %+v", page)
	}

	storetest.Must(t, storetest.NewDeleter(t, s).Resume(t.Context(), objects))
	files := map[string]string{}
	for path, body := range readTree(t, dir) {
		name, _, _ := strings.Cut(path, "-")
		files[name] = body
	}
	storetest.AssertEqual(t, "files", files, map[string]string{
		"d/edited": "edited", "d/edited and replaced": "newest", "d/edited and replaced.kept": "edited",
		"d/half back": "edited", "d/of another run": "edited", "d/untouched": "old",
	})
}

func TestDirectoryMovedAwayIsNotUsedAgain(t *testing.T) {
	top := t.TempDir()
	s := openDirectory(t, top+"/root")
	storetest.Put(t, s, "d/k", "first")
	storetest.Must(t, os.Rename(top+"/root/d", top+"/moved"))
	storetest.Put(t, s, "d/k", "second")
	storetest.Must(t, os.Rename(top+"/root/d", top+"/linked"))
	storetest.Must(t, os.Symlink("../linked", top+"/root/d"))
	_, err := s.Put(t.Context(), "d/k", []byte("third"), store.PutOptions{})
	storetest.AssertError(t, err, store.ErrInvalidKey)
	storetest.AssertEqual(t, "files", readTree(t, top), map[string]string{"moved/k": "first", "linked/k": "second"})
}
