package runner

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

type sandboxKey struct{}

// startS3 gives every script an S3 of its own, so that none can reach another.
func startS3(env *testscript.Env) error {
	sb := sandbox.S3(env.T().(testing.TB))
	env.Values[sandboxKey{}] = sb
	for _, pair := range sb.Env() {
		if strings.HasPrefix(pair, "AWS_") {
			env.Vars = append(env.Vars, pair)
		}
	}
	return nil
}

func getScriptS3(ts *testscript.TestScript) *s3server.Server {
	return ts.Value(sandboxKey{}).(*sandbox.Sandbox).S3
}

// getScriptBucket creates the bucket of an address if need be.
func getScriptBucket(ts *testscript.TestScript, url string) (*s3server.Bucket, string) {
	at, err := address.Parse(url)
	ts.Check(err)
	return getScriptS3(ts).CreateBucket(at.Bucket()), at.Key()
}

func scriptMakeBuckets(ts *testscript.TestScript, names []string) {
	for _, name := range names {
		getScriptS3(ts).CreateBucket(name)
	}
}

func scriptUpload(ts *testscript.TestScript, args []string) {
	bucket, prefix := getScriptBucket(ts, args[1])
	for name, content := range readTree(ts, args[0]) {
		bucket.PutBytes(prefix+name, []byte(content))
	}
}

func scriptKeys(ts *testscript.TestScript, args []string) {
	bucket, prefix := getScriptBucket(ts, args[0])
	out := ts.Stdout()
	for _, object := range bucket.Objects(prefix) {
		fmt.Fprintln(out, object.Key, object.StorageClass)
	}
}

func scriptCat(ts *testscript.TestScript, args []string) {
	bucket, key := getScriptBucket(ts, args[0])
	object, found := bucket.Get(key)
	if !found {
		ts.Fatalf("%s does not exist", args[0])
	}
	_, err := ts.Stdout().Write(object.Body)
	ts.Check(err)
}

func scriptAdvance(ts *testscript.TestScript, args []string) {
	by, err := policy.ParseDuration(args[0])
	ts.Check(err)
	getScriptS3(ts).Clock.Advance(by.Std())
}

func scriptMetadata(ts *testscript.TestScript, args []string) {
	bucket, prefix := getScriptBucket(ts, args[0])
	out := ts.Stdout()
	for _, object := range bucket.Objects(prefix) {
		for name, value := range object.Metadata {
			fmt.Fprintf(out, "%s=%s\n", name, value)
		}
	}
}

func scriptPutEmptyObject(ts *testscript.TestScript, args []string) {
	bucket, key := getScriptBucket(ts, args[0])
	bucket.PutBytes(key, nil)
}
