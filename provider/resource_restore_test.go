package provider

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/batch"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/scheduler"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/dispatch"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/restore"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/must"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

const (
	restoreAddress = "archiver_restore.audit"
	restoreGroup   = "archiver-restore-audit"
)

func restoreHCL(arguments string) string {
	return `
resource "archiver_restore" "audit" {
  name   = "audit"
  runner = archiver_runner.main.id
  index  = archiver_bundle_index.main.id
` + arguments + "\n}\n"
}

func buildRestoreArguments(runner, index resourceResult) string {
	return fmt.Sprintf("name = \"audit\"\nrunner = %q\nindex = %q", runner.formatAttribute("id"), index.formatAttribute("id"))
}

// archiveKeys commits one bundle of objects of the source, each tagged and holding its own key.
func (f *fixture) archiveKeys(class policy.StorageClass, kmsKey string, keys ...string) {
	f.t.Helper()
	t, ctx := f.t, f.t.Context()
	archive := must.GetOrFail(catalog.Open(ctx, catalog.Config{
		AWS: f.Config(), Stores: opener.New(f.Config(), opener.Options{}), Archive: policy.Archive{Address: "s3://archive/logs/"}, Create: true,
	}))(t)
	draft := must.GetOrFail(archive.BeginDraft(ctx, catalog.DraftOptions{Root: "s3://source/", Format: policy.TarZst, StorageClass: class}))(t)
	for _, key := range keys {
		must.GetOrFail(0, draft.Add(manifest.Row{
			Key: key, Size: int64(len(key)), ETag: "etag", LastModified: time.Unix(1.7e9, 0),
			ObservedAt: time.Now(), Attributes: &store.Attributes{KMSKey: kmsKey, Tags: map[string]string{"team": "data"}},
		}, strings.NewReader(key)))(t)
	}
	must.GetOrFail(draft.Commit(ctx))(t)
	must.GetOrFail(0, draft.Close(ctx))(t)
}

// subscribeToNewTopic makes a topic, and a function that takes what has reached its queue.
func subscribeToNewTopic[T any](f *fixture) (topic string, receive func() []dispatch.Message[T]) {
	t, ctx := f.t, f.t.Context()
	topics, queues := sns.NewFromConfig(f.Config()), sqs.NewFromConfig(f.Config())
	topic = *must.GetOrFail(topics.CreateTopic(ctx, &sns.CreateTopicInput{Name: new("events")}))(t).TopicArn
	queue := must.GetOrFail(queues.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: new("events")}))(t).QueueUrl
	queueARN := must.GetOrFail(queues.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
		QueueUrl: queue, AttributeNames: []sqstypes.QueueAttributeName{sqstypes.QueueAttributeNameQueueArn},
	}))(t).Attributes["QueueArn"]
	must.GetOrFail(topics.Subscribe(ctx, &sns.SubscribeInput{
		TopicArn: &topic, Protocol: new("sqs"), Endpoint: &queueARN, Attributes: map[string]string{"RawMessageDelivery": "true"},
	}))(t)
	return topic, func() []dispatch.Message[T] {
		received := must.GetOrFail(queues.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: queue, MaxNumberOfMessages: 10}))(t).Messages
		messages := make([]dispatch.Message[T], len(received))
		for i, message := range received {
			must.GetOrFail(0, json.Unmarshal([]byte(*message.Body), &messages[i]))(t)
		}
		return messages
	}
}

func (f *fixture) assertRestoreEnded() {
	f.t.Helper()
	if err := f.Wait(f.t.Context()); err != nil {
		f.t.Error(err)
	}
	if schedules, denied := must.GetOrFail(f.Schedules(f.t.Context()))(f.t), f.Denials(); len(schedules)+len(denied) > 0 {
		f.t.Errorf("the schedules %v are left, and the jobs were denied %v", schedules, denied)
	}
}

