package runner

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/api/storage/v1"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/azureserver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/gcsserver"
)

// otherCloud is a cloud other than AWS, with what the commands are expected to print for it.
type otherCloud struct {
	name                                           string
	startServer                                    cloud.StartFunc
	defaultClass, warmerClass, foreignClass, basis string
}

var otherClouds = []otherCloud{
	{"gs", func() (cloud.Server, error) { return gcsserver.Start() }, "COLDLINE", "NEARLINE", "Cool", "us-central1"},
	{"az", func() (cloud.Server, error) { return azureserver.Start() }, "Cold", "Cool", "NEARLINE", "Azure"},
}

// startCloud starts the cloud's server with the buckets logs and vault, and points the commands at it.
func (f *commandFixture) startCloud(c otherCloud) cloud.Server {
	server, err := c.startServer()
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(server.Close)
	for _, pair := range server.Env() {
		name, value, _ := strings.Cut(pair, "=")
		f.Setenv(name, value)
	}
	if err := errors.Join(server.CreateBucket(f.Context(), "logs"), server.CreateBucket(f.Context(), "vault")); err != nil {
		f.Fatal(err)
	}
	return server
}

func (f *commandFixture) putCloudObject(server cloud.Server, key string, body []byte) {
	if err := server.PutObject(f.Context(), "logs", cloud.Object{Key: key, Body: body}); err != nil {
		f.Fatal(err)
	}
}

// refusingClient counts the requests of the AWS SDK, those for credentials included, and sends none.
type refusingClient struct{ requestCount atomic.Int64 }

func (c *refusingClient) Do(r *http.Request) (*http.Response, error) {
	c.requestCount.Add(1)
	return nil, fmt.Errorf("the test does not allow a request to %s", r.URL.Host)
}

func buildTar(t *testing.T, name, content string) []byte {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	headerErr := writer.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content))})
	_, writeErr := writer.Write([]byte(content))
	if err := errors.Join(headerErr, writeErr, writer.Close()); err != nil {
		t.Fatal(err)
	}
	return buffer.Bytes()
}

func TestCommandsOnAnotherCloudMakeNoAWSRequest(t *testing.T) {
	for _, c := range otherClouds {
		t.Run(c.name, func(t *testing.T) {
			f := newCommandFixture(t)
			for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_CA_BUNDLE"} {
				f.Setenv(name, "")
			}
			awsClient := &refusingClient{}
			f.httpClient = awsClient
			server := f.startCloud(c)
			for _, name := range []string{"a", "b", "c"} {
				f.putCloudObject(server, "app/"+name, []byte("content "+name+"\n"))
			}
			f.putCloudObject(server, "tars/old.tar", buildTar(t, "app/imported", "content imported\n"))
			expandScheme := strings.NewReplacer("CLOUD", c.name).Replace
			assertCommand := func(expectedCode int, line string, patterns ...string) {
				t.Helper()
				stdout, stderr := f.runCommand(expectedCode, expandScheme(line))
				for _, pattern := range patterns {
					f.assertMatches(stdout+stderr, expandScheme(pattern))
				}
			}
			f.writeFile("keys.csv", "bucket,key\nlogs,app/a\n")
			f.writeFile("addresses.txt", expandScheme("CLOUD://logs/app/b\n"))

			assertCommand(0, "estimate CLOUD://logs/app/", "^3 objects", "bundles in "+c.defaultClass, "^Prices: .*"+c.basis)
			assertCommand(0, "archive CLOUD://logs/app/ CLOUD://vault/ --key-list keys.csv", "^archived +1 object")
			assertCommand(0, "doctor CLOUD://logs/app/ CLOUD://vault/ --delete-source", "^ok +delete conditionally", "^ok +check the archive's lifecycle rules")
			assertCommand(0, "archive CLOUD://logs/app/ CLOUD://vault/ --delete-source --source-class standard", "^archived +2 objects", "^deleted +3 objects")
			assertCommand(0, "import CLOUD://logs/tars/ CLOUD://vault/ --key-root CLOUD://logs/")
			assertCommand(0, "ls CLOUD://vault/", "CLOUD://logs/app/a$", "CLOUD://logs/app/imported$")
			assertCommand(0, "cat CLOUD://vault/ CLOUD://logs/app/c", "^content c$")
			assertCommand(0, "grep CLOUD://vault/ imported", "^CLOUD://logs/app/imported:content imported$")
			assertCommand(0, "locate CLOUD://vault/ CLOUD://logs/app/a", c.defaultClass)
			assertCommand(0, "usage CLOUD://vault/", c.defaultClass, "^Prices: .*"+c.basis)
			assertCommand(0, "status CLOUD://vault/", "succeeded")
			assertCommand(0, "reindex CLOUD://vault/")
			assertCommand(2, "restore CLOUD://vault/ --objects-from addresses.txt --storage-class "+c.foreignClass, "is a storage class of")
			assertCommand(0, "restore CLOUD://vault/ --objects-from addresses.txt --storage-class "+c.warmerClass)
			assertCommand(0, "estimate CLOUD://logs/app/ --json", `"storage in `+c.warmerClass)
			assertCommand(0, "erase CLOUD://vault/ --objects-from addresses.txt --dry-run", "1 object")
			assertCommand(0, "prune CLOUD://vault/ --transition 1y=archive")
			assertCommand(0, "verify CLOUD://vault/ --deep")
			if count := awsClient.requestCount.Load(); count > 0 {
				t.Errorf("the commands made %d requests to AWS", count)
			}
		})
	}
}

