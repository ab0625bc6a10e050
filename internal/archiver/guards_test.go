package archiver_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/archiver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

var (
	publicRead     = []s3server.Grant{{Grantee: "http://acs.amazonaws.com/groups/global/AllUsers", Permission: "READ"}}
	someAnnotation = map[string][]byte{"note": []byte("x")}
)

func enableACLs(c *s3server.BucketConfig) { c.Ownership = "ObjectWriter" }

// runInBothModes runs test with inspect_every_object unset and false.
func runInBothModes(t *testing.T, keys []string, test func(*fixture)) {
	for name, setting := range map[string]*bool{"default": nil, "sampling": new(false)} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, keys...)
			f.policy.InspectEveryObject = setting
			test(f)
		})
	}
}

func (f *fixture) assertKept(r result, reason string, keys ...string) {
	f.Helper()
	for _, key := range keys {
		if outcome := r.outcomes[key]; outcome.Kept != reason || outcome.Deleted {
			f.Errorf("%s: outcome %+v, expected Kept %q", key, outcome, reason)
		}
	}
}

func (f *fixture) assertRequestCounts(expected map[s3server.Op]int64) {
	f.Helper()
	for op, count := range expected {
		if actual := f.s3.Counts().Ops[op].Requests; actual != count {
			f.Errorf("%d %s requests, expected %d", actual, op, count)
		}
	}
}

func (f *fixture) denyRequests(isDenied func(s3server.Access) bool) {
	f.s3.Configure(func(o *s3server.Options) { o.Authorize = func(a s3server.Access) bool { return !isDenied(a) } })
}

func TestRareACLsAreStoredAndAnnotatedSourcesStay(t *testing.T) {
	keys := formatKeys("k%04d", 5000)
	f := newFixture(t, keys...)
	f.logs.Configure(enableACLs)
	var shared, annotated []string
	for i := range 10 {
		shared = append(shared, keys[i*500+17])
		annotated = append(annotated, keys[i*500+251])
		f.logs.Update(shared[i], func(o *s3server.Object) { o.Grants = publicRead })
		f.logs.Update(annotated[i], func(o *s3server.Object) { o.Annotations = someAnnotation })
	}
	f.assertKept(f.runArchiver(), archiver.KeptUnsupportedAttribute, annotated...)
	f.assertSources(annotated...)
	for key, versions := range f.readVersions() {
		if acl := versions[0].Attributes.ACL; acl.IsDefault() == slices.Contains(shared, key) {
			t.Errorf("%s has the archived ACL %v", key, acl)
		}
	}
}

func TestRequestCountsOfEachMode(t *testing.T) {
	const objectCount = 3000
	runInBothModes(t, formatKeys("k%04d", objectCount), func(f *fixture) {
		f.runArchiver()
		f.assertSources()
		inspectedCount, uploadListCount := int64(16), int64(1)
		if f.policy.InspectsEveryObject() {
			inspectedCount, uploadListCount = objectCount, objectCount/1000
		}
		f.assertRequestCounts(map[s3server.Op]int64{
			s3server.GetObjectTagging: inspectedCount, s3server.ListObjectAnnotations: inspectedCount,
			s3server.GetObjectACL: 0, s3server.ListMultipartUploads: uploadListCount,
		})
	})
}

func TestARewriteWithTheSameBytesStays(t *testing.T) {
	runInBothModes(t, []string{"a", "k"}, func(f *fixture) {
		f.runBeforeRequest(isManifestPut, func() {
			f.logs.Put(s3server.Object{Key: "k", Body: getBody("k"), Metadata: map[string]string{"state": "new"}})
		})
		f.assertKept(f.runArchiver(), archiver.KeptChanged, "k")
		f.assertSources("k")
		f.runArchiver()
		f.assertSources()
		if metadata := f.readVersions()["k"][0].Attributes.Metadata; metadata["state"] != "new" {
			f.Errorf("the newest copy has the metadata %v", metadata)
		}
	})
}