func TestAccRestore_retrievesResumesAndNotifies(t *testing.T) {
	f := newFixture(t)
	f.archiveKeys(policy.DeepArchive, "", "app/1", "app/10")
	topic, receive := subscribeToNewTopic[restore.Status](f)
	config := f.buildConfig(runnerHCL, indexHCL, restoreHCL(fmt.Sprintf(`
		objects       = ["s3://source/app/1"]
		notifications = { topic_arn = %q }`, topic)), `
		data "archiver_object" "one" {
			index   = archiver_bundle_index.main.id
			address = "s3://source/app/1"
		}
		data "archiver_object" "none" {
			index   = archiver_bundle_index.main.id
			address = "s3://source/app/"
		}`)
	has := func(name string, pairs ...string) resource.TestCheckFunc {
		var checks []resource.TestCheckFunc
		for i := 0; i < len(pairs); i += 2 {
			checks = append(checks, resource.TestCheckResourceAttr(name, pairs[i], pairs[i+1]))
		}
		return resource.ComposeAggregateTestCheckFunc(checks...)
	}
	release := f.HoldJobs()
	f.runSteps(
		resource.TestStep{Config: config, Check: resource.ComposeAggregateTestCheckFunc(
			has(restoreAddress, "status", "pending"),
			has("data.archiver_object.none", "archived", "false", "versions.#", "0"),
			has("data.archiver_object.one", "archived", "true", "versions.0.size", "5", "versions.0.tags.team", "data",
				"versions.0.availability", "frozen", "versions.0.restore.Bulk.wait_seconds", "172800"),
		)},
		resource.TestStep{
			PreConfig:    func() { release(); f.runSchedule("audit") },
			RefreshState: true, Check: has(restoreAddress, "status", "thawing", "progress.bundles_thawing", "1", "progress.remaining", "1"),
		},
		resource.TestStep{
			PreConfig: func() {
				f.assertSourceKeys()
				f.S3.Clock.Advance(13 * time.Hour)
				f.runSchedule("audit")
				f.assertRestoreEnded()
				if object, _ := f.source.Get("app/1"); string(object.Body) != "app/1" || object.Tags["team"] != "data" {
					t.Errorf("the object is %+v", object)
				}
				f.assertSourceKeys("app/1")
				actual := receive()
				if len(actual) != 1 || actual[0].Kind != "restore" || actual[0].Status != "completed" || actual[0].ID != "terraform-audit" || actual[0].Detail.Counts.Restored != 1 {
					t.Errorf("the messages are %+v", actual)
				}
				f.source.Delete("app/1")
			},
			Config: strings.Replace(config, "archiver:1", "archiver:2", 1), ConfigPlanChecks: expectAction(restoreAddress, plancheck.ResourceActionUpdate),
			Check: resource.ComposeAggregateTestCheckFunc(has(restoreAddress, "status", "completed", "progress.restored", "1"), newCheck(func() {
				f.assertRestoreEnded()
				f.assertSourceKeys()
			})),
		},
	)
}

