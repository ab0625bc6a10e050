package doctor_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/doctor"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

type fixture struct {
	t               *testing.T
	server          *s3server.Server
	source, archive *s3server.Bucket
	job             policy.Job
}

// newFixture has a policy that deletes from s3://source/app/. policyFields are JSON members that override it.
func newFixture(t *testing.T, policyFields string) *fixture {
	t.Helper()
	server := s3server.New()
	f := &fixture{t: t, server: server, source: server.CreateBucket("source"), archive: server.CreateBucket("archive")}
	f.source.PutBytes("app/a", []byte("a"))
	p := policy.Policy{Source: "s3://source/app/", DeleteSource: true}
	if err := policy.DecodeStrict([]byte("{"+policyFields+"}"), &p); err != nil {
		t.Fatal(err)
	}
	f.job = policy.Job{Policy: new(p.WithDefaults()), Archive: policy.Archive{Address: "s3://archive/"}}
	config := catalog.Config{Stores: opener.New(server.Config(), opener.Options{}), Archive: f.job.Archive, Create: true}
	if _, err := catalog.Open(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *fixture) runChecks() doctor.Report {
	return doctor.RunChecks(f.t.Context(), f.server.Config(), opener.New(f.server.Config(), opener.Options{}), f.job)
}

// denyOperation also enables versioning, without which a bucket is known to have no replication rules.
func (f *fixture) denyOperation(op s3server.Op) {
	f.source.Configure(func(c *s3server.BucketConfig) { c.Versioning = s3server.Enabled })
	f.server.SetFaults(func(request *s3server.Request) s3server.Fault {
		if request.Op == op && request.Bucket == "source" {
			return s3server.Fault{Status: http.StatusForbidden, Code: "AccessDenied"}
		}
		return s3server.Fault{}
	})
}

func (f *fixture) setLifecycleRule(rule string) {
	f.source.Configure(func(c *s3server.BucketConfig) {
		c.LifecycleXML = "<LifecycleConfiguration><Rule><ID>r</ID><Status>Enabled</Status>" + rule + "</Rule></LifecycleConfiguration>"
	})
}

func (f *fixture) setReplicationRule(prefix, deleteMarkerStatus string) {
	f.source.Configure(func(c *s3server.BucketConfig) {
		c.ReplicationXML = fmt.Sprintf(`<ReplicationConfiguration><Rule><ID>r</ID><Status>Enabled</Status><Filter><Prefix>%s</Prefix></Filter>
			<DeleteMarkerReplication><Status>%s</Status></DeleteMarkerReplication>
			<Destination><Bucket>arn:aws:s3:::replica</Bucket></Destination></Rule></ReplicationConfiguration>`, prefix, deleteMarkerStatus)
	})
}

func (f *fixture) setNotifications(configuration types.NotificationConfiguration) {
	input := &s3.PutBucketNotificationConfigurationInput{Bucket: new("source"), NotificationConfiguration: &configuration}
	if _, err := f.server.Client().PutBucketNotificationConfiguration(f.t.Context(), input); err != nil {
		f.t.Fatal(err)
	}
}

// assertSideEffects expects one side effect for each phrase, in order.
func assertSideEffects(t *testing.T, report doctor.Report, phrases ...string) {
	t.Helper()
	if len(report.SideEffects) != len(phrases) {
		t.Fatalf("side effects = %+v, expected %q", report.SideEffects, phrases)
	}
	for i, effect := range report.SideEffects {
		if !strings.Contains(effect.Detail, phrases[i]) {
			t.Errorf("side effect %d = %q, expected it to contain %q", i, effect.Detail, phrases[i])
		}
	}
}

func TestDefaultBucketsPassEveryCheckAndStayUnchanged(t *testing.T) {
	f := newFixture(t, "")
	listKeys := func() []string { return slices.Concat(f.source.Keys(""), f.archive.Keys(""), f.archive.Uploads()) }
	keysBefore := listKeys()
	report := f.runChecks()
	if len(report.Checks) == 0 || slices.ContainsFunc(report.Checks, func(check doctor.Check) bool { return check.Result != doctor.OK }) {
		t.Errorf("checks = %+v", report.Checks)
	}
	assertSideEffects(t, report)
	if keys := listKeys(); !slices.Equal(keys, keysBefore) {
		t.Errorf("keys = %q, expected %q", keys, keysBefore)
	}
}

func TestDeniedOperationIsAProblemThatNamesItsAction(t *testing.T) {
	for op, action := range map[s3server.Op]string{
		"ListObjectsV2": "s3:ListBucket", "GetObject": "s3:GetObject", "GetObjectTagging": "s3:GetObjectTagging",
		"GetObjectAcl": "s3:GetObjectAcl", "ListObjectAnnotations": "s3:ListObjectAnnotations",
		"GetBucketReplication": "s3:GetReplicationConfiguration", "ListMultipartUploads": "s3:ListBucketMultipartUploads",
	} {
		f := newFixture(t, "")
		f.source.Configure(func(c *s3server.BucketConfig) { c.Ownership = "ObjectWriter" })
		f.denyOperation(op)
		if report := f.runChecks(); !slices.ContainsFunc(report.Checks, func(check doctor.Check) bool {
			return check.Result == doctor.Problem && strings.Contains(check.Needs, action)
		}) {
			t.Errorf("with %s denied, no problem names %s: %+v", op, action, report.Checks)
		}
	}
}

func TestReplicationSideEffects(t *testing.T) {
	for name, c := range map[string]struct {
		policyFields, prefix, deleteMarkerStatus string
		problemCount                             int
		phrases                                  []string
	}{
		"replicas stay":   {"", "app/eu/", "Disabled", 0, []string{"s3://source/app/eu/ to arn:aws:s3:::replica. Deleting a source leaves its replica"}},
		"markers refused": {"", "", "Enabled", 1, []string{"without allow_delete_marker_replication"}},
		"markers allowed": {`"allow_delete_marker_replication":true`, "", "Enabled", 0, []string{"HIDES THE REPLICA"}},
		"other prefix":    {"", "web/", "Enabled", 0, nil},
		"copy only":       {`"delete_source":false`, "", "Enabled", 0, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.policyFields)
			f.setReplicationRule(c.prefix, c.deleteMarkerStatus)
			report := f.runChecks()
			assertSideEffects(t, report, c.phrases...)
			if report.Problems != c.problemCount {
				t.Errorf("expected %d problems: %+v", c.problemCount, report.Checks)
			}
		})
	}
}

