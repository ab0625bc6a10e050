package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// runCustomerScript runs a testscript against an archive that is due to get the uploads of customers 17 and 18.
func runCustomerScript(t *testing.T, script string) {
	const prologue = "s3bucket acme-archive\ns3advance 1h\n" +
		"exec archiver archive s3://acme-uploads/ s3://acme-archive/uploads/ --storage-class STANDARD --delete-source\n"
	path := filepath.Join(t.TempDir(), "script.txtar")
	if err := os.WriteFile(path, []byte(prologue+script), 0o600); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{Files: []string{path}, Cmds: listScriptCommands(), Setup: func(env *testscript.Env) error {
		if err := startS3(env); err != nil {
			return err
		}
		source := env.Values[sandboxKey{}].(*sandbox.Sandbox).S3.CreateBucket("acme-uploads")
		for key, customer := range map[string]string{"a/contract.txt": "17", "a/other.txt": "18", "b/photo.txt": "17", "c/expiring.txt": "17"} {
			upload := s3server.Object{Key: key, Body: []byte("customer " + customer + "\n"), Metadata: map[string]string{"customer": customer}}
			if key == "c/expiring.txt" {
				upload.Tags = map[string]string{"ttl": "1d"}
			}
			source.Put(upload)
		}
		return nil
	}})
}

func TestEraseBySelection(t *testing.T) {
	runCustomerScript(t, `
env ARCHIVE=s3://acme-archive/uploads/

# Without confirmation it shows the matches and erases nothing, even if the conditions exclude nothing.
exits 2 archiver erase $ARCHIVE --metadata customer=17
stdout 'a/contract.txt'
stdout '3 keys with 3 versions'
! stdout 'other'
stderr '--yes'
exits 2 archiver erase $ARCHIVE --prefix s3://acme-uploads/a/ --min-size 0
stdout '2 keys'
exits 2 archiver erase $ARCHIVE s3://acme-uploads/a/other.txt --metadata customer=17 --yes
exits 3 archiver erase $ARCHIVE --metadata customer=71 --yes
exec archiver ls $ARCHIVE
stdout -count=4 '\.txt'

# --prefix limits the selection. An expired copy that is still stored matches.
s3advance 2d
exec archiver prune $ARCHIVE --ttl-tag ttl
exec archiver erase $ARCHIVE --prefix s3://acme-uploads/c/ --metadata customer=17 --yes
stdout '1 key with 0 versions'
stdout 'within 5 seconds'

# A key with a version that does not match needs --all-versions.
s3upload newer s3://acme-uploads/
s3advance 1h
exec archiver archive s3://acme-uploads/ $ARCHIVE --storage-class STANDARD --delete-source
exits 2 archiver erase $ARCHIVE --metadata customer=17 --yes
stderr 'b/photo.txt.*--all-versions'
exec archiver erase $ARCHIVE --metadata customer=17 --yes --all-versions
stdout 'shared repack'
exec archiver ls $ARCHIVE --all-versions
stdout -count=1 '\.txt'
stdout 'a/other.txt'
exec archiver erase $ARCHIVE --repack-now
! stdout 'shared repack'

-- newer/b/photo.txt --
no metadata
`)
}

func TestGuideExportsAndErasesOneCustomer(t *testing.T) {
	guide, err := os.ReadFile("../templates/guides/export-and-erase-one-customer.md.tmpl")
	if err != nil {
		t.Fatal(err)
	}
	commands := regexp.MustCompile(`(?m)^archiver .*`).FindAllString(string(guide), -1)
	if len(commands) != 4 {
		t.Fatalf("the guide has the commands %q, expected 4", commands)
	}
	runCustomerScript(t, fmt.Sprintf(`
exec %s
sametree expected export
exec %s
stdout 'Dry run'
exec %s
stdout '3 objects'
exec archiver ls s3://acme-archive/uploads/
stdout -count=1 '\.txt'
s3advance 16d
exec %s
stdout 'complete since'
s3keys s3://acme-archive/uploads/bundles/
stdout -count=1 STANDARD

-- expected/a/contract.txt --
customer 17
-- expected/b/photo.txt --
customer 17
-- expected/c/expiring.txt --
customer 17
`, commands[0], commands[1], commands[2], commands[3]))
}
