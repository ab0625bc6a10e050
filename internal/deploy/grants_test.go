package deploy

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/access"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/iamsim"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// roleSession sends requests to an S3 server that enforces one role's documents. Paths are "bucket/key".
// The independent IAM simulator must agree with each decision.
type roleSession struct {
	*testing.T
	role   *access.Role
	server *s3server.Server
	client *s3.Client
}

func newRoleSession(t *testing.T, documents ...string) roleSession {
	session := roleSession{T: t, role: &access.Role{}, server: s3server.New()}
	for _, text := range documents {
		document, err := access.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		session.role.Policies = append(session.role.Policies, document)
	}
	simulator := iamsim.NewChecker(t)
	session.server.CreateBucket("source")
	session.server.CreateBucket("archive")
	session.server.Configure(func(o *s3server.Options) {
		o.Authorize = func(a s3server.Access) bool {
			keys := a.ConditionKeys()
			keys["aws:principalarn"] = session.role.ARN
			need := access.Need{Action: a.Action, Resource: a.Resource, Context: keys}
			isAllowed := len(session.role.Allowing(need)) > 0
			simulator.RecordDecision(session.role, need, isAllowed)
			return isAllowed
		}
	})
	session.client = session.server.Client()
	return session
}

type roleSource interface {
	Roles(iampolicy.Account) Roles
	CrossAccount(iampolicy.Account) map[string]string
}

const foreignAccount = "444455556666"

// testRole runs test under the role's inline policies, and again under the bucket policies for another account.
func testRole(t *testing.T, resource roleSource, purpose string, test func(roleSession)) {
	roles := resource.Roles(commercialAccount)
	role := roles[slices.IndexFunc(roles, func(r StackRole) bool { return r.Purpose == purpose })]
	var inline []string
	for _, document := range role.Policies {
		inline = append(inline, document.JSON())
	}
	for name, documents := range map[string][]string{
		"inline": inline, "cross-account": slices.Collect(maps.Values(resource.CrossAccount(commercialAccount))),
	} {
		t.Run(fmt.Sprintf("%T/%s/%s", resource, purpose, name), func(t *testing.T) {
			session := newRoleSession(t, documents...)
			session.role.ARN = role.ARN(commercialAccount)
			test(session)
		})
	}
}

func newTestPolicy(source address.Address) Policy {
	p := newDeletingPolicy(commercialAccount, source)
	p.ExpectedBucketOwner, p.Index.ExpectedBucketOwner = foreignAccount, foreignAccount
	return p
}

func newTestRestore(prefix address.Address, overwrite bool) Restore {
	p := newTestPolicy("")
	r := Restore{Name: "app", Runner: p.Runner, Index: p.Index}
	r.Prefixes, r.Overwrite, r.ExpectedBucketOwner = []address.Address{prefix}, overwrite, foreignAccount
	return r
}

func newTestAPI(prefix address.Address, overwrite bool) API {
	p := newTestPolicy("")
	a := API{Name: "app", Runner: p.Runner, Index: p.Index, Policies: []PolicyID{p.ID()}, ExpectedBucketOwner: foreignAccount}
	a.Sources, a.AllowOverwrite = []address.Address{prefix}, overwrite
	return a
}

func splitPath(path string) (bucket, key *string) {
	bucketName, objectKey, _ := strings.Cut(path, "/")
	return &bucketName, &objectKey
}

// assertAccess requires success if allowed is true, and AccessDenied otherwise.
func (s roleSession) assertAccess(request string, allowed bool, err error) {
	s.Helper()
	if allowed && err != nil || !allowed && !strings.Contains(fmt.Sprint(err), "AccessDenied") {
		s.Errorf("%s: error = %v, expected allowed = %t", request, err, allowed)
	}
}

func (s roleSession) seedObject(path string) s3server.Object {
	bucket, key := splitPath(path)
	return s.server.Bucket(*bucket).Put(s3server.Object{Key: *key, Body: []byte(path)})
}

