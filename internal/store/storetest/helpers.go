package storetest

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// Must fails the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// AssertError checks that err is one line, matches kind unless that is nil, and contains each of mentions.
func AssertError(t testing.TB, err, kind error, mentions ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("error = %v, expected %v", err, kind)
	}
	for _, words := range mentions {
		if !strings.Contains(err.Error(), words) {
			t.Errorf("error %q does not mention %q", err, words)
		}
	}
	if strings.Contains(err.Error(), "\n") {
		t.Errorf("error %q is not one line", err)
	}
}

// AssertEqual fails the test if got differs from expected. An empty slice or map equals nil.
// PutResult.WrittenAt is ignored.
func AssertEqual[T any](t testing.TB, what string, got, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, got, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(store.PutResult{}, "WrittenAt")); diff != "" {
		t.Fatalf("%s (-expected +got):\n%s", what, diff)
	}
}

// RandomBytes returns the same incompressible bytes for the same size.
func RandomBytes(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	return body
}

// Put writes body with the default options.
func Put(t testing.TB, s store.Store, key, body string) store.PutResult {
	t.Helper()
	putResult, err := s.Put(t.Context(), key, []byte(body), store.PutOptions{})
	Must(t, err)
	return putResult
}

// Upload writes body through Store.Create.
func Upload(t testing.TB, s store.Store, key string, body []byte, options store.PutOptions) (store.PutResult, error) {
	t.Helper()
	u, err := s.Create(t.Context(), key, options)
	Must(t, err)
	if _, err := io.Copy(u, struct{ io.Reader }{bytes.NewReader(body)}); err != nil {
		return store.PutResult{}, errors.Join(err, u.Abort())
	}
	return u.Commit()
}

// Get reads a whole object.
func Get(t testing.TB, s store.Store, ref store.Ref) (store.Info, []byte) {
	t.Helper()
	info, body, err := s.Get(t.Context(), ref)
	Must(t, err)
	defer body.Close()
	content := make([]byte, info.Size)
	_, err = io.ReadFull(body, content)
	Must(t, err)
	if n, err := body.Read(make([]byte, 1)); n != 0 || !errors.Is(err, io.EOF) {
		t.Fatalf("a read past the end = %d, %v", n, err)
	}
	return info, content
}

// AssertBody checks the content of key.
func AssertBody(t testing.TB, s store.Store, key string, expected []byte) {
	t.Helper()
	if _, got := Get(t, s, store.Ref{Key: key}); !bytes.Equal(got, expected) {
		t.Fatalf("%q holds %d bytes %.40q, expected %d bytes %.40q", key, len(got), got, len(expected), expected)
	}
}

// GetRange reads length bytes at offset.
func GetRange(t testing.TB, s store.Store, key string, offset, length int64) ([]byte, error) {
	t.Helper()
	body, err := s.GetRange(t.Context(), store.Ref{Key: key}, offset, length)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

// ListKeys returns the keys of every page of a listing.
func ListKeys(t testing.TB, s store.Store, query store.ListQuery) []string {
	t.Helper()
	var keys []string
	for object, err := range store.ListAll(t.Context(), s, query) {
		Must(t, err)
		keys = append(keys, object.Key)
	}
	return keys
}

// ReadArchived reads keys as a run does before it deletes them.
func ReadArchived(t testing.TB, s store.Store, keys ...string) []store.ArchivedObject {
	t.Helper()
	objects := make([]store.ArchivedObject, len(keys))
	for i, key := range keys {
		info, body := Get(t, s, store.Ref{Key: key})
		objects[i] = store.ArchivedObject{Object: info.Object, SHA256: sha256.Sum256(body)}
	}
	return objects
}

// NewDeleter returns a Deleter for every key of s.
func NewDeleter(t testing.TB, s store.Store) store.Deleter {
	t.Helper()
	d, err := store.NewDeleter(t.Context(), s, "")
	Must(t, err)
	return d
}

// AssertDeleted checks that every delete succeeded and retained no version.
func AssertDeleted(t testing.TB, results []store.DeleteResult) {
	t.Helper()
	for i, result := range results {
		if result.Err != nil || result.RetainedVersionReason != "" {
			t.Fatalf("deletion %d = %+v, expected it done", i, result)
		}
	}
}