func TestASparseSelectionIsCheckedWithoutListingTheGaps(t *testing.T) {
	keys := formatKeys("k%05d", 20_000)
	f := newFixture(t, keys...)
	var selected []string
	for i := 0; i < len(keys); i += 500 {
		selected = append(selected, keys[i])
	}
	f.s3.CreateBucket("lists").PutBytes("keys.txt", []byte(strings.Join(selected, "\n")))
	f.policy.KeyList = "s3://lists/keys.txt"
	f.policy.AllowTableFiles = true // That check has its own listing.
	rewritten := selected[30]
	f.runBeforeRequest(isManifestPut, func() { f.logs.PutBytes(rewritten, getBody(rewritten)) })
	listCount := 0
	f.s3.Configure(func(o *s3server.Options) {
		o.Observe = func(r *s3server.Request, _ int64) {
			if r.Op == s3server.ListObjectsV2 && r.Bucket == "logs" {
				listCount++
			}
		}
	})
	r := f.runArchiver()
	f.assertKept(r, archiver.KeptChanged, rewritten)
	if r.Deleted != int64(len(selected)-1) || listCount > 3 {
		t.Errorf("%d of %d objects deleted with %d listings", r.Deleted, len(selected), listCount)
	}
}

func TestAChangeOfTagsOrACLAfterTheReadIsArchivedByTheNextRun(t *testing.T) {
	f := newFixture(t, formatKeys("k%03d", 500)...)
	f.logs.Configure(enableACLs)
	f.runBeforeRequest(isManifestPut, func() {
		f.logs.Update("k100", func(o *s3server.Object) { o.Tags = map[string]string{"added": "later"} })
		f.logs.Update("k200", func(o *s3server.Object) { o.Grants = publicRead })
	})
	r := f.runArchiver()
	f.assertKept(r, archiver.KeptTagsDiffer, "k100")
	f.assertKept(r, archiver.KeptACLDiffers, "k200")
	f.assertSources("k100", "k200")
	f.runArchiver()
	f.assertSources()
	if all := f.readVersions(); len(all["k100"][0].Attributes.Tags) != 1 || all["k200"][0].Attributes.ACL.IsDefault() {
		t.Errorf("archived attributes: %+v and %+v", all["k100"][0].Attributes, all["k200"][0].Attributes)
	}
}

func TestObjectsThatGrantTheBucketOwnerFullControlAreDeleted(t *testing.T) {
	runInBothModes(t, nil, func(f *fixture) {
		f.logs.Configure(enableACLs)
		grants := []s3server.Grant{{Grantee: s3server.CanonicalID(s3server.Account), Permission: "FULL_CONTROL"}}
		for _, key := range formatKeys("k%03d", 100) {
			f.logs.Put(s3server.Object{Key: key, Owner: s3server.CanonicalID("210987654321"), Grants: grants})
		}
		f.runArchiver()
		f.assertSources()
	})
}

func TestACopyNeedsNoPermissionForACLs(t *testing.T) {
	for _, deletes := range []bool{false, true} {
		f := newFixture(t, "k")
		f.policy.DeleteSource = deletes
		f.logs.Configure(enableACLs)
		f.denyRequests(func(a s3server.Access) bool { return a.Action == "s3:GetObjectAcl" })
		if r := f.runArchiver(); (r.refused != nil) != deletes {
			t.Errorf("delete_source %t: refused with %v", deletes, r.refused)
		}
		f.assertArchived("k")
		f.assertSources("k")
	}
}

func TestAKeptObjectIsInspectedAgainAfterAChangeOrAMonth(t *testing.T) {
	runInBothModes(t, nil, func(f *fixture) {
		for _, key := range []string{"cleared", "rewritten"} {
			f.logs.Put(s3server.Object{Key: key, Body: getBody(key), Annotations: someAnnotation})
		}
		f.runArchiver()
		f.s3.ResetCounts()
		f.assertKept(f.runArchiver(), archiver.KeptUnsupportedAttribute, "cleared", "rewritten")
		f.assertRequestCounts(map[s3server.Op]int64{s3server.GetObjectTagging: 0, s3server.ListObjectAnnotations: 0})

		f.logs.Update("cleared", func(o *s3server.Object) { o.Annotations = nil })
		f.logs.PutBytes("rewritten", getBody("rewritten"))
		f.runArchiver()
		f.assertSources("cleared")
		f.s3.Clock.Advance(31 * 24 * time.Hour)
		f.runArchiver()
		f.assertSources()
	})
}

func TestAnnotationsOfOneVersionKeepNoOtherVersion(t *testing.T) {
	f := newFixture(t)
	f.logs.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
	// The versions differ in neither ETag nor last-modified second.
	modifiedTime := f.s3.Clock.Now().Add(-time.Hour)
	f.logs.Put(s3server.Object{Key: "k", Body: getBody("k"), LastModified: modifiedTime})
	f.logs.Put(s3server.Object{Key: "k", Body: getBody("k"), LastModified: modifiedTime, Annotations: someAnnotation})
	f.runArchiver()
	f.policy.NoncurrentVersions = true
	f.policy.DeleteSource = false
	f.runArchiver()
	f.policy.DeleteSource = true
	f.runArchiver()
	if versions := f.logs.Versions(""); len(versions) != 1 || len(versions[0].Annotations) == 0 {
		t.Errorf("versions = %+v, expected only the annotated one", versions)
	}
}

