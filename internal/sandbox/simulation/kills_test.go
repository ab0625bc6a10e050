//go:build unix

package simulation

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// stopTimeout is what Fargate allows between SIGTERM and SIGKILL.
const stopTimeout = 30 * time.Second

// signalScenario is where a real runner works, and the requests at which it may be stopped there.
type signalScenario struct {
	name                                                 string
	versioned, hasHugeObject, fromDirectory, toDirectory bool
	breakpointKinds                                      []string
}

var signalScenarios = []signalScenario{
	{name: "bucket", breakpointKinds: []string{"", "", "PutObject archive/a/bundles/", "PutObject archive/a/manifests/", "DeleteObjects logs/"}},
	{name: "versioned bucket", versioned: true, breakpointKinds: []string{"DeleteObjects logs/", "ListObjectVersions logs/", "archive/a/state/pending/", ""}},
	{name: "multipart", hasHugeObject: true, breakpointKinds: []string{"UploadPart", "CreateMultipartUpload", "CompleteMultipartUpload"}},
	{name: "directory to bucket", fromDirectory: true, breakpointKinds: []string{sourceFileRemoved, "archive/a/state/pending/", ""}},
	{name: "directory", fromDirectory: true, toDirectory: true, breakpointKinds: []string{sourceFileRemoved, archiveFileCreated}},
}

// In a directory there are no requests to count, so the files are watched.
const (
	sourceFileRemoved  = "source file removed"
	archiveFileCreated = "archive file created"
)

func TestRealKills(t *testing.T) {
	signalRuns(t, syscall.SIGKILL, 10)
	signalRuns(t, syscall.SIGTERM, 5)
}

// signalRuns stops that many runs with a signal, in each scenario in turn. A run that ends first does not count.
func signalRuns(t *testing.T, signal syscall.Signal, times int) {
	hits := map[string]int{}
	for n, missed := 0, 0; n < times && !t.Failed(); {
		s, d := signalScenarios[n%len(signalScenarios)], newRandom(uint64(signal), uint64(n+missed))
		breakpointKind, hit := s.breakpointKinds[n/len(signalScenarios)%len(s.breakpointKinds)], false
		t.Run(fmt.Sprint(signal, " ", s.name), func(t *testing.T) {
			r := newSignalFixture(t, s)
			hit = r.interruptRun(signal, breakpointKind, d)
			if hit && signal == syscall.SIGTERM {
				r.assertNothingPending()
			}
			r.assertAllArchived()
		})
		if hit {
			n, hits[s.name+": "+breakpointKind] = n+1, hits[s.name+": "+breakpointKind]+1
		} else if missed++; missed > 10+times {
			t.Fatalf("%d runs ended before their signal", missed)
		}
	}
	t.Logf("%s: %v", signal, hits)
}

// signalFixture is a source full of objects, and the real runner.
type signalFixture struct {
	*testing.T
	signalScenario
	sandbox             *sandbox.Sandbox
	logs, archiveBucket *s3server.Bucket
	source, archive     string
	bodies              map[string][]byte
}

func newSignalFixture(t *testing.T, s signalScenario) *signalFixture {
	r := &signalFixture{T: t, signalScenario: s, sandbox: sandbox.S3(t), source: string(sourceRoot), archive: string(archiveRoot), bodies: map[string][]byte{}}
	r.logs, r.archiveBucket = r.sandbox.S3.CreateBucket("logs"), r.sandbox.S3.CreateBucket("archive")
	if s.versioned {
		r.logs.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
	}
	objects := 30
	if s.fromDirectory {
		r.source, objects = t.TempDir(), 150
	}
	if s.toDirectory {
		r.archive = t.TempDir()
	}
	for i := range objects {
		r.bodies[fmt.Sprintf("%d/%03d", i%3, i)] = randomBytes()[i*100:][:i*7]
	}
	if s.hasHugeObject {
		r.bodies["1/huge"] = randomBytes()
	}
	for key, body := range r.bodies {
		if path := filepath.Join(r.source, key); s.fromDirectory {
			r.requireNoError(os.MkdirAll(filepath.Dir(path), 0o755))
			r.requireNoError(os.WriteFile(path, body, 0o644))
		} else {
			r.logs.Put(s3server.Object{Key: key, Body: body, LastModified: time.Now().Add(-time.Hour)})
		}
	}
	return r
}

func (r *signalFixture) requireNoError(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r *signalFixture) newCommand(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.Context(), sandbox.Runner(r), args...)
	cmd.Env = r.sandbox.Env()
	return cmd
}

func (r *signalFixture) archiveCommand() *exec.Cmd {
	return r.newCommand("archive", r.source, r.archive, "--delete-source", "--storage-class", "STANDARD",
		"--format", "tar", "--bundle-objects", fmt.Sprint(len(r.bodies)/3+1))
}