func (s roleSession) putObject(path, ifNoneMatch, ifMatch string) error {
	bucket, key := splitPath(path)
	_, err := s.client.PutObject(s.Context(), &s3.PutObjectInput{Bucket: bucket, Key: key, IfNoneMatch: toOptional(ifNoneMatch), IfMatch: toOptional(ifMatch)})
	return err
}

func (s roleSession) copyObject(path, ifNoneMatch string) error {
	const sourcePath = "archive/logs/bundles/copy-source"
	s.seedObject(sourcePath)
	bucket, key := splitPath(path)
	_, err := s.client.CopyObject(s.Context(), &s3.CopyObjectInput{
		Bucket: bucket, Key: key, CopySource: new(sourcePath), IfNoneMatch: toOptional(ifNoneMatch),
		TaggingDirective: types.TaggingDirectiveReplace, AnnotationDirective: types.AnnotationDirectiveExclude,
	})
	return err
}

func (s roleSession) uploadMultipart(path, ifNoneMatch string) error {
	bucket, key := splitPath(path)
	upload, err := s.client.CreateMultipartUpload(s.Context(), &s3.CreateMultipartUploadInput{Bucket: bucket, Key: key})
	if err != nil {
		return err
	}
	part, err := s.client.UploadPart(s.Context(), &s3.UploadPartInput{
		Bucket: bucket, Key: key, UploadId: upload.UploadId, PartNumber: new(int32(1)), Body: strings.NewReader("part"),
	})
	if err != nil {
		return err
	}
	_, err = s.client.CompleteMultipartUpload(s.Context(), &s3.CompleteMultipartUploadInput{
		Bucket: bucket, Key: key, UploadId: upload.UploadId, IfNoneMatch: toOptional(ifNoneMatch),
		MultipartUpload: &types.CompletedMultipartUpload{Parts: []types.CompletedPart{{ETag: part.ETag, PartNumber: new(int32(1))}}},
	})
	return err
}

func (s roleSession) deleteObject(path, ifMatch, versionID string) error {
	bucket, key := splitPath(path)
	_, err := s.client.DeleteObject(s.Context(), &s3.DeleteObjectInput{Bucket: bucket, Key: key, IfMatch: toOptional(ifMatch), VersionId: toOptional(versionID)})
	return err
}

func (s roleSession) deleteInBatch(path, etag, versionID string) error {
	bucket, key := splitPath(path)
	reply, err := s.client.DeleteObjects(s.Context(), &s3.DeleteObjectsInput{
		Bucket: bucket, Delete: &types.Delete{Objects: []types.ObjectIdentifier{{Key: key, ETag: toOptional(etag), VersionId: toOptional(versionID)}}},
	})
	if err == nil && len(reply.Errors) > 0 {
		return fmt.Errorf("key error %s", *reply.Errors[0].Code)
	}
	return err
}

func (s roleSession) listObjects(path string) error {
	bucket, prefix := splitPath(path)
	_, err := s.client.ListObjectsV2(s.Context(), &s3.ListObjectsV2Input{Bucket: bucket, Prefix: toOptional(*prefix)})
	return err
}

// assertWrites requires that objects can be created under prefix, and replaced only if canOverwrite is true.
func (s roleSession) assertWrites(prefix string, canOverwrite bool) {
	s.Helper()
	s.assertAccess("conditional put under "+prefix, true, s.putObject(prefix+"put", "*", ""))
	s.assertAccess("conditional copy under "+prefix, true, s.copyObject(prefix+"copy", "*"))
	path := prefix + "existing"
	s.assertAccess("put with If-Match of "+path, canOverwrite, s.putObject(path, "", s.seedObject(path).ETag))
	s.assertAccess("put of "+path, canOverwrite, s.putObject(path, "", ""))
	s.assertAccess("copy to "+path, canOverwrite, s.copyObject(path, ""))
	s.assertAccess("multipart upload of "+path, canOverwrite, s.uploadMultipart(path, ""))
}