func TestArchiveAcrossCloudsPricesTheTransfer(t *testing.T) {
	for _, c := range otherClouds {
		t.Run(c.name, func(t *testing.T) {
			f := newCommandFixture(t)
			f.startCloud(c)
			f.putOldObject("src", "app/a", []byte("content a"))
			archive := " " + c.name + "://vault/ "
			// At this price, a byte costs about $0.00001.
			stdout, _ := f.runCommand(0, "archive s3://src/app/"+archive+"--delete-source --price egress_gb=10000")
			f.assertMatches(stdout, "^deleted +1 object", `^transfer +\$0\.\d+ out of S3`)
			stdout, _ = f.runCommand(0, "usage"+archive+"--json --price egress_gb=10000")
			f.assertMatches(stdout, `"request_cost":0\.(0[1-9]|[1-9])`)
			f.runCommand(1, "restore"+archive+"s3://src/app/a --max-cost 0.0001 --price "+c.name+".egress_gb=10000")
			f.runCommand(0, "restore"+archive+"s3://src/app/a --max-cost 0.0001")
			if object, isFound := f.s3.CreateBucket("src").Get("app/a"); !isFound || string(object.Body) != "content a" {
				t.Errorf("the restored object is %+v", object)
			}
		})
	}
}

func TestSoftDeleteIsReportedAndALifecycleRuleStopsDeletion(t *testing.T) {
	f := newCommandFixture(t)
	server := f.startCloud(otherClouds[0]).(*gcsserver.Server)
	updateBucket := func(name string, change func(*storage.Bucket)) {
		if err := server.UpdateBucket(name, change); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"logs", "vault"} {
		updateBucket(name, func(b *storage.Bucket) {
			b.SoftDeletePolicy = &storage.BucketSoftDeletePolicy{RetentionDurationSeconds: 7 * 24 * 60 * 60}
		})
	}
	const arguments = " gs://logs/app/ gs://vault/ --delete-source"
	f.putCloudObject(server, "app/a", []byte("a"))
	_, stderr := f.runCommand(0, "archive"+arguments)
	f.assertMatches(stderr, "each deleted source in gs://logs/, billed, for 7 days")
	stdout, _ := f.runCommand(0, "doctor"+arguments)
	f.assertMatches(stdout, "^note .*gs://logs/, billed", "^note .*gs://vault/ recoverable")
	_, stderr = f.runCommand(0, "erase gs://vault/ gs://logs/app/a --dry-run")
	f.assertMatches(stderr, "That includes erased objects")

	updateBucket("vault", func(b *storage.Bucket) {
		b.Lifecycle = &storage.BucketLifecycle{Rule: []*storage.BucketLifecycleRule{{
			Action: &storage.BucketLifecycleRuleAction{Type: "Delete"}, Condition: &storage.BucketLifecycleRuleCondition{Age: new(int64(400))},
		}}}
	})
	f.putCloudObject(server, "app/b", []byte("b"))
	_, stderr = f.runCommand(1, "archive"+arguments)
	f.assertMatches(stderr, "would expire bundles in gs://vault/")
	if _, err := server.GetObject(t.Context(), "logs", "app/b"); err != nil {
		t.Errorf("the source is gone: %v", err)
	}
}

// Bulk is the default of verify, prune and erase, and Azure has no such priority.
func TestBulkRetrievalFromAzureArchiveUsesStandard(t *testing.T) {
	f := newCommandFixture(t)
	server := f.startCloud(otherClouds[1])
	f.putCloudObject(server, "app/a", []byte("a"))
	f.runCommand(0, "archive az://logs/app/ az://vault/ --storage-class ARCHIVE")
	stdout, _ := f.runCommand(0, "restore az://vault/ --all --tier Bulk --dry-run")
	f.assertMatches(stdout, "up to 15 hours")
	f.runCommand(0, "verify az://vault/ --deep --wait")
}