func TestAnObjectStaysUntilItIsReplicated(t *testing.T) {
	runInBothModes(t, nil, func(f *fixture) {
		for _, status := range []string{"COMPLETED", "FAILED", "PENDING", "REPLICA"} {
			f.logs.Put(s3server.Object{Key: status, Body: getBody(status), ReplicationStatus: status})
		}
		for range 2 {
			f.assertKept(f.runArchiver(), archiver.KeptNotReplicated, "FAILED", "PENDING")
			f.assertSources("FAILED", "PENDING")
		}
		f.logs.Update("PENDING", func(o *s3server.Object) { o.ReplicationStatus = "COMPLETED" })
		f.runArchiver()
		f.assertSources("FAILED")
		f.assertArchived("COMPLETED", "FAILED", "PENDING", "REPLICA")
	})
}

func TestDeleteMarkersThatReplicateNeedTheOverride(t *testing.T) {
	const markers = "<DeleteMarkerReplication><Status>%s</Status></DeleteMarkerReplication>"
	for rule, expected := range map[string][]string{
		"<Status>Enabled</Status><Prefix></Prefix>":                                                      {"a/k", "b/k"},
		"<Status>Enabled</Status><Filter/>" + fmt.Sprintf(markers, "Enabled"):                            {"a/k", "b/k"},
		"<Status>Enabled</Status><Filter><Prefix>b/</Prefix></Filter>" + fmt.Sprintf(markers, "Enabled"): {"b/k"},
		"<Status>Enabled</Status><Filter/>" + fmt.Sprintf(markers, "Disabled"):                           nil,
		"<Status>Disabled</Status><Filter/>" + fmt.Sprintf(markers, "Enabled"):                           nil,
	} {
		f := newFixture(t)
		f.logs.Configure(func(c *s3server.BucketConfig) {
			c.Versioning = s3server.Enabled
			c.ReplicationXML = "<ReplicationConfiguration><Rule>" + rule + "</Rule></ReplicationConfiguration>"
		})
		f.logs.PutBytes("a/k", nil)
		f.logs.PutBytes("b/k", nil)
		if r := f.runArchiver(); (r.refused != nil) != (len(expected) == 2) {
			t.Errorf("%s: refused with %v", rule, r.refused)
		}
		f.assertSources(expected...)
		f.policy.AllowDeleteMarkerReplication = true
		f.runArchiver()
		f.assertSources()
	}
}

func TestAGuardThatIsDeniedKeepsTheSources(t *testing.T) {
	for _, action := range []string{"s3:GetReplicationConfiguration", "s3:ListBucketMultipartUploads", "s3:ListObjectVersionAnnotations"} {
		f := newFixture(t)
		f.logs.Configure(enableVersioning)
		f.logs.PutBytes("k", getBody("k"))
		f.denyRequests(func(a s3server.Access) bool { return a.Action == action })
		if r := f.runArchiver(); r.refused == nil || !strings.Contains(r.refused.Error(), action) {
			t.Errorf("without %s: refused with %v", action, r.refused)
		}
		f.assertSources("k")
	}
}

func TestAKeyWithAnOpenUploadStays(t *testing.T) {
	runInBothModes(t, []string{"a", "k +é", "k +é2"}, func(f *fixture) {
		f.runBeforeRequest(isManifestPut, func() {
			input := s3.CreateMultipartUploadInput{Bucket: aws.String("logs"), Key: aws.String("k +é")}
			if _, err := f.s3.Client().CreateMultipartUpload(f.Context(), &input); err != nil {
				f.Error(err)
			}
		})
		for range 2 {
			f.s3.ResetCounts()
			f.assertKept(f.runArchiver(), archiver.KeptUploadOpen, "k +é")
			f.assertSources("k +é")
		}
		if f.policy.InspectsEveryObject() {
			f.assertRequestCounts(map[s3server.Op]int64{s3server.ListObjectAnnotations: 0})
		}
	})
}

