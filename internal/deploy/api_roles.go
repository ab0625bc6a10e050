package deploy

import (
	"slices"
	"strconv"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/api"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/provision"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
)

// Roles returns the API's roles. None can delete a source object or a bundle.
func (p API) Roles(a iampolicy.Account) Roles {
	return Roles{p.buildFunctionRole(a), p.buildJobRole(a), p.buildScheduleRole(a)}
}

// newRole returns one of the API's roles. name is unique to the resource type, so that role names cannot collide.
// own is the ARN of a role that the user manages, or "".
func (p API) newRole(a iampolicy.Account, purpose, name, own string, trust iampolicy.Document, policies map[string]iampolicy.Document) StackRole {
	return StackRole{
		Purpose: purpose, Name: buildRoleName(a, name, p.Name), ExternalARN: own, RoleOptions: p.RoleOptions,
		Trust: trust, Policies: policies, Tags: p.Tags,
	}
}

func (p API) buildFunctionRole(a iampolicy.Account) StackRole {
	config := p.buildConfig()
	archive := append(p.Index.allowReading(a), p.Index.allowManagingRequests(a, config.Owner(), config.IDPrefix())...)
	operations := append(iampolicy.Document{a.AllowLogging(p.LogGroup()), a.AllowSubmitting(config.Queue, config.ResourceName())}, p.allowSwitchingSchedule(a)...)
	if len(p.Policies) > 0 {
		archive = append(archive, iampolicy.Statement{
			Sid: "AskForRuns", Action: []string{"s3:PutObject"}, Resource: p.Index.getPrefixARNs(a, layout.State+layout.RunRequests+config.IDPrefix()),
		})
		start := iampolicy.Statement{Sid: "StartRuns"}
		for _, id := range p.Policies {
			submit := a.AllowSubmitting(id.Queue, id.Definition())
			start.Action, start.Resource = submit.Action, append(start.Resource, submit.Resource...)
		}
		start.Resource = slices.Compact(slices.Sorted(slices.Values(start.Resource)))
		operations = append(operations, start,
			// These actions take no resource.
			iampolicy.Statement{Sid: "ReadJobs", Action: []string{"batch:DescribeJobDefinitions", "batch:DescribeJobs"}, Resource: []string{"*"}})
	}
	policies := map[string]iampolicy.Document{"archive": append(archive, p.allowRemovalRoutes(a)...), "operations": operations}
	if p.AllowDownload {
		policies["downloads"] = p.allowDownloads(a)
	}
	if len(p.Lists) > 0 {
		policies["lists"] = append(p.allowReadingLists(a), iampolicy.AllowKMSKeys("DecryptLists", "s3", p.ObjectKMSKeys, "kms:Decrypt")...)
	}
	return p.newRole(a, "function", "api", p.FunctionRoleARN, iampolicy.TrustLambda(), policies)
}

// allowRemovalRoutes grants the writes of the delete-marker and erasure routes, where they are enabled.
func (p API) allowRemovalRoutes(a iampolicy.Account) iampolicy.Document {
	var document iampolicy.Document
	var tombstonePrefixes []string
	if p.AllowDelete {
		tombstonePrefixes = append(tombstonePrefixes, layout.DeleteMarkers)
	}
	if p.AllowErasure {
		tombstonePrefixes = append(tombstonePrefixes, layout.ErasureTombstones)
		document = append(document, iampolicy.Statement{
			Sid: "WriteErasureRecords", Action: []string{iampolicy.PutObject}, Resource: p.Index.getPrefixARNs(a, layout.State+layout.ErasureReceipts),
		})
	}
	if len(tombstonePrefixes) == 0 {
		return nil
	}
	return append(document, p.Index.allowCreatingTombstones(a, tombstonePrefixes...)...)
}

// allowDownloads grants reading restored objects: a presigned link has the permissions of the role that signed it.
func (p API) allowDownloads(a iampolicy.Account) iampolicy.Document {
	statement := iampolicy.Statement{Sid: "SignDownloads", Action: []string{"s3:GetObject", "s3:GetObjectVersion"}}
	for _, prefix := range p.GetWritablePrefixes() {
		statement.Resource = append(statement.Resource, a.PrefixARN(prefix))
	}
	return append(iampolicy.Document{statement}, iampolicy.AllowKMSKeys("DecryptDownloads", "s3", p.ObjectKMSKeys, "kms:Decrypt")...)
}

