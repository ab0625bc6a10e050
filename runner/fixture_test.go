package runner

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// commandFixture runs commands in this process, against an S3 of its own and in an empty working directory.
type commandFixture struct {
	*testing.T
	s3    *s3server.Server
	stdin string
	// httpClient replaces the default one, if it is set.
	httpClient aws.HTTPClient
}

func newCommandFixture(t *testing.T) *commandFixture {
	sb := sandbox.S3(t)
	for _, pair := range sb.Env() {
		if name, value, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, value)
		}
	}
	t.Chdir(t.TempDir())
	return &commandFixture{T: t, s3: sb.S3}
}

// runCommand splits line at spaces, runs it, and fails the test unless it exits with expectedCode.
func (f *commandFixture) runCommand(expectedCode int, line string) (stdout, stderr string) {
	f.Helper()
	var stdoutBuffer, stderrBuffer strings.Builder
	a := newApp(strings.NewReader(f.stdin), &stdoutBuffer, &stderrBuffer)
	a.httpClient = f.httpClient
	if code := a.executeCommand(f.Context(), strings.Fields(line)); code != expectedCode {
		f.Fatalf("archiver %s: exit code %d, expected %d\n%s%s", line, code, expectedCode, &stdoutBuffer, &stderrBuffer)
	}
	return stdoutBuffer.String(), stderrBuffer.String()
}

// assertMatches fails the test for each multi-line regular expression that does not match text.
func (f *commandFixture) assertMatches(text string, patterns ...string) {
	f.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			f.Errorf("no match for %s in:\n%s", pattern, text)
		}
	}
}

func (f *commandFixture) readFile(path string) string {
	f.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		f.Fatal(err)
	}
	return string(content)
}

func (f *commandFixture) writeFile(path, content string) {
	f.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		f.Fatal(err)
	}
}

// putOldObject stores an object that was last modified an hour ago.
func (f *commandFixture) putOldObject(bucket, key string, body []byte) {
	f.s3.CreateBucket(bucket).Put(s3server.Object{Key: key, Body: body, LastModified: f.s3.Clock.Now().Add(-time.Hour)})
}