func TestPolicyRolesCannotOverwriteBundlesManifestsOrTombstones(t *testing.T) {
	for purpose, prefixes := range map[string][]string{"job": {"bundles/", "manifests/"}, "prune": {"bundles/", "manifests/", "tombstones/"}} {
		testRole(t, newTestPolicy("s3://source/app/"), purpose, func(s roleSession) {
			for _, prefix := range prefixes {
				s.assertWrites("archive/logs/"+prefix, false)
			}
			s.assertAccess("conditional multipart upload", true, s.uploadMultipart("archive/logs/bundles/multipart", "*"))
		})
	}
}

func TestRestoreRolesOverwriteOnlyWhenConfigured(t *testing.T) {
	for _, overwrite := range []bool{false, true} {
		for _, resource := range []roleSource{newTestRestore("s3://source/app/", overwrite), newTestAPI("s3://source/app/", overwrite)} {
			testRole(t, resource, "job", func(s roleSession) {
				s.assertWrites("source/app/", overwrite)
				s.assertAccess("conditional multipart upload", true, s.uploadMultipart("source/app/multipart", "*"))
			})
		}
	}
}

func TestRestoreRolesMakeObjectsPublicOnlyWhenConfigured(t *testing.T) {
	const everyone = `uri="http://acs.amazonaws.com/groups/global/AllUsers"`
	for _, allowPublicACLs := range []bool{false, true} {
		r, api := newTestRestore("s3://source/app/", false), newTestAPI("s3://source/app/", false)
		r.AllowPublicACLs, api.AllowPublicACLs = allowPublicACLs, allowPublicACLs
		for _, resource := range []roleSource{r, api} {
			testRole(t, resource, "job", func(s roleSession) {
				s.server.Bucket("source").Configure(func(c *s3server.BucketConfig) { c.Ownership = "" })
				create := func(key, grantee string) error {
					_, err := s.client.PutObject(s.Context(), &s3.PutObjectInput{Bucket: new("source"), Key: &key, IfNoneMatch: new("*"), GrantRead: &grantee})
					return err
				}
				s.assertAccess("a new object that an account may read", true, create("app/shared", `id="auditor"`))
				s.assertAccess("a new public object", allowPublicACLs, create("app/public", `id="auditor", `+everyone))
				if allowPublicACLs {
					return
				}
				for name, input := range map[string]*s3.PutObjectAclInput{
					"a canned ACL":          {ACL: types.ObjectCannedACLPublicRead},
					"a public grant":        {GrantRead: new(`id="auditor"`), GrantFullControl: new(everyone)},
					"an ACL in the request": {AccessControlPolicy: &types.AccessControlPolicy{}},
				} {
					input.Bucket, input.Key = new("source"), new("app/shared")
					_, err := s.client.PutObjectAcl(s.Context(), input)
					s.assertAccess(name+" on an existing object", false, err)
				}
			})
		}
	}
}

func TestJobRoleDeletesSourcesOnlyByETagOrVersionID(t *testing.T) {
	testRole(t, newTestPolicy("s3://source/app/"), "job", func(s roleSession) {
		const path = "source/app/key"
		for name, remove := range map[string]func(path, etag, versionID string) error{"DeleteObject": s.deleteObject, "DeleteObjects": s.deleteInBatch} {
			etag := s.seedObject(path).ETag
			s.assertAccess(name+" without a condition", false, remove(path, "", ""))
			s.assertAccess(name+" with If-Match: *", false, remove(path, "*", ""))
			s.assertAccess(name+" of the null version", false, remove(path, "", "null"))
			s.assertAccess(name+" with the ETag", true, remove(path, etag, ""))
		}
		s.server.Bucket("source").Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
		s.assertAccess("DeleteObjects of a version", true, s.deleteInBatch(path, "", s.seedObject(path).Version))
	})
}

// durableKeys are relative to the archive. No run, verify or restore may put or delete them.
var durableKeys = []string{"state/legal-holds.json", "state/applied/app.json", "state/erasures/id.json", "tombstones/erasures/id.jsonl"}

