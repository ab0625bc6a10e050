package assumptions_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/daemon"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// assertVerdict runs a probe against a new sandbox that has only S3.
func assertVerdict(t *testing.T, name, expected string, run func(*account, *s3server.Server) error) {
	t.Run(name, func(t *testing.T) {
		sb := sandbox.S3(t)
		p := probe{run: func(a *account) error { return run(a, sb.S3) }}
		if r := p.getResult(newSandboxAccount(t, sb, sandbox.Network{})); r.verdict != expected {
			t.Errorf("%s; expected %q", r, expected)
		}
	})
}

func TestPartitionRatesVerdictFollowsThrottling(t *testing.T) {
	type faults map[s3server.Op]s3server.Fault
	slowDown := s3server.Fault{Status: http.StatusServiceUnavailable, Code: "SlowDown"}
	keySlowDown := s3server.Fault{KeyErrors: map[string]string{"key000007": "SlowDown"}}
	for _, c := range []struct {
		name, expected string
		faults         faults
	}{
		{"all throttled", holds, faults{s3server.DeleteObjects: keySlowDown, s3server.GetObjectTagging: slowDown, s3server.ListObjectAnnotations: slowDown}},
		{"deletes unlimited", doesNotHold, faults{s3server.GetObjectTagging: slowDown, s3server.ListObjectAnnotations: slowDown}},
		{"tags unlimited", doesNotHold, faults{s3server.DeleteObjects: keySlowDown, s3server.ListObjectAnnotations: slowDown}},
		{"annotations unlimited", doesNotHold, faults{s3server.DeleteObjects: keySlowDown, s3server.GetObjectTagging: slowDown}},
		{"rate not reached", inconclusive, faults{s3server.DeleteObjects: {Status: http.StatusForbidden, Code: "AccessDenied"}}},
	} {
		assertVerdict(t, c.name, c.expected, func(a *account, server *s3server.Server) error {
			server.SetFaults(func(r *s3server.Request) s3server.Fault { return c.faults[r.Op] })
			return probePartitionRates(a)
		})
	}
}

func TestGetSizeLimitVerdictFollowsTheStatusAndLeavesNoData(t *testing.T) {
	for _, c := range []struct {
		expected  string
		operation s3server.Op
		status    int
	}{
		{holds, s3server.GetObject, http.StatusMethodNotAllowed},
		{doesNotHold, s3server.GetObject, 0},
		{inconclusive, s3server.GetObject, http.StatusForbidden},
		{inconclusive, s3server.CompleteMultipartUpload, http.StatusBadRequest},
	} {
		assertVerdict(t, fmt.Sprint(c.operation, " ", c.status), c.expected, func(a *account, server *s3server.Server) error {
			server.SetFaults(func(r *s3server.Request) s3server.Fault {
				if r.Op != c.operation || r.Header.Get("Range") != "" {
					return s3server.Fault{}
				}
				return s3server.Fault{Status: c.status, Code: "Refused"}
			})
			defer func() {
				bucket := &server.Buckets()[0]
				if uploads := must(a.s3.ListMultipartUploads(a.ctx, &s3.ListMultipartUploadsInput{Bucket: bucket})).Uploads; len(uploads) > 0 || a.hasObject(bucket, testKey) {
					a.t.Errorf("the probe left its object, or %d uploads", len(uploads))
				}
			}()
			return probeGetSizeLimit(a)
		})
	}
}

func TestBatchDeleteLogsVerdictFollowsTheLogs(t *testing.T) {
	for _, c := range []struct {
		name, expected, keyRequestID string
		// fileCount is the number of files over which the lines of one request are spread.
		fileCount, omittedKeyCount int
	}{
		{"one file", holds, "ID", 1, 0},
		{"two files", doesNotHold, "ID", 2, 0},
		{"other request id", doesNotHold, "OTHER", 1, 0},
		{"missing key", doesNotHold, "ID", 1, 1},
	} {
		assertVerdict(t, c.name, c.expected, func(a *account, server *s3server.Server) error {
			source, destination := a.createBucket(), a.createBucket()
			a.loggedBuckets = []*string{source}
			server.SetFaults(func(r *s3server.Request) (noFault s3server.Fault) {
				if r.Op != s3server.DeleteObjects {
					return noFault
				}
				now := server.Clock.Now().UTC()
				start := fmt.Sprintf("owner %s [%s] 192.0.2.1 requester", r.Bucket, now.Format("02/Jan/2006:15:04:05 -0700"))
				files := make([]string, c.fileCount)
				files[0] = fmt.Sprintf("%s ID REST.POST.MULTI_OBJECT_DELETE - \"POST /?delete HTTP/1.1\" 200 - 1 - 1 - \"-\" %q -\n", start, r.Header.Get("User-Agent"))
				for i, key := range r.Keys[c.omittedKeyCount:] {
					files[i%c.fileCount] += fmt.Sprintf("%s %s BATCH.DELETE.OBJECT %s - 204 - - 4 - - - - -\n", start, c.keyRequestID, key)
				}
				for i, text := range files {
					server.Bucket(*destination).Put(s3server.Object{Key: fmt.Sprint("logs/", now.Format("2006-01-02-15-04-05-"), i), Body: []byte(text)})
				}
				return noFault
			})
			return a.checkBatchDeleteLogs(source, destination)
		})
	}
}

