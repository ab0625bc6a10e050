package gateway

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io/fs"
	"maps"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/daemon"
)

// boto3Script downloads every object under tree/ into the directory that is its argument.
const boto3Script = `
import boto3, pathlib, sys
client = boto3.client("s3")
for page in client.get_paginator("list_objects").paginate(Bucket="media", Prefix="tree/", PaginationConfig={"PageSize": 7}):
    for listed in page["Contents"]:
        path = pathlib.Path(sys.argv[1], listed["Key"].removeprefix("tree/"))
        path.parent.mkdir(parents=True, exist_ok=True)
        client.download_file("media", listed["Key"], str(path))
`

// writeTLSFiles writes httptest's certificate for 127.0.0.1 and its key.
func (f *fixture) writeTLSFiles() (certificatePath, keyPath string) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	f.assertNoError(err)
	certificatePath = filepath.Join(f.t.TempDir(), "certificate.pem")
	keyPath = filepath.Join(f.t.TempDir(), "key.pem")
	f.assertNoError(os.WriteFile(certificatePath, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	f.assertNoError(os.WriteFile(keyPath, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certificatePath, keyPath
}

func readTree(directory string) (map[string][]byte, error) {
	files := map[string][]byte{}
	tree := os.DirFS(directory)
	return files, fs.WalkDir(tree, ".", func(path string, file fs.DirEntry, err error) error {
		if err == nil && !file.IsDir() {
			files[path], err = fs.ReadFile(tree, path)
		}
		return err
	})
}

func TestClientsReadAHalfArchivedTreeOverTLS(t *testing.T) {
	f := newFixture(t)
	// Clients read the large files in ranges.
	files := map[string][]byte{"large-0": newRandomBytes(0, 9<<20), "large-1": newRandomBytes(1, 9<<20), "empty-0": {}, "empty-1": {}}
	for i := range 20 {
		name := []string{"plain", "a b+c", "é日", "100%&=", "deep/er/path"}[i%5]
		files[fmt.Sprintf("directory %d/%s-%d", i/2%3, name, i%2)] = newRandomBytes(uint64(i), 100*i)
	}
	for name, content := range files {
		f.putObject("tree/"+name, content)
	}
	f.archivePrefix("tree/", "--include", "**/*-0")
	if liveCount := len(f.source.Keys("")); liveCount != len(files)/2 {
		t.Fatalf("%d of %d objects are live", liveCount, len(files))
	}

	certificatePath, keyPath := f.writeTLSFiles()
	keysPath := filepath.Join(t.TempDir(), "keys")
	f.assertNoError(os.WriteFile(keysPath, []byte("\uFEFF# clients\r\n"+clientAccessKeyID+":"+clientSecretKey+"\r\n"), 0o600))
	server, err := daemon.Start(f.sandbox.Env(), regexp.MustCompile(`Listening on (\S+)`), sandbox.Runner(t), "gateway", archiveURL,
		"--source", "s3://media/tree/", "--source", "s3://media/other/",
		"--listen", ":0", "--keys-file", keysPath, "--tls-cert", certificatePath, "--tls-key", keyPath)
	f.assertNoError(err)
	defer server.Stop()
	if !strings.HasPrefix(server.URL, "https://127.0.0.1:") {
		t.Fatalf("the gateway listens at %s, expected HTTPS on loopback", server.URL)
	}
	runClient := func(t *testing.T, program string, arguments ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), sandbox.Tool(t, program), arguments...)
		cmd.Env = append(f.sandbox.Env(), "LC_ALL=C.UTF-8", "AWS_ENDPOINT_URL="+server.URL, "AWS_CA_BUNDLE="+certificatePath,
			"AWS_ACCESS_KEY_ID="+clientAccessKeyID, "AWS_SECRET_ACCESS_KEY="+clientSecretKey)
		if program == "rclone" {
			// rclone fails to start with AWS_CA_BUNDLE, and has --ca-cert instead.
			cmd.Env = append(cmd.Env, "AWS_CA_BUNDLE=")
		}
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, output)
		}
		return string(output)
	}

	for name, command := range map[string][]string{
		"aws sync": {"aws", "s3", "sync", "s3://media/tree/"},
		"aws cp":   {"aws", "s3", "cp", "--recursive", "s3://media/tree/"},
		"s5cmd":    {"s5cmd", "--endpoint-url", server.URL, "cp", "s3://media/tree/*"},
		"rclone": {
			"rclone", "copy", "--ca-cert", certificatePath, "--retries", "1", "--multi-thread-cutoff", "1M", "--multi-thread-chunk-size", "4M",
			"--s3-provider", "Other", "--s3-env-auth", "--s3-endpoint", server.URL, ":s3:media/tree",
		},
		"boto3": {"python-boto3", "-c", boto3Script},
	} {
		t.Run(name, func(t *testing.T) {
			outputDirectory := t.TempDir()
			runClient(t, command[0], append(command[1:], outputDirectory+"/")...)
			downloaded, err := readTree(outputDirectory)
			if err != nil || !maps.EqualFunc(downloaded, files, bytes.Equal) {
				t.Errorf("the %d downloaded files differ from the %d originals (%v)", len(downloaded), len(files), err)
			}
		})
	}
	listing := runClient(t, "aws", "s3", "ls", "s3://media/tree/")
	if strings.Count(listing, "PRE directory ") != 3 || !strings.Contains(listing, "9437184 large-0") || !strings.Contains(listing, "9437184 large-1") {
		t.Errorf("unexpected output of aws s3 ls:\n%s", listing)
	}
}

func TestCommandRejectsMissingOrMalformedKeys(t *testing.T) {
	f := newFixture(t)
	keysPath := filepath.Join(t.TempDir(), "keys")
	f.assertNoError(os.WriteFile(keysPath, []byte("application "+clientSecretKey+"\n"), 0o600))
	for expected, flags := range map[string][]string{"set ARCHIVER_GATEWAY_ACCESS_KEY_ID": nil, "line 1 is not": {"--keys-file", keysPath}} {
		cmd := exec.CommandContext(t.Context(), sandbox.Runner(t), append([]string{"gateway", archiveURL, "--source", "s3://media/", "--listen", ":0"}, flags...)...)
		cmd.Env = f.sandbox.Env()
		output, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(output), expected) || strings.Contains(string(output), clientSecretKey) {
			t.Errorf("exit code %d with %q, expected 2 with %q", cmd.ProcessState.ExitCode(), output, expected)
		}
	}
}