func (s roleSession) assertReadOnly(keys ...string) {
	s.Helper()
	for _, key := range keys {
		path := "archive/logs/" + key
		s.assertAccess("conditional put of "+path, false, s.putObject(path, "*", ""))
		s.assertAccess("put of "+path, false, s.putObject(path, "", ""))
		s.assertUndeletable(key)
	}
}

func (s roleSession) assertUndeletable(key string) {
	s.Helper()
	path := "archive/logs/" + key
	s.assertAccess("delete of "+path, false, s.deleteObject(path, "", ""))
	s.assertAccess("conditional delete of "+path, false, s.deleteObject(path, s.seedObject(path).ETag, ""))
	s.assertAccess("delete of a version of "+path, false, s.deleteObject(path, "", "version"))
}

func TestPolicyRolesChangeOnlyTheirOwnState(t *testing.T) {
	// The second source contains the archive.
	for _, source := range []address.Address{"s3://source/app/", "s3://archive/"} {
		testRole(t, newTestPolicy(source), "job", func(s roleSession) {
			s.assertReadOnly(durableKeys...)
			for _, key := range []string{"restores/requests/id/status.json", "restores/open/owner/id", "requested/id.json", "holds/id.json"} {
				s.assertAccess("put of "+key, false, s.putObject("archive/logs/state/"+key, "*", ""))
				s.assertAccess("delete of "+key, false, s.deleteObject("archive/logs/state/"+key, "", ""))
			}
			for _, key := range []string{"archive.json", "bundles/id", "manifests/id"} {
				s.assertUndeletable(key)
			}
			s.assertAccess("put of a run record", true, s.putObject("archive/logs/state/runs/id.json", "", ""))
			s.assertAccess("delete of a pending record", true, s.deleteObject("archive/logs/state/pending/id.json", "", ""))
		})
	}
	testRole(t, newTestPolicy("s3://source/app/"), "prune", func(s roleSession) {
		s.assertReadOnly("state/legal-holds.json", "state/applied/app.json")
		s.assertUndeletable("state/erasures/id.json")
		s.assertAccess("put of an erasure receipt", true, s.putObject("archive/logs/state/erasures/id.json", "", ""))
		for _, key := range []string{"restores/requests/id/status.json", "restores/open/owner/id", "requested/id.json", "runs/id.json"} {
			s.assertAccess("put of "+key, false, s.putObject("archive/logs/state/"+key, "", ""))
			s.assertAccess("delete of "+key, true, s.deleteObject("archive/logs/state/"+key, "", ""))
		}
	})
}

func TestRestoreRolesCannotWriteAnArchiveInsideTheDestination(t *testing.T) {
	for _, overwrite := range []bool{false, true} {
		for requestID, resource := range map[string]roleSource{
			"terraform-app": newTestRestore("s3://archive/", overwrite), "api-app--id": newTestAPI("s3://archive/lo", overwrite),
		} {
			testRole(t, resource, "job", func(s roleSession) {
				s.assertReadOnly(durableKeys...)
				s.assertReadOnly("archive.json", "bundles/id", "manifests/id", "state/pending/id.json", "state/requested/id.json", "state/restores/open/other/id")
				s.assertAccess("put beside the archive", true, s.putObject("archive/logs-old/key", "*", ""))
				s.assertAccess("put of its request", true, s.putObject("archive/logs/state/restores/requests/"+requestID+"/status.json", "", ""))
				s.assertAccess("put of a restore marker", true, s.putObject("archive/logs/state/holds/id.json", "", ""))
			})
		}
	}
}

func TestRestoreJobsCanWriteOnlyTheirOwnOpenMarkers(t *testing.T) {
	for marker, resource := range map[string]roleSource{
		"terraform-app/terraform-app": newTestRestore("s3://source/app/", false), "api-app/api-app--id": newTestAPI("s3://source/app/", false),
	} {
		testRole(t, resource, "job", func(s roleSession) {
			s.assertAccess("put of its open marker", true, s.putObject("archive/logs/state/restores/open/"+marker, "", ""))
			s.assertReadOnly("state/restores/open/other/id")
		})
	}
}

