package cloudtest

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

const maxOwnerRequests = 8

// bucketHost is the part of a cloud.Server that S3 has too.
type bucketHost interface {
	CreateBucket(ctx context.Context, bucket string) error
	PutObject(ctx context.Context, bucket string, object cloud.Object) error
	GetObject(ctx context.Context, bucket, key string) (cloud.Object, error)
	ListKeys(ctx context.Context, bucket, prefix string) ([]string, error)
	Root(bucket string) address.Address
}

// s3Host adapts the sandbox's S3 to bucketHost.
type s3Host struct{ server *s3server.Server }

func (h s3Host) CreateBucket(_ context.Context, bucket string) error {
	h.server.CreateBucket(bucket)
	return nil
}

func (h s3Host) PutObject(_ context.Context, bucket string, object cloud.Object) error {
	h.server.Bucket(bucket).Put(s3server.Object{
		Key: object.Key, Body: object.Body, Metadata: object.Metadata, LastModified: time.Now().Add(-time.Hour),
		Headers: map[string]string{"Content-Type": object.ContentType},
	})
	return nil
}

func (h s3Host) GetObject(_ context.Context, bucket, key string) (cloud.Object, error) {
	object, found := h.server.Bucket(bucket).Get(key)
	if !found {
		return cloud.Object{}, store.ErrNotFound
	}
	return cloud.Object{Key: key, Body: object.Body, ContentType: object.Headers["Content-Type"], Metadata: object.Metadata}, nil
}

func (h s3Host) ListKeys(_ context.Context, bucket, prefix string) ([]string, error) {
	return h.server.Bucket(bucket).Keys(prefix), nil
}

func (h s3Host) Root(bucket string) address.Address { return address.AWS.NewAddress(bucket, "") }

var bucketCount atomic.Int64

// testBucket is a new bucket, as its owner sees it.
type testBucket struct {
	t    *testing.T
	host bucketHost
	name string
	// url ends in a slash.
	url string
}

func newBucket(t *testing.T, host bucketHost, purpose string) *testBucket {
	name := fmt.Sprintf("%s-%d", purpose, bucketCount.Add(1))
	storetest.Must(t, host.CreateBucket(t.Context(), name))
	return &testBucket{t: t, host: host, name: name, url: string(host.Root(name))}
}

func (b *testBucket) putObjects(objects ...cloud.Object) {
	storetest.Must(b.t, task.Each(b.t.Context(), maxOwnerRequests, objects, func(ctx context.Context, object cloud.Object) error {
		return b.host.PutObject(ctx, b.name, object)
	}))
}

// readObjects returns the objects under prefix, sorted by key.
func (b *testBucket) readObjects(prefix string) []cloud.Object {
	keys, err := b.host.ListKeys(b.t.Context(), b.name, prefix)
	storetest.Must(b.t, err)
	objects := make([]cloud.Object, len(keys))
	storetest.Must(b.t, task.EachIndexed(b.t.Context(), maxOwnerRequests, keys, func(ctx context.Context, i int, key string) (err error) {
		objects[i], err = b.host.GetObject(ctx, b.name, key)
		return err
	}))
	return objects
}

func hasSameState(a, b cloud.Object) bool {
	return bytes.Equal(a.Body, b.Body) && a.ContentType == b.ContentType && maps.Equal(a.Metadata, b.Metadata)
}

func formatObject(o cloud.Object) string {
	return fmt.Sprintf("%s (%d bytes %.40q, %s, %v)", o.Key, len(o.Body), o.Body, o.ContentType, o.Metadata)
}

// findDifferences describes how actual differs from expected.
func findDifferences(actual, expected []cloud.Object) []string {
	var differences []string
	remaining := map[string]cloud.Object{}
	for _, object := range actual {
		remaining[object.Key] = object
	}
	for _, object := range expected {
		if found, exists := remaining[object.Key]; !exists {
			differences = append(differences, "missing "+formatObject(object))
		} else if !hasSameState(found, object) {
			differences = append(differences, "found "+formatObject(found)+", expected "+formatObject(object))
		}
		delete(remaining, object.Key)
	}
	for _, key := range slices.Sorted(maps.Keys(remaining)) {
		differences = append(differences, "unexpected "+formatObject(remaining[key]))
	}
	return differences
}

func (b *testBucket) assertObjects(expected ...cloud.Object) {
	b.t.Helper()
	if differences := findDifferences(b.readObjects(""), expected); len(differences) > 0 {
		b.t.Fatalf("%s has %d differences:\n%s", b.url, len(differences), strings.Join(differences[:min(len(differences), 10)], "\n"))
	}
}

// runner runs the real binary. Its environment has no endpoint but those of the test's servers.
type runner struct {
	t   *testing.T
	env []string
}

func newRunner(t *testing.T, environments ...[]string) *runner {
	home := t.TempDir()
	return &runner{t: t, env: append(slices.Concat(environments...), "HOME="+home, "TMPDIR="+home, "AWS_EC2_METADATA_DISABLED=true")}
}

func (r *runner) newCommand(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.t.Context(), sandbox.Runner(r.t), args...)
	cmd.Env = r.env
	return cmd
}

// runCommand returns the standard output of a command that must succeed.
func (r *runner) runCommand(args ...string) string {
	r.t.Helper()
	cmd := r.newCommand(args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("archiver %s: %v\n%s%s", strings.Join(args, " "), err, stdout, &stderr)
	}
	return string(stdout)
}

func (r *runner) assertOutputContains(expected string, args ...string) {
	r.t.Helper()
	if output := r.runCommand(args...); !strings.Contains(output, expected) {
		r.t.Errorf("archiver %s does not print %q:\n%s", strings.Join(args, " "), expected, output)
	}
}
