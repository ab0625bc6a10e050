package quickstart_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/quickstart"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

var codeBlockPattern = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// installInHome lays out a home directory as make install does, with a copy of examples/quickstart, and returns the
// environment variables that select it.
func installInHome(t *testing.T, home string) []string {
	plugins, err := sandbox.BuildProvider()
	requireNoError(t, err)
	runner, err := sandbox.BuildRunner()
	requireNoError(t, err)
	requireNoError(t, os.CopyFS(filepath.Join(home, ".terraform.d", "plugins"), os.DirFS(plugins)))
	example := filepath.Join(home, "examples", "quickstart")
	requireNoError(t, os.MkdirAll(example, 0o700))
	// A developer's own state and variables may be in the example's directory.
	for _, name := range []string{"main.tf", "variables.tf"} {
		content, err := os.ReadFile("../../../examples/quickstart/" + name)
		requireNoError(t, err)
		requireNoError(t, os.WriteFile(filepath.Join(example, name), content, 0o600))
	}
	return []string{"HOME=" + home, "PATH=" + filepath.Dir(runner) + string(os.PathListSeparator) + os.Getenv("PATH"), "TF_CLI_ARGS=-no-color"}
}

// createDeployerRole returns an endpoint with only the permissions that the guide lists as a prerequisite.
func createDeployerRole(t *testing.T, sb *sandbox.Sandbox) *sandbox.Endpoint {
	const role, trust = "deployer", `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sts:AssumeRole","Principal":{"AWS":"*"}}]}`
	client := iam.NewFromConfig(sb.Config())
	_, err := client.CreateRole(t.Context(), &iam.CreateRoleInput{RoleName: new(role), AssumeRolePolicyDocument: new(trust)})
	requireNoError(t, err)
	for _, name := range []string{"plan", "apply"} {
		_, err := quickstart.AttachDeployerPolicy(t.Context(), client, role, name, strings.NewReplacer("123456789012", sb.Account))
		requireNoError(t, err)
	}
	return sb.AsRole(role)
}

func TestGettingStartedGuideWorksAsWritten(t *testing.T) {
	const restoredKey, otherKey = "app/2026/03/01/a.json", "app/2026/03/01/b.json"
	sb, home := sandbox.Full(t), t.TempDir()
	env := append(createDeployerRole(t, sb).Env(), installInHome(t, home)...)
	network, err := sb.Network(t.Context())
	requireNoError(t, err)
	source := sb.S3.CreateBucket("acme-logs")
	for _, key := range []string{restoredKey, otherKey} {
		source.Put(s3server.Object{Key: key, Body: []byte(key), LastModified: time.Now().AddDate(0, -3, 0)})
	}
	sb.S3.CreateBucket("acme-archive")

	guide, err := os.ReadFile("../../../templates/guides/getting-started.md.tmpl")
	requireNoError(t, err)
	_, steps, _ := strings.Cut(string(guide), "\n## Apply\n")
	blocks := codeBlockPattern.FindAllStringSubmatch(steps, -1)
	readNextBlock := func(language string) string {
		t.Helper()
		if len(blocks) == 0 || blocks[0][1] != language {
			t.Fatalf("expected a %s block, and the guide continues with %q", language, blocks)
		}
		text := blocks[0][2]
		blocks = blocks[1:]
		return text
	}
	directory := home
	runNextBlock := func(expectedSourceKeys []string, expectedPhrases ...string) {
		t.Helper()
		script := readNextBlock("sh")
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir, cmd.Env, cmd.Stdin = directory, env, strings.NewReader("yes\n")
		output, err := cmd.CombinedOutput()
		t.Logf("%s\n%s", script, output)
		requireNoError(t, err)
		for _, phrase := range expectedPhrases {
			if !strings.Contains(strings.Join(strings.Fields(string(output)), " "), phrase) {
				t.Errorf("the output lacks %q", phrase)
			}
		}
		if keys := source.Keys(""); !slices.Equal(keys, expectedSourceKeys) {
			t.Fatalf("the source has %q, expected %q", keys, expectedSourceKeys)
		}
	}
	example := filepath.Join(home, "examples", "quickstart")
	writeVariables := func(text string) {
		requireNoError(t, os.WriteFile(filepath.Join(example, "terraform.tfvars"), []byte(text), 0o600))
	}

	variables := strings.NewReplacer("subnet-0123456789abcdef0", network.SubnetIDs[0], "sg-0123456789abcdef0", network.SecurityGroupID).Replace(readNextBlock("terraform"))
	writeVariables(variables)
	allKeys := []string{restoredKey, otherKey}
	runNextBlock(allKeys, "Incomplete lock file", "The originals are kept", "3 added")
	directory = example
	runNextBlock(allKeys, "archived 2 objects")
	runNextBlock(allKeys, "succeeded", "s3://acme-logs/"+restoredKey, "Problems 0")

	writeVariables(strings.Replace(variables, "= false", "= true", 1))
	runNextBlock(nil, "Deletion is switched on", "1 changed", "archived 0 objects", "deleted 2 objects")

	runNextBlock(nil, "1 added")
	requireNoError(t, (&quickstart.Local{Sandbox: sb, Logf: t.Logf}).AdvanceTime(t.Context()))
	runNextBlock([]string{restoredKey}, "completed")
	runNextBlock([]string{restoredKey}, "4 destroyed")
	if denials := sb.Denials(); len(blocks) > 0 || len(denials) > 0 {
		t.Errorf("the blocks %q were not run, and the roles lack %+v", blocks, denials)
	}
}
