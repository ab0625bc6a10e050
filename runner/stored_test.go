package runner

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/provision"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/deploy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

var writeStored = flag.String("write-stored", "", "write a stored archive of the present format to this directory, which must be new")

const storedArchive = "s3://vault/a/"

// storedObjects are what each stored archive holds under each of storedPrefixes, apart from what was erased or expired.
var (
	storedPrefixes = []string{"tar.zst/", "tar.gz/", "tar/", "zip/", "raw/"}
	// storedGrants is the ACL of cold/k, from format 2 on.
	storedGrants  = []s3server.Grant{{Grantee: s3server.CanonicalID("222222222222"), Permission: "READ"}}
	storedObjects = []s3server.Object{
		{Key: "a/../é \x10+%2B", Body: []byte("an awkward key")},
		{
			Key: "report.json", Body: []byte(`{"version": 2}`), Headers: map[string]string{"Content-Type": "application/json", "Cache-Control": "no-store"},
			Metadata: map[string]string{"owner": "ops"}, Tags: map[string]string{"team": "a b"},
		},
	}
)

// storedDetails is what a stored archive's files do not say.
type storedDetails struct {
	Now     time.Time
	Objects []storedFile
	Table   []map[string]storedValue
}

type storedFile struct {
	Key, StorageClass, Checksum string
	LastModified                time.Time
	Metadata                    map[string]string
}

type storedValue struct {
	S  string   `json:",omitempty"`
	NS []string `json:",omitempty"`
}

type storedFixture struct {
	*testing.T
	s3          *s3server.Server
	logs, vault *s3server.Bucket
	table       *dynamodb.Client
	tableName   *string
}

func newStoredFixture(t *testing.T) *storedFixture {
	sb := sandbox.Full(t)
	sb.Setenv(t)
	r := &storedFixture{T: t, s3: sb.S3, logs: sb.S3.CreateBucket("logs"), vault: sb.S3.CreateBucket("vault"), table: dynamodb.NewFromConfig(sb.Config())}
	r.logs.Configure(func(c *s3server.BucketConfig) { c.Ownership = "ObjectWriter" })
	cloud, err := provision.Connect(t.Context(), sb.Config())
	r.assertNoError(err)
	index := deploy.Index{Name: "stored", Archive: storedArchive}
	r.assertNoError(index.Stack(cloud.Account).Apply(t.Context(), cloud, nil))
	r.tableName = aws.String(index.TableName())
	return r
}

func (r *storedFixture) assertNoError(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *storedFixture) runCommand(expectedCode int, args ...string) string {
	r.Helper()
	var output bytes.Buffer
	if code := Run(r.Context(), args, strings.NewReader(""), &output, &output); code != expectedCode {
		r.Fatalf("%q exited with %d, expected %d:\n%s", args, code, expectedCode, &output)
	}
	return output.String()
}

func (r *storedFixture) assertOutput(text string, expectedCode int, args ...string) {
	r.Helper()
	if output := r.runCommand(expectedCode, args...); !strings.Contains(output, text) {
		r.Errorf("%q printed no %q:\n%s", args, text, output)
	}
}

