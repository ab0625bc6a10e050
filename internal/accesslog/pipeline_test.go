package accesslog_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

func TestACrawledPrefixIsArchivedAndOneThatPeopleReadIsNot(t *testing.T) {
	server := s3server.New()
	src, logs := server.CreateBucket("src"), server.CreateBucket("audit")
	server.CreateBucket("cold")
	for _, key := range []string{"crawled/a", "crawled/b", "read/a", "read/b c"} {
		src.PutBytes(key, []byte(key))
	}
	logRead := func(key, role, agent string) {
		at := server.Clock.Now().UTC()
		logs.PutBytes(fmt.Sprintf("%s-%X", at.Format("2006-01-02-15-04-05"), len(logs.Keys(""))), fmt.Appendf(nil,
			`0123abcd src [%s] 192.0.2.3 arn:aws:sts::111122223333:assumed-role/%s/session 1A REST.GET.OBJECT %s "GET /%[3]s HTTP/1.1" 200 - 9 9 7 6 "-" "%s" -`+"\n",
			at.Format("02/Jan/2006:15:04:05 -0700"), role, key, agent))
	}
	pass := func(days int) {
		for range days {
			server.Clock.Advance(24 * time.Hour)
			logRead("crawled/a", "Crawler", "aws-sdk-java")
			logRead("crawled/b", "Analyst", "AWS_ATHENA, aws-sdk-java")
			logRead("read/a", "Analyst", "aws-cli/2")
			logRead("read/b%2520c", "Analyst", "aws-cli/2")
		}
	}
	p := new(policy.Policy{
		Source: "s3://src/", Select: policy.Select{NotAccessedFor: 10 * policy.Day}, DeleteSource: true,
		AccessLogs: &policy.AccessLogs{Address: "s3://audit/", IgnoreReaders: []string{"arn:aws:iam::111122223333:role/Crawler", "athena"}},
	}.WithDefaults())
	archive := func() coordinator.Report {
		t.Helper()
		runner := coordinator.New(coordinator.Config{
			Stores: opener.New(server.Config(), opener.Options{}), Prices: pricing.DefaultPrices(),
			Job: policy.Job{Policy: p, Archive: policy.Archive{Address: "s3://cold/"}},
		})
		defer runner.Close()
		report, err := runner.RunLocally(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return report
	}

	server.Clock.Advance(100 * 24 * time.Hour)
	pass(5)
	if report := archive(); report.Archived != 0 || report.Skipped[policy.ReasonNotCovered] != 2 {
		t.Errorf("with five days of logs: %+v", report.RunStats)
	}

	var mu sync.Mutex
	var agent string
	server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.GetObject && r.Bucket == "src" {
			mu.Lock()
			defer mu.Unlock()
			agent = r.Header.Get("User-Agent")
		}
		return s3server.Fault{}
	})
	pass(7)
	p.DeleteAfter = policy.Day
	if report := archive(); report.Archived != 2 || report.Skipped[policy.ReasonRead] != 2 {
		t.Errorf("with twelve days of logs: %+v", report.RunStats)
	}

	// The run's own reads come back in the logs, and must not keep it from deleting.
	logRead("crawled/a", "Job", agent)
	pass(2)
	archive()
	if left := src.Keys(""); !slices.Equal(left, []string{"read/a", "read/b c"}) {
		t.Errorf("the source holds %q", left)
	}

	// An unparsed line may be a read of any object.
	src.PutBytes("idle", []byte("idle"))
	pass(11)
	p.DeleteAfter = 0
	logRead("idle", "Analyst Role", "aws-cli/2")
	if report := archive(); report.UnparsedLogLines != 1 || report.Archived != 0 || report.Skipped[policy.ReasonNotCovered] != 1 {
		t.Errorf("with an unparsed line: %+v", report.RunStats)
	}
}

