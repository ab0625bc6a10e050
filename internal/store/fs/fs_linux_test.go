package fs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

func TestUnreadableDirectoryIsReported(t *testing.T) {
	dir := actAsNobody(t)
	writeFile(t, dir+"/open", "")
	storetest.Must(t, os.Mkdir(dir+"/closed", 0))

	s := openDirectory(t, dir)
	page, err := s.List(t.Context(), store.ListQuery{})
	storetest.Must(t, err)
	if len(page.Objects) != 1 || len(page.Unsupported) != 1 || page.Unsupported[0].Key != "closed/" || !page.Unsupported[0].Failed {
		t.Errorf("page = %+v", page)
	}
	_, _, err = s.Get(t.Context(), store.Ref{Key: "closed/k"})
	storetest.AssertError(t, err, store.ErrAccessDenied, "permissions")
}

// actAsNobody drops root's file privileges for the calling goroutine until the test ends, and returns a directory
// that it may write to. For other users it changes nothing.
func actAsNobody(t *testing.T) string {
	const nobody = 65534
	dir := t.TempDir()
	storetest.Must(t, os.Chmod(filepath.Dir(dir), 0o755))
	storetest.Must(t, os.Chmod(dir, 0o777))
	runtime.LockOSThread()
	storetest.Must(t, syscall.Setfsuid(nobody))
	t.Cleanup(func() {
		storetest.Must(t, syscall.Setfsuid(os.Geteuid()))
		runtime.UnlockOSThread()
	})
	return dir
}

func TestUnprivilegedWriteIsNeverWider(t *testing.T) {
	dir := actAsNobody(t)
	owner := store.FileOwner{IsKnown: true, UID: 1234, GID: 5678}
	for name, c := range map[string]struct {
		mode, expectedMode fs.FileMode
		xattrs             map[string]string
		expectedNotSet     string
	}{
		"setuid":       {0o775 | fs.ModeSetuid | fs.ModeSetgid, 0o755, nil, "owner 1234, group 5678, mode 6775"},
		"group denied": {0o604, 0o600, nil, "owner 1234, group 5678, mode 0604"},
		"ACL": {0o664, 0o600, map[string]string{store.AccessACLXattr: "", "user.a": "1"},
			"owner 1234, group 5678, extended attribute system.posix_acl_access, mode 0664"},
	} {
		attributes := store.Attributes{Mode: c.mode, File: store.FileAttributes{Type: store.RegularFile, Owner: owner, Xattrs: c.xattrs}}
		putResult, err := openDirectory(t, dir).Put(t.Context(), name, nil, store.PutOptions{Attributes: attributes})
		storetest.Must(t, err)
		stat, err := os.Stat(dir + "/" + name)
		storetest.Must(t, err)
		storetest.AssertEqual(t, name+": mode", stat.Mode(), c.expectedMode)
		storetest.AssertEqual(t, name+": NotSet", putResult.NotSet, c.expectedNotSet)
	}
}

func TestFileWhoseAttributesChangedIsNotDeleted(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir+"/k", "content")
	tree, _ := store.NewTree(openDirectory(t, dir))
	info, err := tree.Head(t.Context(), store.Ref{Key: "k"})
	storetest.Must(t, err)
	objects := storetest.ReadArchived(t, tree, "k")
	objects[0].Attributes = &info.Attributes
	storetest.Must(t, syscall.Setxattr(dir+"/k", "user.added", []byte("1"), 0))
	storetest.AssertError(t, storetest.NewDeleter(t, tree).Delete(t.Context(), objects)[0].Err, store.ErrPreconditionFailed)
	_, err = os.Stat(dir + "/k")
	storetest.Must(t, err)
}

func TestResumeKeepsAStagedFileWhoseModeChanged(t *testing.T) {
	dir := t.TempDir()
	keys := []string{"changed", "unchanged"}
	files, _ := store.NewTree(openDirectory(t, dir))
	storetest.Must(t, os.Mkdir(dir+"/.archiver-aside", 0o700))
	var objects []store.ArchivedObject
	for _, key := range keys {
		writeFile(t, dir+"/"+key, "content")
		info, _ := storetest.Get(t, files, store.Ref{Key: key})
		object := storetest.ReadArchived(t, files, key)[0]
		object.InspectionDigest = info.Attributes.ComputeFileDigest()
		objects = append(objects, object)
		storetest.Must(t, os.Rename(dir+"/"+key, dir+"/.archiver-aside/"+key))
	}
	storetest.Must(t, os.Chmod(dir+"/.archiver-aside/changed", 0o600))
	storetest.Must(t, storetest.NewDeleter(t, files).Resume(t.Context(), objects))
	storetest.AssertEqual(t, "files", readTree(t, dir), map[string]string{"changed": "content"})
}
