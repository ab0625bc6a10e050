package azure_test

import (
	"errors"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// newCommand returns the archiver command with only the server's environment and env.
func (f *fixture) newCommand(env, arguments []string) *exec.Cmd {
	f.t.Helper()
	runner, err := sandbox.BuildRunner()
	storetest.Must(f.t, err)
	command := exec.CommandContext(f.t.Context(), runner, arguments...)
	command.Env = slices.Concat(f.server.Env(), env, []string{"HOME=" + f.t.TempDir(), "AWS_EC2_METADATA_DISABLED=true"})
	return command
}

// runCommand runs the result of newCommand, and checks its exit code and output.
func (f *fixture) runCommand(env []string, expectedExitCode int, arguments []string, expectedTexts ...string) {
	f.t.Helper()
	command := f.newCommand(env, arguments)
	output, _ := command.CombinedOutput() // The exit code is checked.
	isMissing := func(text string) bool { return !strings.Contains(string(output), text) }
	if exitCode := command.ProcessState.ExitCode(); exitCode != expectedExitCode || slices.ContainsFunc(expectedTexts, isMissing) {
		f.t.Fatalf("archiver %q exited with %d, expected %d and %q:\n%s", arguments, exitCode, expectedExitCode, expectedTexts, output)
	}
}

func newArchiveArguments(archive string, flags ...string) []string {
	return append([]string{"archive", "az://data/logs/", archive, "--delete-source", "--min-age", "0s"}, flags...)
}

func TestRunKeepsEachBlobThatARestoreCouldNotReproduce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ctx, owner := t.Context(), f.server.Owner.NewContainerClient(containerName)
	for _, name := range []string{"blocks", "copy", "cpk", "held", "leased", "md5", "replica", "scope", "snapshot"} {
		storetest.Put(t, f.Store, "logs/"+name, "body")
	}
	attributes := store.Attributes{
		Headers:  store.Headers{ContentType: "text/plain", ContentEncoding: "gzip", CacheControl: "no-cache"},
		Metadata: map[string]string{"camelCase": "1"}, Tags: map[string]string{"a b": "c+d"},
	}
	f.putWithOptions("logs/plain", "body", store.PutOptions{Attributes: attributes})
	declaredMD5 := f.headKey("logs/plain").DeclaredMD5
	for key, header := range map[string][]string{
		"copy": {"x-ms-copy-status", "pending"}, "cpk": {"x-ms-encryption-key-sha256", "a"}, "held": {"x-ms-legal-hold", "true"},
		"replica": {"x-ms-or-policy_rule", "failed"}, "scope": {"x-ms-encryption-scope", "finance"}, "md5": {"Content-MD5", "AAAAAAAAAAAAAAAAAAAAAA=="},
	} {
		f.server.SetHeaders(containerName, "logs/"+key, header...)
	}
	f.acquireLease("logs/leased")
	_, blockErr := f.getOwnerBlob("logs/blocks").StageBlock(ctx, "AAAA", newBody("new"), nil)
	_, snapshotErr := f.getOwnerBlob("logs/snapshot").CreateSnapshot(ctx, nil)
	_, appendErr := owner.NewAppendBlobClient("logs/append").Create(ctx, nil)
	_, pageErr := owner.NewPageBlobClient("logs/page").Create(ctx, 512, nil)
	storetest.Must(t, errors.Join(blockErr, snapshotErr, appendErr, pageErr))
	expectedKeys := slices.DeleteFunc(f.listOwnerKeys(), func(key string) bool { return key == "logs/plain" })

	archive := t.TempDir()
	f.runCommand(nil, 0, newArchiveArguments(archive), "an append blob", "a page blob", "upload to its key is open", "copy that has not succeeded",
		"customer-provided key", "under Object Lock", "leased", "cannot be stored", "replication is pending or has failed", "encryption scope", "has snapshots")
	storetest.AssertEqual(t, "keys", f.listOwnerKeys(), expectedKeys)

	f.runCommand(nil, 0, []string{"restore", archive, "az://data/logs/plain"})
	info := f.headKey("logs/plain")
	info.Attributes.Tags = f.readArchived("logs/plain")[0].Attributes.Tags
	storetest.AssertEqual(t, "attributes", info.Attributes, attributes)
	storetest.AssertEqual(t, "Content-MD5", info.DeclaredMD5, declaredMD5)
}

func TestContainerOfAnotherAccountIsNotTheSource(t *testing.T) {
	t.Parallel()
	first, second, archive := newFixture(t), newFixture(t), t.TempDir()
	storetest.Put(t, first.Store, "logs/a", "first")
	storetest.Put(t, second.Store, "logs/a", "second")
	first.runCommand(nil, 0, newArchiveArguments(archive))
	second.runCommand(nil, 1, newArchiveArguments(archive), "another storage account", first.server.Account)
	second.runCommand(nil, 1, []string{"restore", archive, "az://data/logs/a", "--overwrite"}, "another storage account")
	second.runCommand([]string{"ARCHIVER_GATEWAY_ACCESS_KEY_ID=testing", "ARCHIVER_GATEWAY_SECRET_ACCESS_KEY=testing123testing123"}, 1,
		[]string{"gateway", archive, "--source", "az://data/", "--listen", "127.0.0.1:0"}, "another storage account")
	storetest.AssertBody(t, second.Store, "logs/a", []byte("second"))
	second.runCommand(nil, 0, []string{"restore", archive, "az://data/logs/a", "--to", "az://data/from-first/"})
	storetest.AssertBody(t, second.Store, "from-first/logs/a", []byte("first"))
}