func TestNotificationSideEffects(t *testing.T) {
	buildFilter := func(name types.FilterRuleName, value string) *types.NotificationConfigurationFilter {
		return &types.NotificationConfigurationFilter{Key: &types.S3KeyFilter{FilterRules: []types.FilterRule{{Name: name, Value: &value}}}}
	}
	removed, created := []types.Event{types.EventS3ObjectRemoved}, []types.Event{types.EventS3ObjectCreatedPut}
	f := newFixture(t, "")
	f.setNotifications(types.NotificationConfiguration{
		EventBridgeConfiguration: &types.EventBridgeConfiguration{},
		QueueConfigurations: []types.QueueConfiguration{
			{QueueArn: new("queue"), Events: removed, Filter: buildFilter("Prefix", "app/day%3D1+a/")},
			{QueueArn: new("other-prefix"), Events: removed, Filter: buildFilter("prefix", "web/")},
			{QueueArn: new("other-event"), Events: []types.Event{types.EventS3LifecycleExpiration, types.EventS3ObjectCreatedPost}},
		},
		TopicConfigurations:          []types.TopicConfiguration{{TopicArn: new("topic"), Events: removed}},
		LambdaFunctionConfigurations: []types.LambdaFunctionConfiguration{{LambdaFunctionArn: new("function"), Events: created, Filter: buildFilter("Suffix", ".jpg")}},
	})
	assertSideEffects(t, f.runChecks(), `"Object Deleted" event to EventBridge`, "s3://source/app/day=1 a/ notifies queue", "notifies topic",
		`"Object Created" event to EventBridge`, `Each restored object under s3://source/app/ whose key ends in ".jpg" notifies function`)

	f.setNotifications(types.NotificationConfiguration{
		TopicConfigurations: slices.Repeat([]types.TopicConfiguration{{TopicArn: new("topic"), Events: removed}}, 23),
	})
	assertSideEffects(t, f.runChecks(), append(slices.Repeat([]string{"topic"}, 20), "3 similar rules")...)
}

