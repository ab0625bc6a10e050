package gateway

import (
	"encoding/xml"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/google/go-cmp/cmp"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// keyFragments make keys that share prefixes and need escaping in URLs and in XML.
var keyFragments = []string{"a", "b", "ab", "/", "/", "//", "-", " ", "+", "%2F", "é", "日", "&", "<", "?", "#", "..", "=", ";", "~", "\t"}

func pickOne[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newRandomKey(random *rand.Rand, maxFragments int) string {
	var key strings.Builder
	for range 1 + random.IntN(maxFragments) {
		key.WriteString(keyFragments[min(random.IntN(len(keyFragments)), random.IntN(len(keyFragments)))])
	}
	return key.String()
}

func newRandomObject(random *rand.Rand) s3server.Object {
	generated := s3server.Object{
		Key:          newRandomKey(random, 6),
		Body:         newRandomBytes(random.Uint64(), pickOne(random, 0, 1, 100, 100, 5000, 5000, 5000, maxPrefetchBytes+1)),
		LastModified: time.Now().Add(-time.Duration(48+random.IntN(1000)) * time.Hour),
		StorageClass: pickOne(random, "STANDARD", "STANDARD", "STANDARD_IA"),
	}
	if random.IntN(2) == 0 {
		generated.Headers = map[string]string{"Content-Type": "text/plain", "Cache-Control": "max-age=60", pickOne(random,
			"Content-Encoding", "Content-Language", "Content-Disposition", "Expires", "X-Amz-Website-Redirect-Location"): "/value"}
		generated.Metadata = map[string]string{"owner": pickOne(random, "", "two  spaces", "Zoë")}
		generated.Tags = pickOne(random, nil, map[string]string{"team": "a b", "empty": ""})
	}
	return generated
}

func newRandomRead(random *rand.Rand, objects []s3server.Object) testRequest {
	target := pickOne(random, objects...)
	r := testRequest{method: pickOne(random, "GET", "GET", "HEAD"), key: target.Key, query: url.Values{}, header: http.Header{}}
	if random.IntN(10) == 0 {
		r.key = newRandomKey(random, 6)
	}
	if r.method == "GET" && random.IntN(10) == 0 {
		r.query.Set("tagging", "")
		return r
	}
	if random.IntN(3) == 0 {
		pickOffset := func() string {
			return pickOne(random, "", "0", "x", strconv.Itoa(len(target.Body)), strconv.Itoa(random.IntN(len(target.Body)+2)))
		}
		r.header.Set("Range", "bytes="+pickOffset()+"-"+pickOffset())
	}
	for _, name := range []string{"If-Match", "If-None-Match"} {
		if random.IntN(6) == 0 {
			r.header.Set(name, pickOne(random, quoteETag(target.ETag), target.ETag, `"other"`, "*"))
		}
	}
	for _, name := range []string{"If-Modified-Since", "If-Unmodified-Since"} {
		if random.IntN(6) == 0 {
			r.header.Set(name, formatHTTPTime(target.LastModified.Add(pickOne(random, -time.Second, 0, time.Second))))
		}
	}
	if random.IntN(6) == 0 {
		name, value := pickOne(random, "content-type", "content-disposition", "cache-control", "expires"), `a; b="c d"`
		if name == "expires" {
			value = formatHTTPTime(target.LastModified)
		}
		r.query.Set("response-"+name, value)
	}
	return r
}

func newRandomListing(random *rand.Rand) testRequest {
	query := url.Values{"max-keys": {pickOne(random, "0", "1", "2", "7", "30", "1000", "1000")}}
	startParameter := "marker"
	if random.IntN(2) == 0 {
		query.Set("list-type", "2")
		startParameter = "start-after"
	}
	for _, parameter := range [][2]string{
		{"prefix", newRandomKey(random, 2)}, {startParameter, newRandomKey(random, 4)},
		{"delimiter", pickOne(random, "/", "/", "a", "b/", "é")}, {"encoding-type", "url"},
	} {
		if random.IntN(2) == 0 {
			query.Set(parameter[0], parameter[1])
		}
	}
	return testRequest{query: query}
}

// comparableResponse leaves out request ids, error messages and the values of continuation tokens.
type comparableResponse struct {
	Status    int
	ErrorCode string
	Header    http.Header
	Body      string
	Document  struct {
		Name, Prefix, Delimiter, EncodingType, MaxKeys, IsTruncated, NextMarker, KeyCount string

		Contents       []struct{ Key, LastModified, ETag, Size, StorageClass string }
		CommonPrefixes []struct{ Prefix string }
		Tags           []struct{ Key, Value string } `xml:"TagSet>Tag"`
	}
}

func (f *fixture) toComparable(r testRequest, response testResponse) (result comparableResponse, nextToken string) {
	f.t.Helper()
	f.assertNoError(response.err)
	result.Status = response.status
	switch {
	case response.status >= http.StatusMultipleChoices:
		result.ErrorCode = response.getErrorCode()
	case r.key == "" || r.query.Has("tagging"):
		var page struct{ NextContinuationToken string }
		f.assertNoError(xml.Unmarshal(response.body, &page))
		f.assertNoError(xml.Unmarshal(response.body, &result.Document))
		nextToken = page.NextContinuationToken
	default:
		result.Body = string(response.body)
		result.Header = response.header
		// Manifests do not record the default encryption, SSE-S3.
		for _, name := range []string{"Date", "X-Amz-Request-Id", "X-Amz-Bucket-Region", "X-Amz-Server-Side-Encryption"} {
			result.Header.Del(name)
		}
	}
	return result, nextToken
}

func TestRepliesEqualThoseOfABucketWithNothingArchived(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f := newFixture(t)
			reference := sandbox.S3(t)
			referenceBucket := reference.S3.CreateBucket(sourceBucket)
			random := rand.New(rand.NewPCG(seed, 0))
			putRandomObjects := func(count int) {
				for range count {
					generated := newRandomObject(random)
					f.source.Put(generated)
					referenceBucket.Put(generated)
				}
			}
			// The two runs overlap in their keys, and the last objects overwrite some archived ones.
			for _, format := range []string{"tar.zst", []string{"zip", "tar", "tar.gz"}[seed]} {
				putRandomObjects(80)
				f.archivePrefix("", "--format", format)
			}
			putRandomObjects(80)
			objects := referenceBucket.Objects("")
			if liveCount := len(f.source.Keys("")); liveCount > len(objects)*2/3 {
				t.Fatalf("%d of %d objects are live", liveCount, len(objects))
			}
			f.startGateway()

			referenceKeys := aws.Credentials{AccessKeyID: sandbox.AccessKey, SecretAccessKey: sandbox.SecretKey}
			var statuses []int
			for i := range 600 {
				r := newRandomRead(random, objects)
				if i%4 == 0 {
					r = newRandomListing(random)
				}
				gatewayRequest := r
				for range 3 {
					expected, referenceToken := f.toComparable(r, sendHTTP(signRequest(r.toHTTP(reference.URL), referenceKeys, time.Now())))
					actual, gatewayToken := f.toComparable(r, f.sendRequest(gatewayRequest))
					if diff := cmp.Diff(expected, actual); diff != "" {
						t.Fatalf("%+v (-bucket +gateway):\n%.3000s", r, diff)
					}
					statuses = append(statuses, actual.Status)
					if referenceToken == "" {
						break
					}
					gatewayRequest.query = r.query.Clone()
					gatewayRequest.query.Set("continuation-token", gatewayToken)
					r.query.Set("continuation-token", referenceToken)
				}
			}
			for _, status := range []int{200, 206, 304, 404, 412, 416} {
				if !slices.Contains(statuses, status) {
					t.Errorf("no generated request had the status %d", status)
				}
			}
		})
	}
}