func (p API) buildJobRole(a iampolicy.Account) StackRole {
	config := p.buildConfig()
	targets := restoreTargets{prefixes: p.GetWritablePrefixes(), keyARNs: p.ObjectKMSKeys, overwrite: p.AllowOverwrite, allowPublicACLs: p.AllowPublicACLs}
	for _, source := range p.Sources {
		targets.inPlace = targets.inPlace || slices.ContainsFunc(targets.prefixes, func(prefix address.Address) bool { return prefixesOverlap(prefix, source) })
	}
	return p.newRole(a, "job", "sweep", p.JobRoleARN, a.TrustJobs(), map[string]iampolicy.Document{
		"archive":     p.Index.allowRestoring(a, config.Owner(), config.IDPrefix(), targets),
		"destination": append(allowRestoringTo(a, targets), p.allowReadingLists(a)...),
		"operations": slices.Concat(iampolicy.Document{a.AllowSubmitting(config.Queue, config.ResourceName())},
			p.allowSwitchingSchedule(a), p.Notifications.allowPublishing()),
	})
}

func (p API) buildScheduleRole(a iampolicy.Account) StackRole {
	config := p.buildConfig()
	return p.newRole(a, "schedule", "wake", p.ScheduleRoleARN, a.TrustScheduler(config.ResourceName()),
		map[string]iampolicy.Document{"submit": {a.AllowSubmitting(config.Queue, config.ResourceName())}})
}

// allowSwitchingSchedule grants turning the schedule on and off. An update names the schedule's role again, and so passes it.
func (p API) allowSwitchingSchedule(a iampolicy.Account) iampolicy.Document {
	return iampolicy.Document{
		{
			Sid: "SwitchSchedule", Action: []string{"scheduler:GetSchedule", "scheduler:UpdateSchedule"},
			Resource: []string{a.ARN("scheduler", "schedule/"+p.buildConfig().ResourceName()+"/"+p.Name)},
		},
		{
			Sid: "PassScheduleRole", Action: []string{"iam:PassRole"}, Resource: []string{p.buildScheduleRole(a).ARN(a)},
			Condition: iampolicy.Condition{"StringEquals": {"iam:PassedToService": {"scheduler.amazonaws.com"}}},
		},
	}
}

func (p API) allowReadingLists(a iampolicy.Account) (document iampolicy.Document) {
	for i, prefix := range p.Lists {
		document = append(document, a.AllowReadingPrefix("Lists"+strconv.Itoa(i+1), prefix)...)
	}
	return document
}

// CrossAccount returns the statements that other accounts must add to their bucket, key and topic policies.
func (p API) CrossAccount(a iampolicy.Account) map[string]string {
	return p.Roles(a).CrossAccount(a, p.Index.mapBucketOwners(p.GetWritablePrefixes(), p.ExpectedBucketOwner))
}

// buildInvokePolicies returns the callers' IAM documents, keyed by access type. Each includes the read routes.
func buildInvokePolicies(a iampolicy.Account, gatewayID string) map[string]string {
	allow := func(kinds ...api.Access) string {
		invoke := iampolicy.Statement{Sid: "CallArchiver", Action: []string{"execute-api:Invoke"}}
		for _, route := range api.Routes() {
			if route.Access == api.Read || slices.Contains(kinds, route.Access) {
				operation := strings.NewReplacer(" ", "", "{id}", "*").Replace(route.Key)
				invoke.Resource = append(invoke.Resource, a.ARN("execute-api", gatewayID+"/"+provision.DefaultStage+"/"+operation))
			}
		}
		return iampolicy.Document{invoke}.JSON()
	}
	// "all" leaves out the access types that are off by default, so that enabling one widens no existing caller.
	documents := map[string]string{"all": allow(api.Runs, api.Restores)}
	for _, route := range api.Routes() {
		documents[string(route.Access)] = allow(route.Access)
	}
	return documents
}