func TestLifecycleSideEffects(t *testing.T) {
	const expires = "<Expiration><Days>90</Days></Expiration>"
	for name, c := range map[string]struct {
		policyFields, rule string
		phrases            []string
	}{
		"no retention":   {"", expires, []string{"after 90 days anyway. The archive keeps its copies for ever"}},
		"retention":      {`"retention":{"expire_after":"1y"}`, expires, []string{"follow the policy's retention"}},
		"before min_age": {`"select":{"min_age":"90d"}`, expires, []string{"can expire before a run archives them"}},
		"date":           {"", "<Expiration><Date>2040-01-01T00:00:00Z</Date></Expiration>", []string{"on a fixed date"}},
		"other prefix":   {"", expires + "<Filter><Prefix>web/</Prefix></Filter>", nil},
		"other sizes":    {`"select":{"max_size":"1KB"}`, expires + "<Filter><ObjectSizeGreaterThan>1000</ObjectSizeGreaterThan></Filter>", nil},
		"other tag":      {`"select":{"tags":{"k":"a"}}`, expires + "<Filter><Tag><Key>k</Key><Value>b</Value></Tag></Filter>", nil},
		"noncurrent": {
			`"noncurrent_versions":true`, "<NoncurrentVersionExpiration><NoncurrentDays>7</NoncurrentDays></NoncurrentVersionExpiration>",
			[]string{"noncurrent versions after 7 days"},
		},
		"transition": {
			"", "<Transition><Days>0</Days><StorageClass>INTELLIGENT_TIERING</StorageClass></Transition>", []string{"moves objects to Intelligent-Tiering"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.policyFields)
			f.setLifecycleRule(c.rule)
			assertSideEffects(t, f.runChecks(), c.phrases...)
		})
	}
}

func TestIntelligentTieringObjectIsReportedAndNotRead(t *testing.T) {
	f := newFixture(t, `"select":{"min_age":"30d","exclude":["*.tmp"]}`)
	for key, size := range map[string]int{"app/0": 128 << 10, "app/0.tmp": 128 << 10, "app/small": 128<<10 - 1} {
		f.source.Put(s3server.Object{Key: key, Body: make([]byte, size), StorageClass: "INTELLIGENT_TIERING"})
	}
	f.server.SetFaults(func(request *s3server.Request) s3server.Fault {
		if request.Op == s3server.GetObject && strings.HasPrefix(request.Key, "app/0") {
			t.Errorf("a GET moved %s to the Frequent Access tier", request.Key)
		}
		return s3server.Fault{}
	})
	assertSideEffects(t, f.runChecks(), "1 of the first 4 objects")
}

func TestUnreadableSettingIsUnknown(t *testing.T) {
	for op, action := range map[s3server.Op]string{
		"GetBucketReplication":               "s3:GetReplicationConfiguration",
		"GetBucketNotificationConfiguration": "s3:GetBucketNotification",
		"GetBucketLifecycleConfiguration":    "s3:GetLifecycleConfiguration",
	} {
		f := newFixture(t, "")
		f.denyOperation(op)
		report := f.runChecks()
		if assertSideEffects(t, report, action); !report.SideEffects[0].Unknown {
			t.Errorf("with %s denied, the side effect is not unknown: %+v", op, report.SideEffects[0])
		}
	}
}