func TestAccRestore_basicImportDriftDisappearsUpdate(t *testing.T) {
	f := newFixture(t)
	f.HoldJobs()
	basic := f.buildConfig(runnerHCL, indexHCL, restoreHCL(`
		objects  = ["s3://source/app/b", "s3://source/app/a"]
		prefixes = []
		as_of    = "1 March 2026"
		tier     = "Bulk"
		max_cost = 2.5
		keep_for = "30d"`))
	deleteSchedule := func() {
		must.GetOrFail(f.newSchedulerClient().DeleteSchedule(t.Context(), &scheduler.DeleteScheduleInput{GroupName: new(restoreGroup), Name: new("audit")}))(t)
	}
	requests := func() []string { return f.archive.Keys("logs/state/restores/") }
	f.runSteps(
		resource.TestStep{Config: basic},
		resource.TestStep{ResourceName: restoreAddress, ImportState: true, ImportStateId: "audit", ImportStateVerify: true},
		resource.TestStep{
			PreConfig: deleteSchedule, Config: basic, ConfigPlanChecks: expectAction(restoreAddress, plancheck.ResourceActionUpdate),
			Check: newCheck(func() {
				f.assertContains("the schedule", f.getSchedule("audit").Target.Input, `"--request","terraform-audit"`)
			}),
		},
		resource.TestStep{
			PreConfig: func() {
				deleteSchedule()
				must.GetOrFail(f.newSchedulerClient().DeleteScheduleGroup(t.Context(), &scheduler.DeleteScheduleGroupInput{Name: new(restoreGroup)}))(t)
				must.GetOrFail(f.newBatchClient().DeregisterJobDefinition(t.Context(), &batch.DeregisterJobDefinitionInput{JobDefinition: new(restoreGroup + ":1")}))(t)
				f.deleteRole("archiver-restore-audit-us-east-1")
				f.deleteRole("archiver-resume-audit-us-east-1")
				for _, key := range requests() {
					f.archive.Delete(key)
				}
			},
			Config: basic, ConfigPlanChecks: expectAction(restoreAddress, plancheck.ResourceActionCreate),
		},
		resource.TestStep{Config: strings.Replace(basic, "app/b", "app/c", 1), ConfigPlanChecks: expectAction(restoreAddress, plancheck.ResourceActionReplace)},
	)
	if left := requests(); len(left) > 0 {
		t.Errorf("destroy left %q", left)
	}
}

func TestRestoreFansOutWaitsAndIsConfined(t *testing.T) {
	f := newFixture(t)
	s := f.newSession()
	base := buildRestoreArguments(s.applyResource(absentResource("runner"), runnerArguments), s.applyResource(absentResource("bundle_index"), indexArguments, fmt.Sprintf("kms_key = %q", otherKey)))
	f.archiveKeys(policy.Standard, someKey, "a*/1", "ab/bystander")
	f.archiveKeys(policy.Standard, "", "a*/2")
	f.archive.PutBytes("list.csv", []byte("key\na*/1\na*/2\n"))
	topic, receive := subscribeToNewTopic[restore.Status](f)
	applied := s.applyResource(absentResource("restore"), base, fmt.Sprintf(`
		objects_from    = "s3://archive/list.csv"
		within          = ["s3://source/a*/"]
		workers         = 2
		wait            = true
		object_kms_keys = [%q]
		notifications   = { topic_arn = %q }`, someKey, topic))
	if status := applied.formatAttribute("status"); status != "completed" {
		t.Errorf("the apply returned with the restore %s", status)
	}
	f.assertRestoreEnded()
	f.assertContains("the jobs", fmt.Sprint(f.Jobs()), ":0 ", ":1 ", "--worker")
	if messages := receive(); len(messages) != 1 {
		t.Errorf("the messages are %+v", messages)
	}

	job := s3.NewFromConfig(f.AsRole(applied.formatElement("role_arns", "job")).Config())
	for _, at := range [][2]string{{"source", "ab/bystander"}, {"archive", "logs/state/restores/requests/other/status.json"}, {"archive", "logs/manifests/x"}} {
		_, err := job.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &at[0], Key: &at[1]})
		f.assertContains("the job's write of "+at[1], fmt.Sprint(err), "AccessDenied")
	}
	s.requireSuccess(s.destroyResource(applied))
	f.assertSourceKeys("a*/1", "a*/2")
}

func TestRestoreThatIsWaitedForReportsItsFailure(t *testing.T) {
	f := newFixture(t)
	s := f.newSession()
	base := buildRestoreArguments(s.applyResource(absentResource("runner"), runnerArguments), s.applyResource(absentResource("bundle_index"), indexArguments))
	f.archiveKeys(policy.Glacier, "", "cold")
	missing := s.tryApply(absentResource("restore"), base, `objects = ["s3://source/absent"]`, "wait = true")
	f.assertContains("the errors", missing.formatErrors(), "s3://source/absent: not in the archive")
	_ = f.Wait(t.Context()) // The job exits as one with missing objects does.
	s.requireSuccess(s.destroyResource(missing))

	f.HoldJobs()
	// The timeout must end the wait, and not the creation before it, which takes seconds on a busy machine.
	late := s.tryApply(absentResource("restore"), base, `objects = ["s3://source/cold"]`, "wait = true", `timeouts = { create = "15s" }`)
	if f.assertContains("the errors", late.formatErrors(), "goes on by itself"); late.formatAttribute("status") != "pending" {
		t.Errorf("the state has the status %s", late.formatAttribute("status"))
	}
}