func TestRunDeletesNothingWhileTheRulesAreUnknown(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	storetest.Put(t, f.Store, "logs/a", "body")
	f.server.SetHeaders(containerName, "", "Server", "Windows-Azure-Blob/1.0")
	f.runCommand(nil, 1, newArchiveArguments("az://data/archive/"), "AZURE_SUBSCRIPTION_ID")
	storetest.AssertBody(t, f.Store, "logs/a", []byte("body"))
	f.runCommand([]string{"ARCHIVER_AZURE_ACCOUNT_WITHOUT_RULES=" + f.server.Account}, 0, newArchiveArguments("az://data/archive/"))
	storetest.AssertEqual(t, "sources", storetest.ListKeys(t, f.Store, store.ListQuery{Prefix: "logs/"}), nil)
}

func TestArchiveTierIsRestoredThroughACopyThatAnErasureRemoves(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.server.SetRehydrationDelay(time.Hour)
	const archive = "az://data/archive/"
	storetest.Put(t, f.Store, "logs/a", "body")
	f.runCommand(nil, 0, newArchiveArguments(archive, "--storage-class", "ARCHIVE"))
	f.runCommand(nil, 4, []string{"verify", archive, "--deep"})
	restoreArguments := []string{"restore", archive, "az://data/logs/a", "--days", "100"}
	f.runCommand(nil, 4, restoreArguments)
	f.server.CompleteRehydrations()
	f.runCommand(nil, 0, restoreArguments)
	storetest.AssertBody(t, f.Store, "logs/a", []byte("body"))
	f.runCommand(nil, 0, []string{"verify", archive, "--deep"})

	hasContent := func() bool {
		return slices.ContainsFunc(f.listOwnerKeys(), func(key string) bool {
			return strings.HasPrefix(key, ".archiver-retrieved/") || strings.HasPrefix(key, "archive/bundles/")
		})
	}
	f.runCommand(nil, 0, []string{"erase", archive, "az://data/logs/a", "--yes"})
	f.runCommand(nil, 0, []string{"prune", archive})
	storetest.AssertEqual(t, "content during the purge delay", hasContent(), true)
	f.server.Proxy().SetDateOffset(16 * 24 * time.Hour)
	f.runCommand(nil, 0, []string{"prune", archive})
	storetest.AssertEqual(t, "content after the purge", hasContent(), false)
}

func TestErasureRepacksAnArchiveTierBundleAndRunsExpireItsCopy(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.server.SetRehydrationDelay(time.Hour)
	const archive = "az://data/archive/"
	storetest.Put(t, f.Store, "logs/erased", "body")
	storetest.Put(t, f.Store, "logs/kept", "body")
	f.runCommand(nil, 0, newArchiveArguments(archive, "--storage-class", "ARCHIVE"))
	f.runCommand(nil, 4, []string{"erase", archive, "az://data/logs/erased", "--yes"})
	storetest.AssertEqual(t, "priorities", f.server.CompleteRehydrations(), []string{"Standard"})
	f.runCommand(nil, 0, []string{"prune", archive})
	storetest.AssertEqual(t, "bundle count", len(storetest.ListKeys(t, f.Store, store.ListQuery{Prefix: "archive/bundles/"})), 2)

	hasCopy := func() bool { return strings.HasPrefix(f.listOwnerKeys()[0], ".archiver-retrieved/") }
	storetest.AssertEqual(t, "copy", hasCopy(), true)
	f.ageCopy(100)
	f.runCommand(nil, 0, newArchiveArguments(archive))
	storetest.AssertEqual(t, "copy after its days", hasCopy(), false)
}

func TestRestoreAcrossCloudsReportsWhatIsNotSet(t *testing.T) {
	t.Parallel()
	f, s3 := newFixture(t), s3server.New()
	bucket := s3.CreateBucket("bucket")
	server := httptest.NewServer(s3)
	defer server.Close()
	env := []string{"AWS_ENDPOINT_URL=" + server.URL, "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing123"}
	bucket.Put(s3server.Object{Key: "s3", Body: []byte("body"), Metadata: map[string]string{"a-b": "1"}, Tags: map[string]string{"email": "a@b"}})
	f.putWithOptions("logs/azure", "body", store.PutOptions{Attributes: store.Attributes{Metadata: map[string]string{"camelCase": "1"}}})
	archive := t.TempDir()
	f.runCommand(env, 0, newArchiveArguments(archive))
	f.runCommand(env, 0, []string{"archive", "s3://bucket/", archive, "--min-age", "0s"})
	for range 2 { // The second restore finds the objects of the first.
		f.runCommand(env, 0, []string{"restore", archive, "s3://bucket/s3", "--to", "az://data/"}, "not set", "a_b", "email")
		f.runCommand(env, 0, []string{"restore", archive, "az://data/logs/azure", "--to", "s3://bucket/"}, "not set", "camelcase")
	}
}
