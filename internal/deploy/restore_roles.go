package deploy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/restore"
)

// maxDestinationBytes leaves room in a role's policies for all else that a restore needs.
const maxDestinationBytes = 4500

// restoreTargets specifies where and how a restore's role may write objects.
type restoreTargets struct {
	objects, prefixes []address.Address
	keyARNs           []string
	// overwrite allows writes without If-None-Match.
	overwrite bool
	// inPlace means that an object may return to its original address, which alone gets its ACL.
	inPlace bool
	// allowPublicACLs allows grants to everyone and to every AWS account.
	allowPublicACLs bool
}

// Roles returns the restore's roles. Neither can delete an object, or change the archive outside the request's own
// state.
func (r Restore) Roles(a iampolicy.Account) Roles {
	return Roles{r.buildJobRole(a), r.buildScheduleRole(a)}
}

// newRole returns one of the restore's roles. name is unique to the resource type, and own is the ARN of a role that the
// user manages, or "".
func (r Restore) newRole(a iampolicy.Account, purpose, name, own string, trust iampolicy.Document, policies map[string]iampolicy.Document) StackRole {
	return StackRole{
		Purpose: purpose, Name: buildRoleName(a, name, r.Name), ExternalARN: own, RoleOptions: r.RoleOptions,
		Trust: trust, Policies: policies, Tags: r.Tags,
	}
}

func (r Restore) buildJobRole(a iampolicy.Account) StackRole {
	keys := r.ObjectKMSKeys
	if r.KMSKey != "" {
		keys = append(slices.Clone(keys), r.KMSKey)
	}
	objects, prefixes := r.listDestinations()
	targets := restoreTargets{objects: objects, prefixes: prefixes, keyARNs: keys, overwrite: r.Overwrite, inPlace: r.mayRestoreInPlace(), allowPublicACLs: r.AllowPublicACLs}
	destination := allowRestoringTo(a, targets)
	if r.ObjectsFrom != "" {
		destination = append(destination, iampolicy.Statement{Sid: "ReadList", Action: []string{"s3:GetObject"}, Resource: []string{a.ObjectARN(r.ObjectsFrom)}})
	}
	operations := append(iampolicy.Document{
		a.AllowSubmitting(r.getQueueARN(), r.getDefinitionName()),
		{Sid: "EndSchedule", Action: []string{"scheduler:DeleteSchedule"}, Resource: []string{a.ARN("scheduler", "schedule/"+r.getDefinitionName()+"/"+r.Name)}},
	}, r.Notifications.allowPublishing()...)
	return r.newRole(a, "job", "restore", r.JobRoleARN, a.TrustJobs(), map[string]iampolicy.Document{
		"archive": r.Index.allowRestoring(a, r.RequestID(), r.RequestID()+"/", targets), "destination": destination, "operations": operations,
	})
}

func (r Restore) buildScheduleRole(a iampolicy.Account) StackRole {
	return r.newRole(a, "schedule", "resume", r.ScheduleRoleARN, a.TrustScheduler(r.getDefinitionName()),
		map[string]iampolicy.Document{"submit": {a.AllowSubmitting(r.getQueueARN(), r.getDefinitionName())}})
}

// listDestinations returns the objects and prefixes to which the request can write. For ObjectsFrom they come from
// Within, or else To.
func (r Restore) listDestinations() (objects, prefixes []address.Address) {
	mapToDestination := func(sources []address.Address) (locations []address.Address) {
		for _, at := range sources {
			if r.To != "" {
				at = r.To.Join(at.Key())
			}
			locations = append(locations, at)
		}
		return locations
	}
	prefixes = mapToDestination(r.Prefixes)
	if r.ObjectsFrom != "" {
		prefixes = append(prefixes, mapToDestination(r.Within)...)
		if len(r.Within) == 0 && r.To != "" {
			return nil, []address.Address{r.To}
		}
	}
	return mapToDestination(r.Objects), prefixes
}

// mayRestoreInPlace reports whether an object can return to its original address: To is empty, or is the root of a
// possible source bucket.
func (r Restore) mayRestoreInPlace() bool {
	hasUnknownSources := r.ObjectsFrom != "" && len(r.Within) == 0
	return r.To == "" || r.To.Key() == "" && (hasUnknownSources || slices.ContainsFunc(slices.Concat(r.Objects, r.Prefixes, r.Within), r.To.Contains))
}

// DestinationBuckets returns the root address of each bucket to which the request can write.
func (r Restore) DestinationBuckets() []address.Address {
	objects, prefixes := r.listDestinations()
	var roots []address.Address
	for _, at := range slices.Concat(objects, prefixes) {
		roots = append(roots, address.S3(at.Bucket(), ""))
	}
	return slices.Compact(slices.Sorted(slices.Values(roots)))
}

// allowRestoring grants the access to the archive that an owner's restores need. owner and ids are as for
// restore.StatePrefixes.
func (i IndexID) allowRestoring(a iampolicy.Account, owner, ids string, targets restoreTargets) iampolicy.Document {
	// A Deny cannot exempt the role's own requests, so it leaves out all requests.
	isProtected := func(e layout.Entry) bool {
		return e.Path != layout.State+layout.RestoreRequests && e.Path != layout.State+layout.RestoreMarkers
	}
	return slices.Concat(i.allowReading(a), i.allowManagingRequests(a, owner, ids),
		iampolicy.Document{{Sid: "WriteRestoreMarkers", Action: []string{iampolicy.PutObject}, Resource: i.getPrefixARNs(a, layout.State+layout.RestoreMarkers)}, i.allowRetrieval(a)},
		i.denyWhereOverlapping(a, targets.findCommonPrefixes(), isProtected, "s3:PutObject*", "s3:AbortMultipartUpload"))
}