var (
	tableKeys = []string{
		"delta/_delta_log/0.json", "delta/day=1/p.parquet", "delta/p.parquet",
		"hudi/.hoodie/hoodie.properties", "hudi/day=1/.f1_001.log.1_0-1-0", "hudi/day=1/.hoodie_partition_metadata", "hudi/day=1/p.parquet",
		"iceberg/data/p.parquet", "iceberg/metadata/1.metadata.json", "iceberg/metadata/snap-1.avro",
	}
	nonTableKeys = []string{"delta2/p.parquet", "other/metadata/notes.json", "other/p.parquet", "p.parquet"}
)

func TestTableFilesStay(t *testing.T) {
	runInBothModes(t, slices.Concat(tableKeys, nonTableKeys), func(f *fixture) {
		f.assertKept(f.runArchiver(), archiver.KeptTableFile, tableKeys...)
		f.assertSources(tableKeys...)
		f.policy.AllowTableFiles = true
		f.runArchiver()
		f.assertSources()
	})
}

func TestASourceInsideATableStays(t *testing.T) {
	for _, prefix := range []string{"delta/day=1/", "delta/da", "hudi/day=1/", "iceberg/data/", "iceberg/metadata/"} {
		f := newFixture(t, tableKeys...)
		f.policy.Source = address.S3("logs", prefix)
		if r := f.runArchiver(); r.Archived == 0 || r.Kept[archiver.KeptTableFile] != r.Archived {
			t.Errorf("%s: %+v", prefix, r.Stats)
		}
		f.assertSources(tableKeys...)
	}
}

func TestATableCheckThatIsDeniedKeepsOnlyPossibleTableFiles(t *testing.T) {
	f := newFixture(t, "app/a.json", "app/p.parquet")
	f.policy.Source = "s3://logs/app/"
	f.denyRequests(func(a s3server.Access) bool { return a.Prefix == "_delta_log/" })
	f.assertKept(f.runArchiver(), archiver.KeptTableUnknown, "app/p.parquet")
	f.assertSources("app/p.parquet")
}

func TestTableFilesOnDiskStay(t *testing.T) {
	for _, subdirectory := range []string{"", "delta/day=1", "iceberg/data"} {
		root := t.TempDir()
		f := newFixture(t)
		for _, key := range slices.Concat(tableKeys, nonTableKeys) {
			f.requireNoError(os.MkdirAll(filepath.Dir(filepath.Join(root, key)), 0o755))
			f.requireNoError(os.WriteFile(filepath.Join(root, key), getBody(key), 0o644))
		}
		f.policy.Source = address.Address(filepath.ToSlash(filepath.Join(root, subdirectory))).Dir()
		f.runArchiver()
		for _, key := range slices.Concat(tableKeys, nonTableKeys) {
			_, err := os.Stat(filepath.Join(root, key))
			if expected := subdirectory != "" || slices.Contains(tableKeys, key); (err == nil) != expected {
				t.Errorf("source %q: stat of %s gives %v, expected it to exist: %t", subdirectory, key, err, expected)
			}
		}
	}
}

func TestAnnotationsThatCannotBeListedBlockDeletionOutsideKnownRegions(t *testing.T) {
	for region, expected := range map[string][]string{"us-east-1": {"k"}, "me-central-1": nil, "me-south-1": nil} {
		f := newFixture(t, "k")
		f.logs.Configure(func(c *s3server.BucketConfig) { c.Region = region })
		f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
			if r.Op == s3server.ListObjectAnnotations {
				return s3server.Fault{Status: http.StatusMethodNotAllowed, Code: "MethodNotAllowed"}
			}
			return s3server.Fault{}
		})
		if r := f.runArchiver(); (r.refused != nil) != (expected != nil) {
			t.Errorf("%s: refused with %v", region, r.refused)
		}
		f.assertArchived("k")
		f.assertSources(expected...)
	}
}

func TestTagsThatChangeBetweenSelectionAndReadAreMatchedAgain(t *testing.T) {
	for _, tags := range []map[string]string{nil, {"tier": "hot", "other": "x"}, {"tier": "hot"}} {
		f := newFixture(t)
		f.logs.Put(s3server.Object{Key: "k", Tags: map[string]string{"tier": "cold"}})
		f.policy.Select.Tags = map[string]string{"tier": "cold"}
		f.runBeforeRequest(func(r *s3server.Request) bool { return r.Op == s3server.GetObject && r.Key == "k" }, func() {
			f.logs.Update("k", func(o *s3server.Object) { o.Tags = tags })
		})
		// With as many tags as before, only the inspection before the delete can see the change.
		if r := f.runArchiver(); len(tags) != 1 && r.Skipped[policy.ReasonOtherTags] != 1 {
			t.Errorf("tags %v: %+v", tags, r.Stats)
		}
		f.assertSources("k")
	}
}

