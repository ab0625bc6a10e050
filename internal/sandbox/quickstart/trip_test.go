package quickstart_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/quickstart"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/terraform"
)

// fastOverrides changes the example so that a trip in AWS takes minutes: new objects qualify, the schedule fires at once, and the retrieval is quick.
const fastOverrides = `
resource "archiver_policy" "logs" {
  select   = { min_age = "0s" }
  bundle   = { storage_class = "GLACIER" }
  schedule = "rate(10 minutes)"
}
resource "archiver_restore" "requested" {
  tier = "Expedited"
}
`

// roundTrip uses only public APIs, and leaves nothing behind, so that it is fit for a real account.
func roundTrip(t *testing.T, cloud quickstart.Cloud, env []string, network sandbox.Network) {
	const objects = 100
	name := fmt.Sprint("archiver-test-", time.Now().Unix())
	client := s3.NewFromConfig(cloud.Config())
	createBucket(t, client, name)
	for i := range objects {
		_, err := client.PutObject(t.Context(), &s3.PutObjectInput{
			Bucket: &name, Key: new(fmt.Sprintf("%sday 1/%d+é.json", quickstart.SourcePrefix, i)), Body: strings.NewReader(fmt.Sprintf(`{"n":%d}`, i)),
			ContentType: new("application/json"), Metadata: map[string]string{"origin": "test"},
		})
		if err != nil {
			t.Fatal(err)
		}
	}

	trip := &quickstart.RoundTrip{
		Cloud: cloud, Workspace: terraform.Example(t, "quickstart", env), Network: network,
		Name: name, Bucket: name, Key: quickstart.SourcePrefix + "day 1/7+é.json", Logf: t.Logf,
	}
	writeFile(t, trip.Workspace, "hurry_override.tf", fastOverrides)
	t.Cleanup(func() {
		if err := trip.Destroy(context.Background()); err != nil {
			t.Errorf("resources with %s in their names may remain: %v", name, err)
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	result, err := trip.Run(ctx)
	if err != nil {
		t.Fatal(err)
	}
	if result.Sources.ObjectCount != objects || result.Bundles.ObjectCount == 0 || result.Manifests.ObjectCount != result.Bundles.ObjectCount {
		t.Errorf("result = %+v", result)
	}
	checkImport(t, trip, env)
	checkUpdate(t, trip.Workspace)
}

// checkImport plans the adoption of the trip's resources in a workspace of its own, so that none is ever untracked.
func checkImport(t *testing.T, trip *quickstart.RoundTrip, env []string) {
	variables, err := os.ReadFile(filepath.Join(trip.Workspace.Dir, "terraform.tfvars.json"))
	if err != nil {
		t.Fatal(err)
	}
	var imports string
	for _, resource := range []string{"archiver_runner.main", "archiver_bundle_index.main", "archiver_policy.logs", "archiver_restore.requested[0]"} {
		imports += fmt.Sprintf("import {\n  to = %s\n  id = %q\n}\n", resource, trip.Name)
	}
	w := terraform.Example(t, "quickstart", env)
	writeFile(t, w, "terraform.tfvars.json", string(variables))
	writeFile(t, w, "hurry_override.tf", fastOverrides)
	writeFile(t, w, "imports.tf", imports)
	runTerraform(t, w, "", "init")
	runTerraform(t, w, "4 to import, 0 to add, 0 to change, 0 to destroy", "plan")
}

func checkUpdate(t *testing.T, w *terraform.Workspace) {
	writeFile(t, w, "update_override.tf", `
resource "archiver_runner" "main" { max_vcpus = 8 }
resource "archiver_bundle_index" "main" { tags = { team = "storage" } }
resource "archiver_policy" "logs" { select = { min_age = "7d" } }
`)
	runTerraform(t, w, "0 added, 3 changed, 0 destroyed", "apply", "-auto-approve")
	runTerraform(t, w, "No changes", "plan")
}

func writeFile(t *testing.T, w *terraform.Workspace, name, text string) {
	t.Helper()
	if err := w.Write(name, text); err != nil {
		t.Fatal(err)
	}
}

func runTerraform(t *testing.T, w *terraform.Workspace, expected string, args ...string) {
	t.Helper()
	out, err := w.Run(t.Context(), args...)
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(out, expected) {
		t.Errorf("%s did not say %q:\n%s", args[0], expected, out)
	}
}

func createBucket(t *testing.T, client *s3.Client, name string) {
	if err := quickstart.CreateBucket(t.Context(), client, name); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := quickstart.DeleteBucket(context.Background(), client, name); err != nil {
			t.Errorf("the bucket %s remains: %v", name, err)
		}
	})
}

func TestRoundTripInTheSandbox(t *testing.T) {
	sb := sandbox.Full(t)
	network, err := sb.Network(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	roundTrip(t, &quickstart.Local{Sandbox: sb, Logf: t.Logf}, sb.Env(), network)
	if denials := sb.Denials(); len(denials) > 0 {
		t.Errorf("the roles lack %+v", denials)
	}
}