func TestRestorePlanPricesWarnsAndRefuses(t *testing.T) {
	f := newFixture(t)
	f.HoldJobs()
	s := f.newSession()
	base := buildRestoreArguments(s.applyResource(absentResource("runner"), runnerArguments), s.requireSuccess(s.planResource(absentResource("bundle_index"), indexArguments))) + `
		prefixes = ["s3://source/app/"]`
	plan := func(arguments ...string) resourceResult {
		return s.planResource(absentResource("restore"), append([]string{base}, arguments...)...)
	}
	f.assertContains("the plan before there is an archive", s.requireSuccess(plan()).formatWarnings(), "not known yet")

	s.applyResource(absentResource("bundle_index"), indexArguments)
	f.archiveKeys(policy.DeepArchive, someKey, "app/1", "app/2")
	planned := s.requireSuccess(plan(`objects = ["s3://source/absent"]`, "overwrite = true"))
	f.assertContains("the warnings", planned.formatWarnings(), "2 objects (10 B) from 1 bundle, retrieving 1 bundle", "up to 12 hours",
		"s3://source/absent: not in the archive", "replaces whatever", someKey)
	f.assertContains("the document", planned.formatElement("iam_documents", "job.destination"), `["arn:aws:s3:::source/absent","arn:aws:s3:::source/app/*"]`)

	for arguments, problem := range map[string]string{
		`tier = "Expedited"`:                   "no Expedited tier",
		"max_cost = 0":                         "above the limit",
		`to = "s3://archive/logs/x"`:           "inside the archive",
		`to = "/tmp/x"`:                        "not in S3",
		"prefixes = []":                        "nothing is named",
		`objects_from = "s3://archive/list"`:   "where it may write",
		`storage_class = "GLACIER"`:            "could not be read",
		`schedule = "at(2030-01-31T03:00:00)"`: "until it ends",
	} {
		f.assertContains("the plan with "+arguments, plan(arguments).formatErrors(), problem)
	}

	many := make([]string, 1000)
	for i := range many {
		many[i] = fmt.Sprintf("s3://source/app/2026/é%04d", i)
	}
	arguments := []string{base, "prefixes = null", fmt.Sprintf("objects = %s", must.GetOrFail(json.Marshal(many))(t))}
	applied := s.applyResource(absentResource("restore"), arguments...)
	f.assertContains("the document for many objects", applied.formatElement("iam_documents", "job.destination"), `source/app/2026/\u00e90*"`)
	if imported := s.requireSuccess(s.importByID(absentResource("restore"), "audit")); imported.formatAttribute("objects") != applied.formatAttribute("objects") {
		t.Errorf("an import has the objects %.100s", imported.formatAttribute("objects"))
	}
	if again := s.requireSuccess(s.planResource(applied, append(arguments, `tier = "standard"`)...)); again.requiresReplace || again.formatWarnings() != "" {
		t.Errorf("another spelling replaces the restore (%t), or warns: %s", again.requiresReplace, again.formatWarnings())
	}
}

func TestRestoreRetriesUntilItsRolePropagates(t *testing.T) {
	f := newFixture(t)
	f.archiveKeys(policy.Glacier, "", "app/1")
	f.archiveKeys(policy.Standard, "", "app/2")
	f.S3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.PutObject && r.Bucket == "source" {
			return s3server.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
		}
		return s3server.Fault{}
	})
	s := f.newSession()
	base := buildRestoreArguments(s.applyResource(absentResource("runner"), runnerArguments), s.applyResource(absentResource("bundle_index"), indexArguments))
	applied := s.applyResource(absentResource("restore"), base, `prefixes = ["s3://source/app/"]`)
	must.GetOrFail(0, f.Wait(t.Context()))(t)
	f.S3.SetFaults(nil)
	f.S3.Clock.Advance(13 * time.Hour)
	f.runSchedule("audit")
	if status := s.requireSuccess(s.refreshResource(applied)).formatAttribute("status"); status != "completed" {
		t.Errorf("the status is %s", status)
	}
	f.assertSourceKeys("app/1", "app/2")
}