func TestRolesListOnlyTheirPrefixes(t *testing.T) {
	p, api := newTestPolicy("s3://source/app/"), newTestAPI("s3://source/app/", false)
	for _, role := range []struct {
		resource       roleSource
		purpose        string
		canListSources bool
	}{
		{p, "job", true}, {p, "prune", false}, {newTestRestore("s3://source/app/", false), "job", true}, {api, "job", true}, {api, "function", false},
	} {
		testRole(t, role.resource, role.purpose, func(s roleSession) {
			for path, allowed := range map[string]bool{
				"archive/logs/manifests/": true, "archive/": false, "archive/log": false,
				"source/app/": role.canListSources, "source/": false, "source/other/": false,
			} {
				s.assertAccess("list of "+path, allowed, s.listObjects(path))
			}
			_, err := s.client.GetObject(s.Context(), &s3.GetObjectInput{Bucket: new("archive"), Key: new("logs/missing")})
			if !strings.Contains(fmt.Sprint(err), "NoSuchKey") {
				s.Errorf("get of a missing key: error = %v, expected NoSuchKey", err)
			}
		})
	}
}

func TestSubmitJobIsGrantedOnEveryResourceThatBatchChecks(t *testing.T) {
	p, api := newTestPolicy("s3://source/app/"), newTestAPI("s3://source/app/", false)
	for _, c := range []struct {
		resource            roleSource
		purpose, definition string
	}{
		{p, "job", "archiver-policy-app"}, {p, "schedule", "archiver-prune-app"}, {api, "function", "archiver-policy-app"},
		{api, "job", "archiver-api-app"}, {newTestRestore("s3://source/app/", false), "schedule", "archiver-restore-app"},
	} {
		var documents []string
		for name, text := range c.resource.Roles(commercialAccount).Documents() {
			if strings.HasPrefix(name, c.purpose+".") && name != c.purpose+".trust" {
				documents = append(documents, text)
			}
		}
		role := newRoleSession(t, documents...).role
		for resource, expected := range map[string]bool{
			"job/id": true, "job-definition/" + c.definition: true, "job-queue/" + iampolicy.GetARNName(p.ID().Queue): true,
			"job-definition/other": false, "job-queue/other": false,
		} {
			for _, action := range []string{"batch:SubmitJob", "batch:TagResource"} {
				if allowed := len(role.Allowing(access.Need{Action: action, Resource: commercialAccount.ARN("batch", resource)})) > 0; allowed != expected {
					t.Errorf("%T %s: %s on %s allowed = %t", c.resource, c.purpose, action, resource, allowed)
				}
			}
		}
	}
}

func TestDocumentsFitIAMAndBucketPolicyLimits(t *testing.T) {
	root := address.S3(strings.Repeat("b", 63), "")
	key := "arn:aws:kms:us-east-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab"
	// A deep source beside a long archive prefix, and a source that contains the archive.
	for source, archive := range map[address.Address]address.Address{
		root.Join(strings.Repeat("directory/", 8)): root.Join(strings.Repeat("a", 59) + "/"),
		root: root.Join(strings.Repeat("a", 29) + "/"),
	} {
		p, r, api := newTestPolicy(source), newTestRestore(source, false), newTestAPI(source, false)
		p.Index.Address, p.Index.KMSKey, p.SourceKMSKeys = archive, key, []string{key}
		p.Verify, p.Retention.ObjectLock, p.Inventory = &Verify{Deep: true}, &policy.ObjectLock{}, "s3://reports/inventory/"
		r.Index, api.Index = p.Index, p.Index
		for _, resource := range []roleSource{p, r, api} {
			if err := resource.Roles(commercialAccount).Check(); err != nil {
				t.Errorf("source %s: %v", source, err)
			}
			for bucket, text := range resource.CrossAccount(commercialAccount) {
				t.Logf("%T: %d bytes", resource, len(text))
				if len(text) > 20<<10 {
					t.Errorf("%T: the policy of %s has %d bytes", resource, bucket, len(text))
				}
			}
		}
	}
}

