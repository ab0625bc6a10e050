package gcs_test

import (
	"net/http"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/gcsserver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// runCommand runs the archiver command with only the server's environment, and requires the exit code 0.
func (f *fixture) runCommand(arguments ...string) {
	f.t.Helper()
	runner, err := sandbox.BuildRunner()
	storetest.Must(f.t, err)
	command := exec.CommandContext(f.t.Context(), runner, arguments...)
	command.Env = append(server.Env(), "HOME="+f.t.TempDir(), "AWS_EC2_METADATA_DISABLED=true")
	if output, err := command.CombinedOutput(); err != nil {
		f.t.Fatalf("archiver %q failed with %v:\n%s", arguments, err, output)
	}
}

func TestRestoreOfAnACLMakesNoMetadataRequest(t *testing.T) {
	f, archive := newFixture(t, enableACLs), t.TempDir()
	acl := store.NewACL("", []store.Grant{{GranteeType: store.GranteeEntity, Grantee: gcsserver.UploaderEntity, Permission: "OWNER"}})
	_, err := f.Put(t.Context(), "private", []byte("content"), store.PutOptions{Attributes: store.Attributes{ACL: acl}})
	storetest.Must(t, err)
	f.runCommand("archive", string(f.Root()), archive, "--delete-source", "--min-age", "0s")
	f.assertVersions()

	var headCount atomic.Int64
	server.Proxy().SetInterceptor(func(request cloud.Request, _ *http.Request) cloud.Action {
		if request.Operation == cloud.OperationHead && request.Key == "private" {
			headCount.Add(1)
		}
		return cloud.Action{}
	})
	f.runCommand("restore", archive, string(f.Root().Join("private")))
	storetest.AssertEqual(t, "metadata request count", headCount.Load(), 0)
	storetest.AssertEqual(t, "ACL", f.headObject("private").Attributes.ACL, acl)
}