func TestARestoreWhoseTopicIsGoneStopsFiring(t *testing.T) {
	f := newFixture(t)
	f.archiveKeys(policy.Standard, "", "app/1")
	s := f.newSession()
	base := buildRestoreArguments(s.applyResource(absentResource("runner"), runnerArguments), s.applyResource(absentResource("bundle_index"), indexArguments))
	applied := s.applyResource(absentResource("restore"), base, `objects = ["s3://source/app/1"]`,
		fmt.Sprintf(`notifications = { topic_arn = "arn:aws:sns:us-east-1:%s:gone" }`, f.Account))
	if f.Wait(t.Context()) == nil {
		t.Fatal("the job did not try to notify")
	}
	f.S3.Clock.Advance(7 * time.Hour)
	f.runSchedule("audit")
	f.assertRestoreEnded()
	f.assertContains("error", s.requireSuccess(s.refreshResource(applied)).formatAttribute("error"), "no notification was sent")
}

func TestRestorePlanWarnsOfUngrantedKMSKeys(t *testing.T) {
	f := newFixture(t)
	const foreign = "arn:aws:kms:eu-west-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab"
	f.archiveKeys(policy.Glacier, foreign, "app/encrypted")
	f.archiveKeys(policy.Glacier, "", "app/plain")
	f.source.Configure(func(c *s3server.BucketConfig) { c.KMSKey = otherKey })
	base := buildRestoreArguments(f.newSession().planResource(absentResource("runner"), runnerArguments), f.newSession().planResource(absentResource("bundle_index"), indexArguments))
	plan := func(arguments ...string) resourceResult {
		return f.newSession().planResource(absentResource("restore"), append(arguments, base)...)
	}
	f.assertContains("errors", plan(`objects = ["s3://source/app/encrypted"]`).formatErrors(), "takes only keys of us-east-1")
	f.assertContains("warnings", plan(`objects = ["s3://source/app/plain"]`).formatWarnings(), "may not use the destination's KMS key")
	rekeyed := plan(`prefixes = ["s3://source/app/"]`, fmt.Sprintf("kms_key = %q", otherKey))
	f.assertNotContains("the plan with kms_key", rekeyed.formatErrors()+rekeyed.formatWarnings(), "KMS key")
}