// The archives in testdata/stored were written by releases. Never change one: add another for a new format version.
func TestArchivesOfEveryReleaseStillOpen(t *testing.T) {
	if *writeStored != "" {
		t.Run("write", func(t *testing.T) { newStoredFixture(t).writeFixture(*writeStored) })
	}
	directories, err := filepath.Glob("testdata/stored/*")
	if err != nil || len(directories) == 0 {
		t.Fatalf("no stored archives: %v", err)
	}
	for _, directory := range directories {
		t.Run(filepath.Base(directory), func(t *testing.T) {
			r := newStoredFixture(t)
			r.loadFixture(directory)
			r.assertOutput("succeeded", exitDone, "status", storedArchive)
			r.assertOutput("younger than min_age", exitDone, "status", storedArchive, "latest")
			r.runCommand(exitDone, "verify", storedArchive)
			r.assertOutput("2 archived versions", exitDone, "locate", storedArchive, "s3://logs/tar/report.json")

			// The restore that was waiting for its retrieval continues, and its restore marker keeps the next run off the object.
			r.s3.Clock.Advance(6 * time.Hour)
			r.runCommand(exitDone, "restore", storedArchive, "s3://logs/cold/k")
			if restored, _ := r.logs.Get("cold/k"); filepath.Base(directory) != "format-1" && !slices.Equal(restored.Grants, storedGrants) {
				t.Errorf("cold/k has the grants %v, expected %v", restored.Grants, storedGrants)
			}
			r.s3.Clock.Advance(time.Minute)
			r.assertOutput("1: restored, and held", exitDone, "archive", "s3://logs/cold/", storedArchive, "--delete-source")
			r.runCommand(exitDone, "verify", storedArchive, "--deep")
			r.assertAllRestored("before")

			// The erasure that was under way completes, and takes nothing else with it.
			for range 2 {
				r.s3.Clock.Advance(16 * 24 * time.Hour)
				r.runCommand(exitDone, "prune", storedArchive)
			}
			r.assertOutput("complete", exitDone, "erase", storedArchive)
			r.runCommand(exitRetrieving, "restore", storedArchive, "s3://logs/cold/k", "--to", "s3://logs/thaw/")
			r.s3.Clock.Advance(6 * time.Hour)
			r.runCommand(exitDone, "reindex", storedArchive, "--no-table")
			r.assertAllRestored("after")
		})
	}
}

func (r *storedFixture) assertAllRestored(bucket string) {
	r.Helper()
	back := r.s3.CreateBucket(bucket)
	r.runCommand(exitDone, "restore", storedArchive, "--prefix", "s3://logs/", "--to", "s3://"+bucket+"/")
	expectedObjects := map[string]s3server.Object{"cold/k": {Body: []byte("cold")}, "extract/k": {Body: []byte("for Snowball")}}
	for _, prefix := range storedPrefixes {
		for _, object := range storedObjects {
			expectedObjects[prefix+object.Key] = object
		}
	}
	if got, expected := back.Keys(""), slices.Sorted(maps.Keys(expectedObjects)); !slices.Equal(got, expected) {
		r.Fatalf("restored %q, expected %q", got, expected)
	}
	for key, expected := range expectedObjects {
		got, _ := back.Get(key)
		if !bytes.Equal(got.Body, expected.Body) || !maps.Equal(got.Metadata, expected.Metadata) || !maps.Equal(got.Tags, expected.Tags) ||
			expected.Headers != nil && !maps.Equal(got.Headers, expected.Headers) {
			r.Errorf("%q came back as %+v", key, got)
		}
	}
}

func (r *storedFixture) loadFixture(directory string) {
	text, err := os.ReadFile(filepath.Join(directory, "details.json"))
	r.assertNoError(err)
	var details storedDetails
	r.assertNoError(json.Unmarshal(text, &details))
	r.s3.Clock.Set(details.Now)
	for _, file := range details.Objects {
		body, err := os.ReadFile(filepath.Join(directory, file.Key))
		r.assertNoError(err)
		r.vault.Put(s3server.Object{Key: file.Key, Body: body, StorageClass: file.StorageClass, LastModified: file.LastModified, Metadata: file.Metadata})
		r.vault.Update(file.Key, func(o *s3server.Object) {
			if o.Checksum = file.Checksum; file.StorageClass == "GLACIER" {
				o.RetrievedAt, o.RetrievedUntil = details.Now.Add(time.Hour), details.Now.AddDate(0, 0, 3)
			}
		})
	}
	for _, row := range details.Table {
		item := map[string]types.AttributeValue{}
		for name, value := range row {
			if item[name] = (&types.AttributeValueMemberS{Value: value.S}); value.NS != nil {
				item[name] = &types.AttributeValueMemberNS{Value: value.NS}
			}
		}
		_, err := r.table.PutItem(r.Context(), &dynamodb.PutItemInput{TableName: r.tableName, Item: item})
		r.assertNoError(err)
	}
}

