package policy

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
)

const archive = "s3://cold/logs/"

const fullPolicy = `"name":"app","noncurrent_versions":true,"delete_source":true,"delete_after":"7d","max_objects_per_run":5000,"priority":"oldest",
	"select":{"min_age":"30d","exclude":["*.db"],"max_size":"128KiB","modified_before":"1 Jan 2027"},
	"rules":[{"name":"unread","select":{"not_accessed_for":"90d"},"storage_class":"DEEP_ARCHIVE"},{"select":{"tags":{"a":"1","A":"<2>"}}}],
	"access_logs":{"address":"s3://audit/","ignore_readers":["Glue"]},"bundle":{"group_by":"day"},
	"retention":{"expire_after":"7y","legal_holds":["case-7/"],"object_lock":{"mode":"compliance","for":"1y"},
		"transitions":[{"after":"180d","storage_class":"deep_archive"}]}`

func TestValidateNamesTheFieldAndTheFix(t *testing.T) {
	if err := parsePolicy(t, fullPolicy).Validate(archive); err != nil {
		t.Fatal(err)
	}
	for fields, expected := range map[string]string{
		`"source":""`: "source: is required",
		`"inventory":"s3://inv/","key_list":"s3://inv/k"`:                        "key_list: cannot be combined",
		`"expected_bucket_owner":"1234"`:                                         "12 digits",
		`"select":{"include":["a["]}`:                                            "select.include: \"a[\" is not a valid pattern",
		`"select":{"exclude":["!a"]}`:                                            "cannot be negated",
		`"select":{"exclude":["*.a,*.b"]}`:                                       "may be a list",
		`"select":{"exclude":["app/keep/**"]}`:                                   `leave out "app/"`,
		`"select":{"exclude":["s3://src/app/keep"]}`:                             "leave out the source's own address",
		`"select":{"exclude":[" "]}`:                                             "empty entry",
		`"select":{"suffixes":["*.log"]}`:                                        `write ".log"`,
		`"select":{"min_size":"2MB","max_size":"1MB"}`:                           "select.max_size",
		`"select":{"storage_classes":["GLACIER"]}`:                               "select.storage_classes",
		`"select":{"max_reads":2}`:                                               "needs not_accessed_for",
		`"rules":[{"select":{"not_accessed_for":"9d"}}]`:                         "rules[0].select.not_accessed_for: needs access_logs",
		`"rules":[{"select":{"min_age":"30d"}},{"select":{"min_age":"1y"}}]`:     "rules[1]: can never apply",
		`"access_logs":{"address":"s3://l/","ignore_readers":["*"]}`:             "would ignore every read",
		`"bundle":{"size":200}`:                                                  "bundle.size: 200B is out of range",
		`"bundle":{"objects":1000001}`:                                           "bundle.objects",
		`"bundle":{"format":"raw"}`:                                              "bundle.format",
		`"bundle":{"auto_extract":true,"format":"tar.zst"}`:                      "does not extract tar.zst",
		`"bundle":{"auto_extract":true,"objects":10001}`:                         "at most 10,000 files",
		`"bundle":{"auto_extract":true},"delete_source":true`:                    "delete_source: cannot be combined",
		`"workers":10001`:                                                        "workers",
		`"select":{"min_age":"90d"},"retention":{"expire_after":"30d"}`:          "expires before it reaches min_age",
		`"retention":{"legal_holds":["case/*"]}`:                                 "not a pattern",
		`"retention":{"legal_holds":["app/case/"]}`:                              `leave out "app/"`,
		`"retention":{"object_lock":{"mode":"GOVERNANCE","for":"0"}}`:            "retention.object_lock.for",
		`"retention":{"transitions":[{"after":"1y","storage_class":"GLACIER"}]}`: "no colder",
	} {
		problems := Errors(parsePolicy(t, fields).Validate(archive))
		if len(problems) != 1 || !strings.Contains(problems[0].Error(), expected) {
			t.Errorf("{%s}: %v, expected one problem with %q", fields, problems, expected)
		}
	}
	if actual := Errors(parsePolicy(t, `"workers":-1,"priority":"newest"`).Validate("")); len(actual) != 2 {
		t.Errorf("two mistakes gave %v", actual)
	}
}