func (r *signalFixture) runCommand(cmd *exec.Cmd) {
	if output, err := cmd.CombinedOutput(); err != nil {
		r.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// interruptRun starts a run, signals it at a random breakpoint of breakpointKind, and reports whether it was still running then.
func (r *signalFixture) interruptRun(signal syscall.Signal, breakpointKind string, d random) bool {
	cmd := r.archiveCommand()
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	var mu sync.Mutex
	var signalledAt time.Time
	send := func() {
		mu.Lock()
		defer mu.Unlock()
		if signalledAt.IsZero() && cmd.Process.Signal(signal) == nil {
			signalledAt = time.Now()
		}
	}
	r.signalAtRequest(breakpointKind, d, send)
	defer r.sandbox.S3.SetFaults(nil)
	mu.Lock()
	r.requireNoError(cmd.Start())
	mu.Unlock()
	running, ended := context.WithCancel(r.Context())
	var watcher sync.WaitGroup
	watcher.Go(func() { r.signalAtFile(running, breakpointKind, d, send) })
	err := cmd.Wait()
	ended()
	watcher.Wait()

	mu.Lock()
	defer mu.Unlock()
	r.Logf("%v\n%s", err, &output)
	killed := cmd.ProcessState.ExitCode() < 0
	switch {
	case signalledAt.IsZero():
		r.requireNoError(err)
	case signal == syscall.SIGTERM && (killed || time.Since(signalledAt) > stopTimeout):
		r.Errorf("SIGTERM ended the run after %s, with %v", time.Since(signalledAt), err)
	}
	return killed || signal == syscall.SIGTERM && !signalledAt.IsZero()
}

func (r *signalFixture) signalAtRequest(breakpointKind string, d random, send func()) {
	var mu sync.Mutex
	remaining, applied := 1+d.IntN(3), d.drawPercent(50)
	switch {
	case breakpointKind == "":
		remaining = 1 + d.IntN(150)
	case r.hasHugeObject:
		remaining = 1
	case r.versioned, r.fromDirectory:
		remaining = 1 + d.IntN(9)
	}
	r.sandbox.S3.SetFaults(func(request *s3server.Request) s3server.Fault {
		mu.Lock()
		defer mu.Unlock()
		isProbe := len(request.Keys) == 1 && r.bodies[request.Keys[0]] == nil
		if isProbe || !strings.Contains(fmt.Sprintf("%s %s/%s", request.Op, request.Bucket, request.Key), breakpointKind) {
			return s3server.Fault{}
		}
		switch remaining--; {
		case remaining != 0:
			return s3server.Fault{}
		case applied:
			return s3server.Fault{After: send}
		}
		return s3server.Fault{Before: send, Drop: true}
	})
}

func (r *signalFixture) signalAtFile(running context.Context, breakpointKind string, d random, send func()) {
	watchedPath := filepath.Join(r.source, chooseOne(d, slices.Sorted(maps.Keys(r.bodies))...))
	files := 2 + d.IntN(8)
	for running.Err() == nil && (breakpointKind == sourceFileRemoved || breakpointKind == archiveFileCreated) {
		if _, err := os.Lstat(watchedPath); breakpointKind == sourceFileRemoved && err != nil || breakpointKind == archiveFileCreated && len(listFiles(r.archive)) >= files {
			send()
			return
		}
		time.Sleep(50 * time.Microsecond)
	}
}

// listFiles ignores files that are deleted during the walk.
func listFiles(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func (r *signalFixture) assertNothingPending() {
	if uploads := r.archiveBucket.Uploads(); len(uploads) > 0 {
		r.Errorf("incomplete uploads remain: %q", uploads)
	}
	if pending := append(r.archiveBucket.Keys("a/state/pending/"), listFiles(filepath.Join(r.archive, "state", "pending"))...); len(pending) > 0 {
		r.Errorf("still pending: %q", pending)
	}
}

// assertAllArchived runs once more, and then restores everything.
func (r *signalFixture) assertAllArchived() {
	r.runCommand(r.archiveCommand())
	if versions, _ := r.logs.Usage(""); versions > 0 || r.fromDirectory && len(listFiles(r.source)) > 0 {
		r.Errorf("the source still has %d versions and markers, and the files %q", versions, listFiles(r.source))
	}
	if uploads := r.archiveBucket.Uploads(); len(uploads) > 0 {
		r.Errorf("incomplete uploads remain: %q", uploads)
	}
	r.runCommand(r.newCommand("verify", r.archive))
	out := r.sandbox.S3.CreateBucket("out")
	r.runCommand(r.newCommand("restore", r.archive, "--prefix", r.source, "--to", "s3://out/"))
	restored := map[string][]byte{}
	for _, o := range out.Objects("") {
		restored[o.Key] = o.Body
	}
	if !maps.EqualFunc(restored, r.bodies, bytes.Equal) {
		r.Errorf("%d objects were restored, and not all as the %d were written", len(restored), len(r.bodies))
	}
}