// The request here turns on what adds a grant, and the buckets hold what makes a job use one.
func TestARestoreUsesEveryGrantOfItsRoles(t *testing.T) {
	f := newFixture(t)
	f.archive.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
	f.source.Configure(func(c *s3server.BucketConfig) { c.Ownership = "" })
	f.source.Put(s3server.Object{
		Key: "app/large", Body: make([]byte, 20<<20), Tags: map[string]string{"team": "data"},
		Grants: []s3server.Grant{{Grantee: "auditor", Permission: "READ"}},
	})
	f.source.Put(s3server.Object{Key: "app/there", Body: []byte("x"), Tags: map[string]string{"team": "data"}})
	topic, _ := subscribeToNewTopic[restore.Status](f)
	s := f.newSession()
	runner, index := s.applyResource(absentResource("runner"), runnerArguments), s.applyResource(absentResource("bundle_index"), indexArguments)
	s.applyResource(absentResource("policy"), buildPolicyArguments(runner, index), `
		select   = { min_age = "0d" }
		bundle   = { objects = 1 }
		schedule = "rate(1 day)"`)
	f.runSchedule("app")
	f.source.Delete("app/large")
	f.source.PutBytes("keys.txt", []byte("app/large\napp/there\n"))
	s.applyResource(absentResource("restore"), buildRestoreArguments(runner, index), fmt.Sprintf(`
		objects_from  = "s3://source/keys.txt"
		within        = ["s3://source/app/"]
		kms_key       = %q
		workers       = 2
		notifications = { topic_arn = %q }`, otherKey, topic))
	must.GetOrFail(0, f.Wait(t.Context()))(t)

	// The request passes its deadline, and is resumed while the job that closes it removes its open marker.
	service := restore.New(f.openArchive(), opener.New(f.Config(), opener.Options{}))
	f.S3.SetFaults(func(r *s3server.Request) s3server.Fault {
		if strings.Contains(r.Key+r.Query.Get("prefix"), "restores/open/") {
			f.S3.SetFaults(nil)
			if _, err := service.Reopen(t.Context(), "terraform-audit"); err != nil {
				t.Error(err)
			}
		}
		return s3server.Fault{}
	})
	f.S3.Clock.Advance(restore.Deadline + time.Hour)
	f.runSchedule("audit")
	f.runSchedule("audit")

	// The worker that uploads the large object dies once, and leaves the upload to its next attempt.
	var once sync.Once
	f.S3.SetFaults(func(r *s3server.Request) (fault s3server.Fault) {
		if r.Op == s3server.UploadPart {
			once.Do(func() {
				for _, job := range f.Jobs() {
					_ = f.Kill(job.ID) // Most have ended.
				}
				fault.Drop = true
			})
		}
		return fault
	})
	f.S3.Clock.Advance(6 * time.Hour)
	f.runSchedule("audit")
	f.assertSourceKeys("app/large", "app/there", "keys.txt")
	if uploads := f.source.Uploads(); len(uploads) > 0 {
		t.Errorf("the uploads %q were not aborted", uploads)
	}
	f.assertLeastPrivilege("restore", "resume")
}

func TestRestoreTakesASelection(t *testing.T) {
	f := newFixture(t)
	s := f.newSession()
	base := buildRestoreArguments(s.applyResource(absentResource("runner"), runnerArguments), s.applyResource(absentResource("bundle_index"), indexArguments)) + `
		prefixes = ["s3://source/app/"]`
	f.archiveKeys(policy.GlacierIR, "", "app/1.json", "app/2.json", "app/3.csv")
	for selection, expected := range map[string]string{
		`{ modified_aftr = "2023-01-01" }`:                                  "no setting",
		`{ not_accessed_for = "30d" }`:                                      "no setting",
		`{ metadata = { customer = null } }`:                                "Null element",
		`{ modified_after = "2024-01-01", modified_before = "2023-01-01" }`: "nothing would match",
	} {
		f.assertContains(selection, s.planResource(absentResource("restore"), base, "select = "+selection).formatErrors(), expected)
	}
	f.assertContains("a policy's select", s.planResource(absentResource("policy"), s.policyArguments(), `select = { modified_after = "2023-01-01" }`).formatErrors(), "no setting")
	f.assertNotContains("the price of a selection by metadata",
		s.planResource(absentResource("restore"), base, `select = { metadata = { customer = "7" } }`).formatWarnings(), "3 objects")

	const selection = `select = { modified_after = "2023-11-01", include = ["*.json"], exclude = ["2.*"], tags = { team = "data" } }`
	applied := s.applyResource(absentResource("restore"), base, selection, "wait = true")
	must.GetOrFail(0, f.Wait(t.Context()))(t)
	f.assertSourceKeys("app/1.json")
	if imported := s.requireSuccess(s.importByID(absentResource("restore"), "audit")); imported.formatAttribute("select") != applied.formatAttribute("select") {
		t.Errorf("the imported select is %s", imported.formatAttribute("select"))
	}
	for arguments, expected := range map[string]bool{
		strings.Replace(selection, "2023-11-01", "2023-11-01T00:00:00Z", 1): false,
		strings.Replace(selection, "2023-11-01", "2023-11-02", 1):           true,
	} {
		if actual := s.requireSuccess(s.planResource(applied, base, arguments)).requiresReplace; actual != expected {
			t.Errorf("%s: requiresReplace = %t, expected %t", arguments, actual, expected)
		}
	}
}
