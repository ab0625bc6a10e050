package accesslog

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	person  = "arn:aws:iam::111122223333:user/staff/analyst"
	crawler = "arn:aws:sts::111122223333:assumed-role/Crawler/AWS-Crawler"
)

// request is a log line; what is left out is that of a person's GET from the bucket "src".
type request struct {
	at                                                    time.Time
	id                                                    int
	bucket, requester, operation, key, uri, status, agent string
}

func (r request) String() string {
	return fmt.Sprintf(`0123abcd %s [%s] 192.0.2.3 %s %016X %s %s "GET %s HTTP/1.1" %s - 4096 4096 17 16 "-" "%s" - c2lnbg== SigV4 `+
		"ECDHE-RSA-AES128-GCM-SHA256 AuthHeader src.s3.us-east-1.amazonaws.com TLSv1.2 - -\n",
		cmp.Or(r.bucket, "src"), r.at.Format(timeLayout), cmp.Or(r.requester, person), r.id, cmp.Or(r.operation, "REST.GET.OBJECT"),
		cmp.Or(r.key, "-"), cmp.Or(r.uri, "/"+r.key), cmp.Or(r.status, "200"), cmp.Or(r.agent, "aws-cli/2.15 Python/3.11"))
}

func parseRequest(t *testing.T, r request) *record {
	t.Helper()
	parsedRecord, ok := parseRecord([]byte(r.String()))
	if !ok {
		t.Fatalf("not understood: %s", r)
	}
	return &parsedRecord
}

func TestWhatCountsAsARead(t *testing.T) {
	for r, expected := range map[request]bool{
		{}:                                     true,
		{status: "206"}:                        true,
		{status: "304"}:                        true,
		{operation: "REST.COPY.OBJECT_GET"}:    true,
		{uri: `/a" b`}:                         true,
		{status: "403"}:                        false,
		{operation: "REST.HEAD.OBJECT"}:        false,
		{operation: "REST.PUT.OBJECT"}:         false,
		{operation: "REST.GET.OBJECT_TAGGING"}: false,
	} {
		if got := parseRequest(t, r).isRead(); got != expected {
			t.Errorf("isRead() = %v for %s", got, r)
		}
	}
}

func TestKeysAreFoundHoweverTheyWereEncoded(t *testing.T) {
	encode := func(key string) string {
		return strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(key))
	}
	for _, key := range []string{"a/b", "a b", "a+b", "a%2Bb", "100%", "x[1]?#", "é\n", "src/a b"} {
		once := encode(key)
		for _, logged := range []string{once, encode(once)} {
			if got := parseRequest(t, request{key: logged}).appendPossibleKeys(nil); !slices.Contains(got, key) {
				t.Errorf("%s means %q, expected %q among them", logged, got, key)
			}
		}
	}
}

func TestIgnoredReaders(t *testing.T) {
	for _, c := range []struct {
		name string
		request
		expected bool
	}{
		{"nobody", request{agent: "aws-sdk-go-v2/1.51 os/linux app/archiver m/E"}, true},
		{"nobody", request{agent: "aws-sdk-go-v2/1.51 app/archiver-portal"}, false},
		{"arn:aws:iam::111122223333:role/service-role/Crawler", request{requester: crawler}, true},
		{"arn:aws:iam::111122223333:role/Crawl", request{requester: crawler}, false},
		{"arn:aws:iam::*:role/Crawl*", request{requester: crawler}, true},
		{"arn:aws:iam::111122223333:role/service-role/*", request{requester: crawler}, false},
		{"arn:aws:iam::444455556666:role/Crawler", request{requester: crawler}, false},
		{"crawler", request{requester: crawler}, true},
		{"111122223333", request{}, true},
		{"analyst", request{}, true},
		{"lyst", request{}, false},
		{"athena.amazonaws.com", request{requester: "athena.amazonaws.com"}, true},
		{"athena", request{agent: `AWS_ATHENA, aws-sdk-java/1.12 ("x")`}, true},
		{"a.s-cli", request{}, false},
	} {
		ignored := newIgnoredReaders([]string{c.name})
		if got := ignored.matchesRecord(parseRequest(t, c.request)); got != c.expected {
			t.Errorf("%q ignores is %v for %s", c.name, got, c.request)
		}
	}
}

func FuzzParseRecord(f *testing.F) {
	f.Add([]byte(request{key: "a%2520b"}.String()))
	f.Add([]byte(`o src [06/Feb/2026:00:00:38 +0000] - - 1 REST.COPY.OBJECT_GET %zz+ - 200 - - 5 - - - -`))
	f.Fuzz(func(t *testing.T, line []byte) {
		parsedRecord, ok := parseRecord(line)
		if !ok {
			return
		}
		keys := parsedRecord.appendPossibleKeys(nil)
		if len(keys) == 0 || slices.ContainsFunc(keys, func(key string) bool { return key == "" || len(key) > len(parsedRecord.key) }) {
			t.Errorf("the field %q means %q", parsedRecord.key, keys)
		}
	})
}

func FuzzParseBlock(f *testing.F) {
	f.Add(appendEntry(appendEntry(nil, "a", []read{1}), "b", []read{3, 2}))
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := parseBlock(data)
		if err != nil {
			return
		}
		var again []byte
		for i := range b.entryOffsets {
			again = appendEntry(again, string(b.getKey(i)), b.appendReads(nil, i))
		}
		if !slices.Equal(again, data) {
			t.Errorf("%x reads as %x", data, again)
		}
	})
}
