package accesslog

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

// deliverLine stores a log of an hour ago that holds the line among well-formed ones.
func (f *fixture) deliverLine(line string) {
	other := request{at: f.getTimeAgo(time.Hour), key: "app/other"}.String()
	f.logs.PutBytes(f.deliverRead(time.Hour, "app/other"), []byte(other+line+other))
}

func TestAnExtraSpaceAnywhereInALineKeepsTheObject(t *testing.T) {
	f := newFixture(t)
	line := request{at: f.getTimeAgo(time.Hour), key: "app/read"}.String()
	for index := range strings.Index(line, `"GET`) {
		if line[index] != ' ' && index%5 != 0 {
			continue
		}
		f := newFixture(t)
		f.deliverDailyLogs(simple, 32, 0)
		f.deliverLine(line[:index] + " " + line[index:])
		d := f.openDigest()
		usage := f.readUsage(d, "app/read")[0]
		if f.policy.Match(policy.Candidate{LastModified: f.getTimeAgo(400 * day), Usage: &usage}, f.getTimeAgo(0)).Selected {
			t.Errorf("a space at index %d makes the object unread", index)
		}
		if isParsed := len(usage.Reads) == 1; isParsed == (d.Counts.BadLines == 1) || line[index] == ' ' && line[index+1] != '+' && !isParsed {
			t.Errorf("a space at index %d gives %d reads and %d unparsed lines", index, len(usage.Reads), d.Counts.BadLines)
		}
	}
}

func TestAVersion1DigestReadsItsLogsAgain(t *testing.T) {
	f := newFixture(t)
	f.deliverDailyLogs(simple, 40, 0)
	f.deliverRead(20*day, "app/read")
	d := f.openDigest()
	// Version 1 dropped the lines that it could not parse.
	d.index.Version, d.index.Tables = 1, nil
	f.requireNoError(f.state.WriteJSON(t.Context(), d.statePrefix+indexName, d.index))
	f.assertReason(f.openDigest(), "app/read", policy.ReasonRead)
}

func TestCloudWatchFormatsAreRefused(t *testing.T) {
	type structuredRecord struct {
		BucketARN   string `json:"bucket_arn" parquet:"bucket_arn"`
		RequestTime string `json:"request_time" parquet:"request_time"`
	}
	record := structuredRecord{"arn:aws:s3:::src", "2027-01-10T11:00:00.000Z"}
	plain, err := json.Marshal(record)
	var compressed, columnar bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	_, writeErr := compressor.Write(plain)
	if err := errors.Join(err, writeErr, compressor.Close(), parquet.Write(&columnar, []structuredRecord{record})); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		key, expectedFormat string
		body                []byte
	}{
		{"logs/AWSLogs/111122223333/s3/2027/01/10/a.log.gz", "JSON", compressed.Bytes()},
		{"logs/AWSLogs/111122223333/s3/2027/01/10/a.parquet", "Parquet", columnar.Bytes()},
		{"logs/2027-01-10-11-00-00-A", "JSON", plain},
		{"logs/AWSLogs/111122223333/CloudTrail/a.json", "", []byte(`{"Records":[]}`)},
	} {
		f := newFixture(t)
		f.deliverDailyLogs(simple, 40, 0)
		f.logs.PutBytes(c.key, c.body)
		for range 2 {
			_, err := f.tryOpen()
			if c.expectedFormat == "" {
				f.requireNoError(err)
			} else if err == nil || !strings.Contains(err.Error(), c.key) || !strings.Contains(err.Error(), c.expectedFormat) {
				t.Errorf("%s: error %v, expected one that names the key and %s", c.key, err, c.expectedFormat)
			}
		}
	}
}