func (r *storedFixture) writeFixture(directory string) {
	archive := func(prefix string, flags ...string) {
		r.s3.Clock.Advance(time.Minute)
		if !slices.Contains(flags, "--storage-class") {
			flags = append(flags, "--storage-class", "STANDARD")
		}
		r.runCommand(exitDone, append([]string{"archive", "s3://logs/" + prefix, storedArchive}, flags...)...)
	}
	old := r.s3.Clock.Now().AddDate(-2, 0, 0)
	r.logs.Put(s3server.Object{Key: "tar/report.json", Body: []byte(`{"version": 1}`)})
	r.logs.Put(s3server.Object{Key: "tar/expired", Body: []byte("expired"), LastModified: old})
	r.logs.PutBytes("tar/marked", []byte("gets a delete marker when the next version expires"))
	archive("tar/", "--format", "tar", "--delete-source")
	r.logs.Put(s3server.Object{Key: "tar/marked", Body: []byte("expired"), LastModified: old})
	r.logs.PutBytes("zip/erased", []byte("erased"))
	for _, prefix := range storedPrefixes {
		for _, object := range storedObjects {
			object.Key = prefix + object.Key
			r.logs.Put(object)
		}
		if prefix == "raw/" {
			archive(prefix, "--large-objects", "copy", "--large-threshold", "1B", "--delete-source")
		} else {
			archive(prefix, "--format", strings.TrimSuffix(prefix, "/"), "--delete-source")
		}
	}
	r.logs.PutBytes("extract/k", []byte("for Snowball"))
	archive("extract/", "--auto-extract")
	r.logs.Put(s3server.Object{Key: "cold/k", Body: []byte("cold"), Grants: storedGrants})
	archive("cold/", "--storage-class", "GLACIER", "--delete-source")
	r.logs.PutBytes("young/k", nil)
	archive("young/", "--min-age", "1d")
	r.runCommand(exitDone, "prune", storedArchive, "--expire-after", "1y")
	r.runCommand(exitDone, "erase", storedArchive, "s3://logs/zip/erased")
	r.runCommand(exitDone, "restore", storedArchive, "s3://logs/tar/report.json", "--to", "s3://logs/copy/")
	r.runCommand(exitRetrieving, "restore", storedArchive, "s3://logs/cold/k")

	r.assertNoError(os.Mkdir(directory, 0o755))
	details := storedDetails{Now: r.s3.Clock.Now()}
	for _, key := range r.vault.Keys("") {
		object, _ := r.vault.Get(key)
		r.assertNoError(os.MkdirAll(filepath.Dir(filepath.Join(directory, key)), 0o755))
		r.assertNoError(os.WriteFile(filepath.Join(directory, key), object.Body, 0o644))
		details.Objects = append(details.Objects, storedFile{key, object.StorageClass, object.Checksum, object.LastModified, object.Metadata})
	}
	rows, err := r.table.Scan(r.Context(), &dynamodb.ScanInput{TableName: r.tableName})
	r.assertNoError(err)
	for _, item := range rows.Items {
		row := map[string]storedValue{}
		for name, value := range item {
			switch value := value.(type) {
			case *types.AttributeValueMemberS:
				row[name] = storedValue{S: value.Value}
			case *types.AttributeValueMemberNS:
				row[name] = storedValue{NS: value.Value}
			}
		}
		details.Table = append(details.Table, row)
	}
	text, err := json.MarshalIndent(details, "", " ")
	r.assertNoError(err)
	r.assertNoError(os.WriteFile(filepath.Join(directory, "details.json"), append(text, '\n'), 0o644))
}

func TestFirstNewBundleUpgradesAFormat1Archive(t *testing.T) {
	r := newStoredFixture(t)
	r.loadFixture("testdata/stored/format-1")
	assertVersion := func(expected string) {
		t.Helper()
		if descriptor, _ := r.vault.Get("a/archive.json"); !bytes.Contains(descriptor.Body, []byte(`"version":`+expected+`,"index"`)) {
			t.Fatalf("archive.json = %s, expected version %s", descriptor.Body, expected)
		}
	}
	r.runCommand(exitDone, "restore", storedArchive, "s3://logs/zip/report.json", "--to", "s3://logs/read/")
	assertVersion("1")
	r.logs.PutBytes("new/k", []byte("new"))
	r.s3.Clock.Advance(time.Minute)
	r.runCommand(exitDone, "archive", "s3://logs/new/", storedArchive, "--storage-class", "STANDARD")
	assertVersion("2")
	r.runCommand(exitDone, "verify", storedArchive)
	r.assertOutput("new", exitDone, "cat", storedArchive, "s3://logs/new/k")
	r.assertOutput(`{"version": 2}`, exitDone, "cat", storedArchive, "s3://logs/zip/report.json")
}