func TestCloudWatchLogsVerdictFollowsTheFiles(t *testing.T) {
	record := `{"bucket_arn":"arn:aws:s3:::source","request_time":"` + time.Now().Format(time.RFC3339) + `","operation":"REST.PUT.OBJECT"}` + "\n"
	for _, c := range []struct{ name, expected, key, content string }{
		{"assumed format", holds, "AWSLogs/1.json", record},
		{"other extension", doesNotHold, "AWSLogs/1.ndjson", record},
		{"other field", doesNotHold, "AWSLogs/1.json", strings.Replace(record, "bucket_arn", "bucket_name", 1)},
		{"no log", inconclusive, "permission-test", "test"},
	} {
		assertVerdict(t, c.name, c.expected, func(a *account, _ *s3server.Server) error {
			destination := a.createBucket()
			a.putObject(destination, c.key, c.content)
			return a.checkCloudWatchLogs(destination)
		})
	}
}

func TestAthenaColumnsVerdictFollowsDuckDB(t *testing.T) {
	directory := t.TempDir()
	for key, content := range encodeManifests() {
		path := filepath.Join(directory, key)
		must(0, os.MkdirAll(filepath.Dir(path), 0o700))
		must(0, os.WriteFile(path, content, 0o600))
	}
	for _, c := range []struct {
		name, expected, columns string
		isUnionByName           bool
	}{
		{"missing columns are null", holds, "*", true},
		{"missing columns are empty", doesNotHold, "* REPLACE (coalesce(acl_owner, '') AS acl_owner)", true},
		{"missing columns fail", doesNotHold, "*", false},
		{"every query fails", inconclusive, "key", true},
	} {
		assertVerdict(t, c.name, c.expected, func(*account, *s3server.Server) error {
			return checkManifestColumns(func(query string) ([]string, error) {
				command := exec.Command(must(daemon.Find("duckdb")), "-csv", "-noheader", "-nullvalue", "NULL", "-c", fmt.Sprintf(
					"CREATE VIEW probe_manifests AS SELECT %s FROM read_parquet('manifests/*/*', hive_partitioning = true, union_by_name = %t); %s", c.columns, c.isUnionByName, query))
				command.Dir = directory
				output, err := command.CombinedOutput()
				if err != nil {
					return nil, fmt.Errorf("%w: %s", errQueryFailed, output)
				}
				return strings.Fields(string(output)), nil
			})
		})
	}
}

func TestCloudFrontFailoverVerdictFollowsTheStatuses(t *testing.T) {
	for _, c := range []struct {
		expected                  string
		gatewayStatus, siteStatus int
	}{
		{holds, http.StatusOK, http.StatusOK},
		{doesNotHold, http.StatusOK, http.StatusForbidden},
		{inconclusive, http.StatusOK, http.StatusBadGateway},
		{inconclusive, http.StatusForbidden, http.StatusForbidden},
	} {
		assertVerdict(t, fmt.Sprint(c.gatewayStatus, " ", c.siteStatus), c.expected, func(a *account, _ *s3server.Server) error {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				status := map[string]int{"/gateway": c.gatewayStatus, "/site": c.siteStatus}[r.URL.Path]
				if w.WriteHeader(status); status == http.StatusOK {
					fmt.Fprint(w, siteBody)
				}
			}))
			defer server.Close()
			return a.checkFailover(server.URL+"/gateway", server.URL+"/site")
		})
	}
}
