package cloudtest

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
	"time"

	storage "google.golang.org/api/storage/v1"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/gcsserver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

// gcsFixture is for the tests of what only Cloud Storage has.
type gcsFixture struct {
	*runner
	server          *gcsserver.Server
	source, archive *testBucket
}

func newGCSFixture(t *testing.T) *gcsFixture {
	server := cloudStorage.openServer(t).(*gcsserver.Server)
	return &gcsFixture{newRunner(t, server.Env()), server, newBucket(t, server, "source"), newBucket(t, server, "archive")}
}

func (f *gcsFixture) openStore(bucket *testBucket) store.Store {
	opened, err := f.server.OpenStore(f.t.Context(), bucket.name)
	storetest.Must(f.t, err)
	return opened
}

func TestCloudStorageSourceComesBackOrIsKept(t *testing.T) {
	f := newGCSFixture(t)
	storetest.Must(t, f.server.UpdateBucket(f.source.name, func(b *storage.Bucket) {
		b.IamConfiguration, b.Versioning = nil, &storage.BucketVersioning{Enabled: true}
		b.DefaultObjectAcl = []*storage.ObjectAccessControl{{Entity: "allUsers", Role: "READER"}}
	}))
	source := f.openStore(f.source)
	var compressed bytes.Buffer
	storetest.Must(t, gzip.NewWriter(&compressed).Close())
	attributes := store.Attributes{
		Headers:  store.Headers{ContentType: "text/plain", ContentEncoding: "gzip", CacheControl: "no-store", CustomTime: "2020-01-02T03:04:05Z"},
		Metadata: map[string]string{"MixedCase": "Zürich"},
		Tags:     map[string]string{"Team": "storage"},
		KMSKey:   "projects/p/locations/us-central1/keyRings/r/cryptoKeys/k",
		ACL:      store.NewACL("", []store.Grant{{GranteeType: store.GranteeEntity, Grantee: gcsserver.UploaderEntity, Permission: "OWNER"}}),
	}
	_, err := source.Put(t.Context(), "private", compressed.Bytes(), store.PutOptions{Attributes: attributes})
	storetest.Must(t, err)
	keptObjects := []struct {
		key, reason string
		change      func(*storage.Object)
	}{
		{"customer-key", "customer-provided key", func(o *storage.Object) { o.CustomerEncryption = &storage.ObjectCustomerEncryption{} }},
		{"event-hold", "Object Lock", func(o *storage.Object) { o.EventBasedHold = true }},
		{"extended-context", "which a bundle does not hold", func(o *storage.Object) {
			o.Contexts = &storage.ObjectContexts{Custom: map[string]storage.ObjectCustomContextPayload{"a": {Value: "b", ExtendedDataTypeUrl: "type"}}}
		}},
		{"hidden-acl", "its ACL could not be read", func(o *storage.Object) { o.Acl = nil }},
		{"retained", "Object Lock", func(o *storage.Object) { o.RetentionExpirationTime = "2099-01-01T00:00:00Z" }},
		{"temporary-hold", "Object Lock", func(o *storage.Object) { o.TemporaryHold = true }},
	}
	var keptKeys []string
	for _, kept := range keptObjects {
		storetest.Put(t, source, kept.key, "content")
		storetest.Must(t, f.server.UpdateObject(f.source.name, kept.key, kept.change))
		keptKeys = append(keptKeys, kept.key)
	}

	// The second run finds the kept objects archived already, and must keep them again.
	for range 2 {
		output := f.runCommand("archive", f.source.url, f.archive.url, "--delete-source")
		for _, kept := range keptObjects {
			if !strings.Contains(output, kept.reason) {
				t.Errorf("the report lacks %q for %s:\n%s", kept.reason, kept.key, output)
			}
		}
		storetest.AssertEqual(t, "versions in the source", storetest.ListKeys(t, source, store.ListQuery{Versions: true}), keptKeys)
	}
	f.runCommand("restore", f.archive.url, f.source.url+"private")
	info, body := storetest.Get(t, source, store.Ref{Key: "private"})
	storetest.AssertEqual(t, "attributes", info.Attributes, attributes)
	storetest.AssertEqual(t, "content", body, compressed.Bytes())
}

func TestCloudStorageLifecycleRuleStopsDeletion(t *testing.T) {
	f := newGCSFixture(t)
	object := cloud.Object{Key: "k", Body: []byte("content")}
	f.source.putObjects(object)
	// This test also has the real limit of one write a second to a key.
	f.server.SetMinWriteInterval(time.Second)
	defer f.server.SetMinWriteInterval(gcsWriteInterval)
	setRule := func(condition storage.BucketLifecycleRuleCondition) {
		storetest.Must(t, f.server.UpdateBucket(f.archive.name, func(b *storage.Bucket) {
			b.Lifecycle = &storage.BucketLifecycle{Rule: []*storage.BucketLifecycleRule{{Action: &storage.BucketLifecycleRuleAction{Type: "Delete"}, Condition: &condition}}}
		}))
	}
	setRule(storage.BucketLifecycleRuleCondition{Age: new(int64(3650)), MatchesStorageClass: []string{"COLDLINE"}})
	output, err := f.newCommand("archive", f.source.url, f.archive.url, "--delete-source").CombinedOutput()
	if err == nil || !strings.Contains(string(output), "would expire bundles") {
		t.Errorf("a run under a rule that deletes bundles ended with %v:\n%s", err, output)
	}
	f.source.assertObjects(object)

	setRule(storage.BucketLifecycleRuleCondition{DaysSinceNoncurrentTime: 30})
	f.runCommand("archive", f.source.url, f.archive.url, "--delete-source")
	f.source.assertObjects()
}

func TestCloudStorageErasureRemovesNoncurrentGenerations(t *testing.T) {
	const secret = "text that only the erased object has"
	f := newGCSFixture(t)
	storetest.Must(t, f.server.UpdateBucket(f.archive.name, func(b *storage.Bucket) {
		b.Versioning, b.Autoclass = &storage.BucketVersioning{Enabled: true}, &storage.BucketAutoclass{Enabled: true}
	}))
	f.source.putObjects(cloud.Object{Key: "erased", Body: []byte(secret)}, cloud.Object{Key: "stays", Body: []byte("other")})
	output, err := f.newCommand("archive", f.source.url, f.archive.url, "--delete-source", "--format", "tar").CombinedOutput()
	if err != nil || !strings.Contains(string(output), "Autoclass") {
		t.Fatalf("a run into a bucket with Autoclass ended with %v:\n%s", err, output)
	}
	archive := f.openStore(f.archive)
	countGenerationsWithSecret := func() (count int) {
		for version, err := range store.ListAll(t.Context(), archive, store.ListQuery{Versions: true}) {
			storetest.Must(t, err)
			if _, content := storetest.Get(t, archive, version.Ref()); bytes.Contains(content, []byte(secret)) {
				count++
			}
		}
		return count
	}
	// An overwrite with the same bytes leaves a noncurrent generation of the bundle.
	f.archive.putObjects(f.archive.readObjects("bundles/")...)
	storetest.AssertEqual(t, "generations with the secret", countGenerationsWithSecret(), 2)
	f.runCommand("erase", f.archive.url, f.source.url+"erased")
	f.server.Proxy().SetDateOffset(16 * 24 * time.Hour)
	f.runCommand("prune", f.archive.url)
	storetest.AssertEqual(t, "generations with the secret", countGenerationsWithSecret(), 0)
	f.runCommand("verify", f.archive.url, "--deep")
	storetest.AssertEqual(t, "output of cat", f.runCommand("cat", f.archive.url, f.source.url+"stays"), "other")
}
