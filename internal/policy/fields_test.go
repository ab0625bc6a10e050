package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// nestJSON converts the path "a.b" and a value to `"a":{"b":value}`.
func nestJSON(path, value string) string {
	name, rest, isNested := strings.Cut(path, ".")
	if isNested {
		value = "{" + nestJSON(rest, value) + "}"
	}
	return fmt.Sprintf("%q:%s", name, value)
}

// A new field fails this test until it has a widening that the comparison reports, or a reason why it has none.
func TestEveryFieldIsSeenByTheCheckForAWidenedPolicy(t *testing.T) {
	type change struct{ previous, next string }
	widenings := map[string]change{
		"source":                          {`"s3://src/app/a/"`, `"s3://src/app/"`},
		"previous_names":                  {`["a"]`, `["a","b"]`},
		"key_list":                        {`"s3://lists/a"`, `""`},
		"from_list":                       {`"/lists/a"`, `""`},
		"noncurrent_versions":             {`false`, `true`},
		"select.include":                  {`["a"]`, `["a","b"]`},
		"select.exclude":                  {`["a","b"]`, `["a"]`},
		"select.suffixes":                 {`[".a"]`, `[".a",".b"]`},
		"select.min_size":                 {`2`, `1`},
		"select.max_size":                 {`1`, `2`},
		"select.min_age":                  {`"2d"`, `"1d"`},
		"select.modified_before":          {`"2026-01-01"`, `"2026-01-02"`},
		"select.tags":                     {`{"a":"1"}`, `{"a":"2"}`},
		"select.storage_classes":          {`["STANDARD"]`, `["STANDARD","STANDARD_IA"]`},
		"select.not_accessed_for":         {`"2d"`, `"1d"`},
		"select.max_reads":                {`1`, `2`},
		"rules":                           {`[{"select":{"min_age":"2d"}}]`, `[{"select":{"min_age":"1d"}}]`},
		"access_logs.address":             {`"s3://audit/a/"`, `"s3://audit/b/"`},
		"access_logs.ignore_readers":      {`["a"]`, `["a","b"]`},
		"access_logs.max_gap":             {`"1d"`, `"2d"`},
		"large_objects.threshold":         {`"1MB"`, `"2MB"`},
		"large_objects.action":            {`"skip"`, `"bundle"`},
		"delete_source":                   {`false`, `true`},
		"delete_after":                    {`"2d"`, `"1d"`},
		"inspect_every_object":            {`true`, `false`},
		"allow_table_files":               {`false`, `true`},
		"allow_delete_marker_replication": {`false`, `true`},
		"allow_unchecked_files":           {`false`, `true`},
		"paused":                          {`true`, `false`},

		"retention.expire_after":            {`"2d"`, `"1d"`},
		"retention.expire_on":               {`"2030-01-02"`, `"2030-01-01"`},
		"retention.ttl_tag":                 {`""`, `"ttl"`},
		"retention.expire_partitions_after": {`"2d"`, `"1d"`},
		"retention.max_versions":            {`2`, `1`},
		"retention.legal_holds":             {`["a/"]`, `["a/b/"]`},
		"retention.object_lock.mode":        {`"COMPLIANCE"`, `"GOVERNANCE"`},
		"retention.object_lock.for":         {`"2d"`, `"1d"`},
	}
	// These change how objects are found, stored or paced, and never which ones are selected, deleted or expired.
	neutralFields := []string{
		"name", "requester_pays", "expected_bucket_owner", "inventory", "max_objects_per_run", "priority", "max_requests_per_second", "workers",
		"bundle.storage_class", "bundle.format", "bundle.size", "bundle.objects", "bundle.group_by", "bundle.auto_extract", "retention.transitions",
	}
	for _, path := range ListFields() {
		widening, isListed := widenings[path]
		if isListed == slices.Contains(neutralFields, path) {
			t.Errorf("%s must be in exactly one of widenings and neutralFields", path)
		}
		if !isListed {
			continue
		}
		buildPolicy := func(value string) *Policy {
			p := &Policy{Source: "s3://src/app/", DeleteSource: true, Select: Select{NotAccessedFor: Day}, LargeObjects: LargeObjects{Action: LargeSkip}}
			if err := DecodeStrict([]byte("{"+nestJSON(path, value)+"}"), p); err != nil {
				t.Fatal(err)
			}
			return p
		}
		isSeen := func(previous, next *Policy) bool {
			if path == "previous_names" {
				return previous.StopsPruneOf(next)
			}
			return previous.StopsRunOf(next) || len(DescribeShortenedRetention(*previous, *next)) > 0
		}
		previous := buildPolicy(widening.previous)
		next := buildPolicy(widening.next)
		if !isSeen(previous, next) || isSeen(next, next) {
			t.Errorf("%s from %s to %s: seen = %t, and without a change = %t", path, widening.previous, widening.next, isSeen(previous, next), isSeen(next, next))
		}
	}
}