func TestAVersionRetaggedAfterACrashIsNotFreed(t *testing.T) {
	f := newFixture(t)
	f.logs.Configure(enableVersioning)
	for _, key := range []string{"retagged", "same"} {
		f.logs.Put(s3server.Object{Key: key, Tags: map[string]string{"state": "old"}})
	}
	f.s3.Clock.Advance(time.Minute)
	// The deletes fail, so their pending record stays, as after a crash.
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Bucket == "logs" && r.Op == s3server.ListObjectVersions && !strings.Contains(r.Query.Get("prefix"), store.ProbeName) {
			return s3server.Fault{Status: http.StatusBadRequest, Code: "ProcessIsDead"}
		}
		return s3server.Fault{}
	})
	f.runArchiver()
	f.s3.SetFaults(nil)
	f.logs.Update("retagged", func(o *s3server.Object) { o.Tags = map[string]string{"state": "new"} })
	f.logs.Delete("retagged")
	f.logs.Delete("same")
	f.runArchiver()
	if retagged, same := f.logs.Versions("retagged"), f.logs.Versions("same"); len(retagged) != 2 || len(same) != 0 {
		t.Errorf("versions left: %+v and %+v", retagged, same)
	}
}

func TestACopyStoredAgainRanksAboveTheEarlierOne(t *testing.T) {
	f := newFixture(t, "k")
	f.policy.DeleteSource = false
	f.s3.Clock.Advance(time.Minute)
	f.runArchiver()
	f.logs.Update("k", func(o *s3server.Object) { o.Tags = map[string]string{"state": "new"} })
	// Two reads within a second can be ranked either way; a clock that steps back makes that certain.
	f.s3.Clock.Advance(-20 * time.Second)
	f.policy.DeleteSource = true
	f.runArchiver()
	f.assertSources()
	if tags := f.readVersions()["k"][0].Attributes.Tags; tags["state"] != "new" {
		t.Errorf("the newest copy has the tags %v", tags)
	}
}

func TestTableFilesWithAnyNameStay(t *testing.T) {
	const trinoFile = "t/20260101_101010_00001_abcde_0b9c6a1e-4f3d-4c53-9a0e-6d2f1b7c8e90"
	runInBothModes(t, []string{"other/file", trinoFile, "t/_delta_log/0.json", "t/data.custom"}, func(f *fixture) {
		expected := []string{trinoFile, "t/_delta_log/0.json", "t/data.custom"}
		if !f.policy.InspectsEveryObject() {
			expected = expected[:2]
		}
		f.runArchiver()
		f.assertSources(expected...)
	})
}

func TestOneUnreadableACLKeepsOnlyItsObject(t *testing.T) {
	f := newFixture(t, formatKeys("k%03d", 100)...)
	f.logs.Configure(enableACLs)
	f.s3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.GetObjectACL && r.Key == "k000" {
			return s3server.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
		}
		return s3server.Fault{}
	})
	for range 2 {
		f.assertKept(f.runArchiver(), archiver.KeptACLUnreadable, "k000")
		f.assertSources("k000")
	}
}

// dsseClient reports the key "dsse" as encrypted with DSSE-KMS, which the sandbox does not implement.
type dsseClient struct{ aws.HTTPClient }

func (c dsseClient) Do(request *http.Request) (*http.Response, error) {
	response, err := c.HTTPClient.Do(request)
	if err == nil && strings.HasSuffix(request.URL.Path, "/dsse") {
		response.Header.Set("X-Amz-Server-Side-Encryption", "aws:kms:dsse")
	}
	return response, err
}

func TestAnObjectWithDualLayerEncryptionStays(t *testing.T) {
	f := newFixture(t, "dsse", "plain")
	f.aws.HTTPClient = dsseClient{f.aws.HTTPClient}
	for range 2 {
		f.assertKept(f.runArchiver(), archiver.KeptEncryption, "dsse")
		f.assertSources("dsse")
	}
}

func TestTablesAmongManyDirectoriesAreFoundWithFewListings(t *testing.T) {
	keys := slices.Concat(formatKeys("a/%03d/x/file.json", 300), tableKeys, formatKeys("z/%03d/file.json", 300))
	f := newFixture(t, keys...)
	f.runArchiver()
	f.assertSources(tableKeys...)
	if listCount := f.s3.Counts().Ops[s3server.ListObjectsV2].Requests; listCount > 30 {
		t.Errorf("%d listings for 900 directories, expected at most 30", listCount)
	}
}