func TestLoggedDeletesHideArchivedKeysExceptArchiversOwn(t *testing.T) {
	server := s3server.New()
	sourceBucket := server.CreateBucket("src")
	logs := server.CreateBucket("audit")
	server.CreateBucket("cold")
	for _, key := range []string{"a b", "batch", "batch-own", "batch-unpaired", "by-version", "denied", "expired", "own", "rewritten"} {
		sourceBucket.PutBytes(key, []byte(key))
	}
	job := policy.Job{
		Policy:  new(policy.Policy{Source: "s3://src/", DeleteSource: true, AccessLogs: &policy.AccessLogs{Address: "s3://audit/"}}.WithDefaults()),
		Archive: policy.Archive{Address: "s3://cold/"},
	}
	stores := opener.New(server.Config(), opener.Options{})
	runArchiver := func() coordinator.Report {
		server.Clock.Advance(time.Hour)
		run := coordinator.New(coordinator.Config{Stores: stores, Prices: pricing.DefaultPrices(), Job: job})
		defer run.Close()
		report, err := run.RunLocally(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return report
	}
	runArchiver()
	server.Clock.Advance(time.Hour)
	deleteTime := server.Clock.Now().UTC()
	sourceBucket.PutBytes("rewritten", []byte("again"))
	runArchiver()
	var log []byte
	for _, line := range []string{
		`1 REST.DELETE.OBJECT a%2520b "DELETE /a%20b HTTP/1.1" 204 - - - 9 - "-" "aws-cli/2" -`,
		`2 BATCH.DELETE.OBJECT batch - 204 - - - - - - - -`,
		`2 REST.POST.MULTI_OBJECT_DELETE - "POST /?delete HTTP/1.1" 200 - 9 - 9 - "-" "Boto3/1" -`,
		`3 REST.POST.MULTI_OBJECT_DELETE - "POST /?delete HTTP/1.1" 200 - 9 - 9 - "-" "aws-sdk-go-v2/1 app/archiver m/E" -`,
		`3 BATCH.DELETE.OBJECT batch-own - 204 - - - - - - - -`,
		`4 BATCH.DELETE.OBJECT batch-unpaired - 204 - - - - - - - -`,
		`5 REST.DELETE.OBJECT by-version "DELETE /by-version?versionId=v HTTP/1.1" 204 - - - 9 - "-" "aws-cli/2" v`,
		`6 REST.DELETE.OBJECT denied "DELETE /denied HTTP/1.1" 403 AccessDenied 9 - 9 - "-" "aws-cli/2" -`,
		`7 S3.EXPIRE.OBJECT expired "-" - - - 9 - - "-" "-" -`,
		`8 REST.DELETE.OBJECT own "DELETE /own HTTP/1.1" 204 - - - 9 - "-" "aws-sdk-go-v2/1 app/archiver" -`,
		`9 REST.DELETE.OBJECT rewritten "DELETE /rewritten HTTP/1.1" 204 - - - 9 - "-" "aws-cli/2" -`,
	} {
		log = fmt.Appendf(log, "0123abcd src [%s] 192.0.2.3 someone %s\n", deleteTime.Format("02/Jan/2006:15:04:05 -0700"), line)
	}
	logs.PutBytes(server.Clock.Now().UTC().Format("2006-01-02-15-04-05")+"-0A", log)
	server.Clock.Advance(60 * 24 * time.Hour)
	if report := runArchiver(); report.DeleteMarkerCount != 3 || report.UnparsedLogLines != 0 {
		t.Errorf("got %+v, expected 3 delete markers", report.RunStats)
	}
	archive, err := catalog.Open(t.Context(), catalog.Config{Stores: stores, Archive: job.Archive})
	if err != nil {
		t.Fatal(err)
	}
	view, err := archive.OpenView(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var visibleKeys []string
	for versions, err := range view.Scan(t.Context(), "") {
		if _, found := versions.Pick("", time.Time{}); err == nil && found {
			visibleKeys = append(visibleKeys, versions[0].Key)
		}
	}
	if expected := []string{"batch-own", "batch-unpaired", "by-version", "denied", "expired", "own", "rewritten"}; !slices.Equal(visibleKeys, expected) {
		t.Errorf("the visible keys are %q, expected %q", visibleKeys, expected)
	}
}