// allowManagingRequests grants advancing and closing an owner's requests, named as restore.StatePrefixes takes them.
func (i IndexID) allowManagingRequests(a iampolicy.Account, owner, ids string) iampolicy.Document {
	markers, requests := restore.StatePrefixes(owner, ids)
	return iampolicy.Document{
		a.AllowListing("ListStateVersions", i.Address.Join(layout.State+layout.Restores), iampolicy.ListBucketVersions),
		{Sid: "KeepRequest", Action: []string{"s3:PutObject"}, Resource: i.getPrefixARNs(a, markers, requests)},
		{Sid: "CloseRequest", Action: []string{"s3:DeleteObject", "s3:DeleteObjectVersion"}, Resource: i.getPrefixARNs(a, markers, requests)},
	}
}

// findCommonPrefixes returns the common prefix of each bucket's targets, sorted.
func (t restoreTargets) findCommonPrefixes() []address.Address {
	common := map[string]address.Address{}
	for _, at := range slices.Concat(t.objects, t.prefixes) {
		common[at.Bucket()] = findCommonPrefix(cmp.Or(common[at.Bucket()], at), at)
	}
	return slices.Sorted(maps.Values(common))
}

// allowRestoringTo grants writing the targets and comparing them with existing objects. If their ARNs exceed
// maxDestinationBytes, it names each bucket's common prefix instead.
func allowRestoringTo(a iampolicy.Account, targets restoreTargets) iampolicy.Document {
	var named, broad, buckets []string
	for _, at := range targets.objects {
		named = append(named, a.ObjectARN(at))
	}
	for _, at := range targets.prefixes {
		named = append(named, a.PrefixARN(at))
	}
	var listing iampolicy.Document
	for _, prefix := range targets.findCommonPrefixes() {
		broad, buckets = append(broad, a.PrefixARN(prefix)), append(buckets, a.BucketARN(prefix))
		listing = append(listing, a.AllowListing("", prefix, iampolicy.ListBucket))
	}
	resources := slices.Compact(slices.Sorted(slices.Values(named)))
	if len(targets.allowWriting(resources).JSON()) > maxDestinationBytes {
		resources = broad
	}
	bucketActions := []string{"s3:ListBucketMultipartUploads"}
	if targets.inPlace {
		bucketActions = append(bucketActions, "s3:GetBucketOwnershipControls")
	}
	return slices.Concat(targets.allowWriting(resources), targets.allowSettingACLs(resources),
		iampolicy.Document{{Sid: "InspectBuckets", Action: bucketActions, Resource: buckets}},
		listing, iampolicy.AllowKMSKeys("EncryptObjects", "s3", targets.keyARNs, "kms:Decrypt", "kms:GenerateDataKey"))
}

// allowWriting grants writing and reading resources. Without t.overwrite, a write must not replace an object.
func (t restoreTargets) allowWriting(resources []string) iampolicy.Document {
	statement := iampolicy.Statement{Sid: "RestoreObjects", Resource: resources, Action: []string{
		"s3:PutObjectTagging", "s3:AbortMultipartUpload", "s3:GetObject", "s3:GetObjectTagging",
	}}
	if t.inPlace {
		statement.Action = append(statement.Action, "s3:GetObjectAcl")
	}
	if t.overwrite {
		statement.Action = append(statement.Action, iampolicy.PutObject)
		return iampolicy.Document{statement}
	}
	return iampolicy.Document{statement, iampolicy.AllowCreating("CreateObjects", resources), iampolicy.AllowUploadingParts(resources)}
}

// allowSettingACLs grants ACLs in x-amz-grant-* headers, which a restore sends and IAM can inspect. No condition key
// distinguishes a new object from an existing one.
func (t restoreTargets) allowSettingACLs(resources []string) iampolicy.Document {
	if !t.inPlace {
		return nil
	}
	allow := iampolicy.Statement{Sid: "RestoreACLs", Action: []string{"s3:PutObjectAcl"}, Resource: resources}
	if t.allowPublicACLs {
		return iampolicy.Document{allow}
	}
	publicGroups, absent := map[string][]string{}, map[string][]string{}
	for _, permission := range []string{"full-control", "read", "read-acp", "write", "write-acp"} {
		publicGroups["s3:x-amz-grant-"+permission] = []string{"*/groups/global/*"}
		absent["s3:x-amz-grant-"+permission] = []string{"true"}
	}
	allow.Condition = iampolicy.Condition{"StringNotLike": publicGroups}
	// A request without those headers has a canned ACL, or one in its body.
	deny := iampolicy.Statement{Sid: "RequireGrantHeaders", Effect: "Deny", Action: allow.Action, Resource: resources, Condition: iampolicy.Condition{"Null": absent}}
	return iampolicy.Document{allow, deny}
}

// findCommonPrefix returns the longest common prefix of a and b that is valid UTF-8.
func findCommonPrefix(a, b address.Address) address.Address {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return address.Address(strings.ToValidUTF8(string(a[:n]), ""))
}

// CrossAccount returns the statements that other accounts must add to their bucket, key and topic policies.
func (r Restore) CrossAccount(a iampolicy.Account) map[string]string {
	return r.Roles(a).CrossAccount(a, r.Index.mapBucketOwners(r.DestinationBuckets(), r.ExpectedBucketOwner))
}
