package main

import (
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

func TestMain(m *testing.M) {
	if isLauncher() {
		runLauncher()
	}
	os.Exit(m.Run())
}

func TestAbsentPeerIsStatedBesideACheckedRun(t *testing.T) {
	t.Setenv(s3tar.variable, "")
	var out strings.Builder
	if err := runBenchmark(t.Context(), []string{"-scale", "0.001", "-rounds", "1", "0ms"}, &out); err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{"| 0 ms | archiver | 200 |", "not judged: S3TAR is not set"} {
		if !strings.Contains(out.String(), expected) {
			t.Errorf("the report lacks %q:\n%s", expected, &out)
		}
	}
}

func TestMemoryCasesCheckEveryCommand(t *testing.T) {
	var out strings.Builder
	if err := runBenchmark(t.Context(), []string{"-scale", "0.001", "metadata", "long-keys"}, &out); err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{"2 KB of metadata, archive: peak MiB", "keys of 1,024 bytes, restore: peak MiB"} {
		if !strings.Contains(out.String(), expected) {
			t.Errorf("the report lacks %q:\n%s", expected, &out)
		}
	}
}

func TestCheckRefusesAnythingButTheWork(t *testing.T) {
	w := work{{"a", []byte("one")}, {"b", []byte("two")}}
	for complaint, stored := range map[string]work{
		"b is missing":          w[:1],
		"b has the wrong bytes": {w[0], {"b", []byte("twO")}},
		"c is not part":         {w[0], w[1], {"c", nil}},
	} {
		bucket := s3server.New().CreateBucket("archive")
		encoded, err := stored.mapTar(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		bucket.PutBytes("work.tar", encoded)
		if err := w.checkBundled(bucket, bucket.Keys("")); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("got %v, expected %q", err, complaint)
		}
	}
}

func TestRequestsArePricedByKindAndClass(t *testing.T) {
	r := row{counts: s3server.Counts{
		Ops: map[s3server.Op]s3server.Count{
			s3server.GetObject: {Requests: 1_000_000}, s3server.ListObjectsV2: {Requests: 1000}, s3server.DeleteObjects: {Requests: 1000},
			s3server.UploadPart: {Requests: 2000}, s3server.CompleteMultipartUpload: {Requests: 1000},
		},
		Created: map[string]int64{"GLACIER": 1000},
	}}
	if got, expected := r.getRequestCost(), 0.4+0.005+0.01+0.03; math.Abs(got-expected) > 1e-9 {
		t.Errorf("dollars() = %v, expected %v", got, expected)
	}
}

func TestRatioIsTheMedianOfPairs(t *testing.T) {
	newSeries := func(seconds ...int) *series {
		s := &series{}
		for _, secondCount := range seconds {
			s.rows = append(s.rows, &row{Wall: time.Duration(secondCount) * time.Second})
		}
		return s
	}
	// The ratio of the medians would be 2.
	median, text := computeRatio(newSeries(8, 3, 30), newSeries(8, 1, 4), (*row).getSeconds)
	if expected := "3.00 (1.00 to 7.50)"; median != 3 || text != expected {
		t.Errorf("computeRatio() = %v, %q, expected %q", median, text, expected)
	}
}

func TestFaultCasesReportTheirTargets(t *testing.T) {
	var out strings.Builder
	if err := runBenchmark(t.Context(), []string{"-scale", "0.002", "-rounds", "1", "hung-reads", "throttling"}, &out); err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{"3 hung reads: times as long", "keys sent for each key deleted", "percent of requests throttled"} {
		if !strings.Contains(out.String(), expected) {
			t.Errorf("the report lacks %q:\n%s", expected, &out)
		}
	}
}

func TestImportAndRepeatCasesReportTheirTargets(t *testing.T) {
	var out strings.Builder
	if err := runBenchmark(t.Context(), []string{"-scale", "0.001", "-rounds", "1", "import", "repeats"}, &out); err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{"import: times the bytes a second", "after a restore: GET requests", "sources left", "for each byte stored"} {
		if !strings.Contains(out.String(), expected) {
			t.Errorf("the report lacks %q:\n%s", expected, &out)
		}
	}
}

func TestCloudCasesCheckBothPrograms(t *testing.T) {
	t.Setenv(rcloneMove.variable, sandbox.Tool(t, "rclone"))
	var out strings.Builder
	if err := runBenchmark(t.Context(), []string{"-scale", "0.005", "-rounds", "1", "gcs", "azure"}, &out); err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{"| Cloud Storage | rclone move | 30 |", "Azure Blob Storage: times the rate of rclone move | at least 3"} {
		if !strings.Contains(out.String(), expected) {
			t.Errorf("the report lacks %q:\n%s", expected, &out)
		}
	}
}