func TestNoArchiveIsArchived(t *testing.T) {
	for _, c := range []struct {
		source, archive address.Address
		refused         bool
	}{
		{"s3://bkt/", "s3://bkt/cold/", true},
		{"s3://bkt/app", "s3://bkt/app-cold", true},
		{"s3://bkt/app/", "s3://bkt/app", true},
		{"s3://bkt/cold/bundles/", "s3://bkt/cold", true},
		{"s3://bkt/app/", "s3://bkt/app-cold", false},
		{"s3://bkt/", "s3://bkt2/", false},
		{"/data", "/data/cold", true},
		{"/data", "/data-cold", false},
	} {
		if err := (Policy{Source: c.source}).Validate(c.archive); (err != nil) != c.refused {
			t.Errorf("%s into %s: %v", c.source, c.archive, err)
		}
	}
}

func TestWithDefaultsLeavesItsReceiverAlone(t *testing.T) {
	p := Policy{Rules: []Rule{{StorageClass: "glacier"}}, AccessLogs: &AccessLogs{}}
	filled := p.WithDefaults()
	if p.Rules[0].StorageClass != "glacier" || p.AccessLogs.MaxGap != 0 {
		t.Errorf("the receiver became %+v", p)
	}
	if expected := (Bundle{StorageClass: Glacier, Format: TarZst, Size: 200e6, Objects: 100_000}); filled.Bundle != expected || filled.Rules[0].StorageClass != Glacier {
		t.Errorf("WithDefaults() = %+v", filled)
	}
}

func TestJobSurvivesEncodeAndDecode(t *testing.T) {
	job := Job{Version: JobVersion, Archive: Archive{Address: archive, Table: "t"}, Policy: parsePolicy(t, fullPolicy)}
	text, err := job.Encode()
	if err != nil {
		t.Fatal(err)
	}
	actual, err := DecodeJob(text)
	if diff := cmp.Diff(job, actual); err != nil || diff != "" {
		t.Errorf("DecodeJob(): %v\n%s", err, diff)
	}
}

func TestAJobThatIsNotUnderstoodIsRefused(t *testing.T) {
	assertRejected(t, DecodeJob, map[string][]string{
		"version 2": {`{"version":2,"novel":1}`},
		`unknown field "novel"`: {
			`{"version":1,"novel":1}`, `{"version":1,"policy":{"rules":[{"select":{"novel":1}}]}}`, `{"version":1,"policy":{"retention":{"novel":1}}}`,
		},
		`unknown field "min-age"`:            {`{"version":1,"policy":{"select":{"min-age":"1d"}}}`},
		"given twice":                        {`{"version":1,"policy":{"select":{"exclude":["a"],"Exclude":["b"]}}}`},
		"not valid JSON":                     {``, `{"version":1} {}`},
		"min_age: JSON value must be string": {`{"version":1,"policy":{"select":{"min_age":30}}}`},
	})
}

// A run's record is read leniently, and a worker that passed over a condition in it would select too much.
func TestAnUnknownConditionIsRefusedByEveryDecoder(t *testing.T) {
	for _, text := range []string{`{"select":{"novel":1}}`, `{"retention":{"novel":1}}`} {
		if err := json.Unmarshal([]byte(text), &Policy{}); err == nil {
			t.Errorf("%s is accepted", text)
		}
	}
}

func TestJSONIsReadAsEditorsSaveIt(t *testing.T) {
	const text = "{\r\n\"name\": \"a\"\r\n}\r\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	for _, saved := range []string{text, "\ufeff" + text, utf16} {
		var p Policy
		if err := DecodeStrict([]byte(saved), &p); err != nil || p.Name != "a" {
			t.Errorf("%q = %+v, %v", saved, p, err)
		}
	}
	if err := DecodeStrict([]byte("{\n\"name\": \"a\",\n}"), &Policy{}); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("a stray comma gave %v", err)
	}
}

func FuzzDecodeJob(f *testing.F) {
	f.Add(`{"version":1,"policy":{"source":"s3://src/",` + fullPolicy + `}}`)
	f.Fuzz(func(t *testing.T, text string) {
		job, err := DecodeJob(text)
		if err != nil || job.Policy == nil || job.Policy.Validate(archive) != nil {
			return
		}
		encoded, err := job.Encode()
		if err != nil {
			t.Fatal(err)
		}
		again, err := DecodeJob(encoded)
		if err != nil || again.Policy.Summary(archive) != job.Policy.Summary(archive) {
			t.Errorf("%s does not read back: %v", encoded, err)
		}
	})
}