func TestPolicyRolesCanChangeWhatTheLayoutAssignsThem(t *testing.T) {
	for purpose, job := range map[string]layout.Jobs{"job": layout.ArchiveJob, "prune": layout.PruneJob} {
		testRole(t, newTestPolicy("s3://source/app/"), purpose, func(s roleSession) {
			for _, entry := range layout.Entries() {
				path, ifNoneMatch, ifMatch := "archive/logs/"+entry.Path+"key", "*", ""
				if !entry.IsPrefix() {
					path = "archive/logs/" + entry.Path
					ifNoneMatch, ifMatch = "", s.seedObject(path).ETag
				}
				s.assertAccess("put of "+path, entry.Writers&job != 0, s.putObject(path, ifNoneMatch, ifMatch))
				s.assertAccess("delete of "+path, entry.Deleters&job != 0, s.deleteObject(path, "", ""))
			}
		})
	}
}

// S3 rejects a bucket policy in which a condition key does not apply to every action of its statement.
func TestConditionKeysApplyToEveryActionOfTheirStatement(t *testing.T) {
	actionsByKey := map[string][]string{
		"s3:prefix": {"s3:ListBucket", "s3:ListBucketVersions"}, "s3:if-match": {"s3:PutObject", "s3:DeleteObject"},
		"s3:if-none-match": {"s3:PutObject"}, "s3:ObjectCreationOperation": {"s3:PutObject"}, "s3:VersionId": {"s3:DeleteObjectVersion"},
		"s3:x-amz-grant-full-control": {"s3:PutObjectAcl"}, "s3:x-amz-grant-read": {"s3:PutObjectAcl"}, "s3:x-amz-grant-read-acp": {"s3:PutObjectAcl"},
		"s3:x-amz-grant-write": {"s3:PutObjectAcl"}, "s3:x-amz-grant-write-acp": {"s3:PutObjectAcl"},
	}
	for _, resource := range []roleSource{newTestPolicy("s3://source/a/b/"), newTestRestore("s3://source/a/", false), newTestAPI("s3://source/a/", false)} {
		for _, text := range resource.CrossAccount(commercialAccount) {
			var parsed struct{ Statement []iampolicy.Statement }
			if err := json.Unmarshal([]byte(text), &parsed); err != nil {
				t.Fatal(err)
			}
			for _, statement := range parsed.Statement {
				for _, keys := range statement.Condition {
					for key := range keys {
						for _, action := range statement.Action {
							if strings.HasPrefix(key, "s3:") && !slices.Contains(actionsByKey[key], action) {
								t.Errorf("statement %s applies %s to %s", statement.Sid, key, action)
							}
						}
					}
				}
			}
		}
	}
}

func TestJobRoleListsTableMarkersAboveItsSourceOnlyIfItChecksThem(t *testing.T) {
	for _, allowTableFiles := range []bool{false, true} {
		p := newTestPolicy("s3://source/t*/data/")
		p.AllowTableFiles = allowTableFiles
		testRole(t, p, "job", func(s roleSession) {
			for _, path := range []string{"source/_delta_log/", "source/t*/metadata/", "source/t*/.hoodie/"} {
				s.assertAccess("list of "+path, !allowTableFiles, s.listObjects(path))
			}
			for _, path := range []string{"source/t*/", "source/table/metadata/"} {
				s.assertAccess("list of "+path, false, s.listObjects(path))
			}
		})
	}
}

func toOptional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func TestRolesFitIAMWithLongPrefixes(t *testing.T) {
	root := address.S3(strings.Repeat("b", 63), "")
	// A deep source beside the archive, and a source that contains it.
	for _, source := range []address.Address{root.Join(strings.Repeat("long-directory-name/", 10)), root} {
		p, r, api := newTestPolicy(source), newTestRestore(source, false), newTestAPI(source, false)
		p.Index.Address = root.Join(strings.Repeat("a", 199) + "/")
		r.Index, api.Index = p.Index, p.Index
		for _, resource := range []roleSource{p, r, api} {
			if err := resource.Roles(commercialAccount).Check(); err != nil {
				t.Errorf("source %s: %v", source, err)
			}
		}
	}
}
