package provider

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/deploy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

const (
	someKey   = "arn:aws:kms:us-east-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab"
	otherKey  = "arn:aws:kms:us-east-1:111122223333:key/0987dcba-09fe-87dc-65ba-ab0987654321"
	someTopic = "arn:aws:sns:us-east-1:111122223333:archive-events"
)

// jsonPaths lists the leaves of a Go type as JSON names them.
func jsonPaths(t reflect.Type, prefix string) []string {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if _, isText := reflect.PointerTo(t).MethodByName("UnmarshalText"); isText || t.Kind() != reflect.Struct {
		return []string{prefix}
	}
	var paths []string
	for field := range t.Fields() {
		at := prefix
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "-" {
			continue
		} else if !field.Anonymous {
			at += "." + name
		}
		paths = append(paths, jsonPaths(field.Type, at)...)
	}
	return paths
}

func schemaPaths(t tftypes.Type, prefix string) []string {
	switch t := t.(type) {
	case tftypes.List:
		return schemaPaths(t.ElementType, prefix)
	case tftypes.Object:
		var paths []string
		for name, field := range t.AttributeTypes {
			paths = append(paths, schemaPaths(field, prefix+"."+name)...)
		}
		return paths
	}
	return []string{prefix}
}

// An attribute with no field behind it would be ignored, and an ignored selector deletes too much.
func TestEveryArgumentHasAFieldAndEveryFieldAnArgument(t *testing.T) {
	s := newFixture(t).newSession()
	for typeName, spec := range map[string]reflect.Type{
		"archiver_policy":       reflect.TypeFor[deploy.Policy](),
		"archiver_gateway":      reflect.TypeFor[deploy.Gateway](),
		"archiver_runner":       reflect.TypeFor[deploy.Runner](),
		"archiver_bundle_index": reflect.TypeFor[deploy.Index](),
	} {
		fields := jsonPaths(spec, "")
		// A job in Batch has no directory to read, and tags arrive as tags_all.
		arguments := []string{".from_list", ".allow_unchecked_files"}
		fields = append(fields, ".tags")
		for _, attribute := range s.schemas[typeName].Block.Attributes {
			valueType := attribute.ValueType()
			if shape, isStrict := strictShapes()[attribute.Name]; isStrict {
				valueType = shape.GetType().TerraformType(t.Context())
			}
			for _, at := range schemaPaths(valueType, "."+attribute.Name) {
				arguments = append(arguments, at)
				if (attribute.Optional || attribute.Required) && !slices.Contains(fields, at) {
					t.Errorf("%s%s is decoded into nothing", typeName, at)
				}
			}
		}
		for _, at := range fields {
			if !slices.Contains(arguments, at) {
				t.Errorf("%s has no attribute for %s", typeName, at)
			}
		}
	}
}

func TestFirstPlanShowsEverythingAndOnlyReads(t *testing.T) {
	f := newFixture(t)
	f.source.PutBytes("app/a", []byte("a"))
	s := f.newSession()
	runner := s.requireSuccess(s.planResource(absentResource("runner"), runnerArguments, "subnet_ids = unknown\nsecurity_group_ids = [unknown]\nimage = null"))
	index := s.requireSuccess(s.planResource(absentResource("bundle_index"), indexArguments))
	planned := s.requireSuccess(s.planResource(absentResource("policy"), buildPolicyArguments(runner, index), `
		delete_source = true
		schedule      = "cron(0 3 * * ? *)"
		retention     = { expire_after = "7y" }`))

	if !planned.value.IsFullyKnown() {
		t.Errorf("the plan has unknown values: %v", planned.value)
	}
	f.assertContains("image_uri", runner.formatAttribute("image_uri"), f.Account+".dkr.ecr.us-east-1.amazonaws.com/archiver/main@sha256:")
	f.assertContains("summary", planned.formatAttribute("summary"), "at least 30 days old", "DELETES THE ORIGINALS", "404", "s3://archive/logs/", "cron(0 3 * * ? *) in UTC", "DESTROYS")
	f.assertContains("job.source", planned.formatElement("iam_documents", "job.source"), "s3:DeleteObject", "arn:aws:s3:::source/app/*")
	f.assertContains("prune.archive", planned.formatElement("iam_documents", "prune.archive"), "DeleteBundles")
	f.assertNotContains("job.archive", planned.formatElement("iam_documents", "job.archive"), "DeleteBundles")

	for _, call := range f.Calls() {
		if _, action, _ := strings.Cut(call.Action, ":"); !strings.HasPrefix(action, "Get") && !strings.HasPrefix(action, "Describe") {
			t.Errorf("the plan called %s", call.Action)
		}
	}
	for op := range f.S3.Counts().Ops {
		if name := fmt.Sprint(op); !strings.HasPrefix(name, "Get") && !strings.HasPrefix(name, "Head") && !strings.HasPrefix(name, "List") {
			t.Errorf("the plan called %s", name)
		}
	}
}

func TestAnUnknownTopicHidesOnlyTheDocumentThatNamesIt(t *testing.T) {
	f := newFixture(t)
	s := f.newSession()
	planned := s.requireSuccess(s.planResource(absentResource("policy"), s.policyArguments(), "notifications = { topic_arn = unknown }"))
	f.assertContains("summary", planned.formatAttribute("summary"), "originals are kept")
	f.assertContains("job.source", planned.formatElement("iam_documents", "job.source"), "s3:GetObject")
	f.assertNotContains("job.source", planned.formatElement("iam_documents", "job.source"), "Delete", "Put")
	if unwrapValue[map[string]tftypes.Value](planned.getAttribute("iam_documents"))["job.operations"].IsKnown() {
		t.Error("job.operations is known before its topic")
	}
}

func TestAnIndexWhoseKeyIsMadeInTheSameApplyStillLetsThePolicyBeReviewed(t *testing.T) {
	f := newFixture(t)
	s := f.newSession()
	planned := s.requireSuccess(s.planResource(absentResource("policy"), s.policyArguments(), "index = unknown\ndelete_source = true"))
	f.assertContains("warnings", planned.formatWarnings(), "stored in GLACIER.", "DELETES THE ORIGINALS")
	f.assertContains("job.source", planned.formatElement("iam_documents", "job.source"), "s3:DeleteObject")
	if unwrapValue[map[string]tftypes.Value](planned.getAttribute("iam_documents"))["job.archive"].IsKnown() {
		t.Error("job.archive is known before its index")
	}
}

// What a plan shows as known must survive whatever its unknown values turn out to be.
func TestEachArgumentEmptyNullOrUnknownGivesAPlanOrADiagnostic(t *testing.T) {
	f := newFixture(t)
	s := f.newSession()
	bases := map[string][]string{
		"runner":       {runnerArguments, "assign_public_ip = true\nrole_path = \"/ops/\""},
		"bundle_index": {indexArguments, fmt.Sprintf("kms_key = %q\nprevious_kms_keys = [%q]\ncatalog = { glue_database = \"lake\" }", someKey, otherKey)},
		"policy":       {s.policyArguments(), everyPolicyArgument},
	}
	for kind, base := range bases {
		whole := s.requireSuccess(s.planResource(absentResource(kind), base...))
		for _, attribute := range s.schemas["archiver_"+kind].Block.Attributes {
			if !attribute.Optional && !attribute.Required {
				continue
			}
			with := func(value string) resourceResult {
				return s.planResource(absentResource(kind), append(slices.Clone(base), attribute.Name+" = "+value)...)
			}
			partial := s.requireSuccess(with("unknown"))
			for name, value := range unwrapValue[map[string]tftypes.Value](partial.value) {
				if !isConsistentWithPlan(value, whole.getAttribute(name)) {
					t.Errorf("%s with %s unknown plans %s as %v, which later becomes %v", kind, attribute.Name, name, value, whole.getAttribute(name))
				}
			}
			var variants []string
			switch typed := attribute.ValueType().(type) {
			case tftypes.Object:
				variants = []string{"{}"}
				for name := range maps.Keys(typed.AttributeTypes) {
					variants = append(variants, "{ "+name+" = unknown }")
				}
			case tftypes.Map:
				variants = []string{"{}", "{ a = null }", "{ a = unknown }"}
			case tftypes.List, tftypes.Set:
				variants = []string{"[]", "[null]", "[unknown]"}
			}
			for _, variant := range append(variants, "null") {
				if actual := with(variant); actual.formatErrors() == "" && !actual.exists() {
					t.Errorf("%s with %s = %s gave neither a plan nor an error", kind, attribute.Name, variant)
				} else {
					f.assertNotContains(attribute.Name+" = "+variant, actual.formatErrors(), "always an error in the provider")
				}
			}
		}
	}
}

func isConsistentWithPlan(early, late tftypes.Value) bool {
	hasKeys := early.Type().Is(tftypes.Map{}) || early.Type().Is(tftypes.Object{})
	if !hasKeys || early.IsFullyKnown() || !early.IsKnown() {
		return !early.IsKnown() || early.Equal(late)
	}
	return maps.EqualFunc(unwrapValue[map[string]tftypes.Value](early), unwrapValue[map[string]tftypes.Value](late), isConsistentWithPlan)
}

func TestPlanErrors(t *testing.T) {
	f := newFixture(t)
	s := f.newSession()
	base := s.policyArguments()
	ownQueue := s.requireSuccess(s.planResource(absentResource("runner"), `name = "own"`, `job_queue_arn = "arn:aws:batch:us-east-1:111122223333:job-queue/q"`))
	elsewhere := s.requireSuccess(s.planResource(absentResource("runner"), `name = "far"`, `job_queue_arn = "arn:aws:batch:eu-west-1:111122223333:job-queue/q"`))
	for arguments, expected := range map[string]string{
		`source = "s3://archive/"`:                                        "is inside the source",
		`source = "S3://archive"`:                                         "is inside the source",
		`source = "/var/log"`:                                             "is not in S3",
		`schedule = "0 3 * * *"`:                                          "is not a schedule",
		`schedule = "cron(0 3 * * *)"`:                                    "6 fields, not 5",
		`schedule_timezone = "Mars/Olympus"`:                              "not a time zone",
		"vcpu = 1\nmemory = 1024":                                         "set memory to one of [2048 3072",
		`vcpu = 3`:                                                        "no Fargate size with 3 vCPUs",
		`bundle = { size = "1TB" }`:                                       "bundle.size: 1TB is out of range",
		`bundle = { size = "0" }`:                                         "is zero",
		`bundle = { storage_class = "FROZEN" }`:                           "DEEP_ARCHIVE",
		`select = { min_age = "30" }`:                                     "Invalid select.min_age",
		`select = { min_age = "30d", include = [] }`:                      "at least 1",
		`select = { min_age = "30d", tags = { a = null } }`:               "Null element",
		`select = { min_age = "30d", not_accessed_for = "90d" }`:          "needs access_logs",
		`rules = [{ name = "all" }, { storage_class = "GLACIER" }]`:       "rules[1]: can never apply",
		`select = { min_age = "30d", excludes = ["billing/"] }`:           `no setting "excludes"`,
		`rules = [{ select = { prefix = "a/", min_age = unknown } }]`:     `no setting "prefix"`,
		`retention = { expire_after = "1y", legal_hold = ["a/"] }`:        "legal_holds",
		`select = { min_age = "30d", exclude = "billing/" }`:              "Give a list of strings",
		`select = { min_age = "30d", max_reads = 1.5 }`:                   "Give a whole number",
		`bundle = { storageclass = "STANDARD_IA" }`:                       `no setting "storageclass"`,
		`bundle = { auto_extract = "yes" }`:                               "Give true or false",
		`large_objects = { acton = "skip" }`:                              `no setting "acton"`,
		`alarms = { action = ["arn:aws:sns:r:1:t"] }`:                     `no setting "action"`,
		`verify = { schedule = "rate(7 days)", deep = true, sample = 2 }`: "between 0",
		`verify = { deep = true }`:                                        `"schedule" is required`,
		`select = {}`:                                                     `"min_age" is required`,
		`retention = { max_versions = 0 }`:                                "at least 1",
		`runner = "main"`:                                                 "archiver_runner.NAME.id",
		`name = "App Logs"`:                                               "lower-case",
		`verify = { schedule = "rate(7 days)", sample = 0.1 }`:            "Set deep = true",
		`alarms = { no_success_for = "8d" }`:                              "7d or less",
		`source_kms_keys = ["alias/logs"]`:                                "not the right kind of ARN",
		`notifications = { topic_arn = "arn:aws:sns:*:*:*" }`:             "no wildcard",
		`notifications = { topic_arn = "arn:aws:sns:r:1:t.fifo" }`:        "is a FIFO topic",
		`tags = { "archiver:image" = "x" }`:                               "reserved",

		fmt.Sprintf("spot = true\nrunner = %q", ownQueue.formatAttribute("id")):                          "Remove spot",
		fmt.Sprintf("runner = %q", elsewhere.formatAttribute("id")):                                      "another region",
		fmt.Sprintf("index = %q", ownQueue.formatAttribute("id")):                                        "archiver_bundle_index.NAME.id",
		fmt.Sprintf("delete_source = true\nsource = \"s3://source/%s\"", strings.Repeat("*/", 100)):      "do not fit in 10240 inline",
		`select = { min_age = "1d", exclude = [` + strings.Repeat(`"some/long/pattern/*",`, 400) + `] }`: "a job can carry",
	} {
		f.assertContains(fmt.Sprintf("the error for %.80s", arguments), s.planResource(absentResource("policy"), base, arguments).formatErrors(), expected)
	}
}

func TestStrictAttributesConvertAsTypedOnesDo(t *testing.T) {
	f := newFixture(t)
	s := f.newSession()
	planned := s.requireSuccess(s.planResource(absentResource("policy"), s.policyArguments(), `
		select    = { min_age = "30d", min_size = 2000, tags = { year = 2024, cold = true }, exclude = null }
		retention = { max_versions = "3" }`))
	f.assertContains("summary", planned.formatAttribute("summary"), "2KB", "2024", "true", "3 ")
}

func TestPlanWarnsOfEachRiskyChangeOnce(t *testing.T) {
	f := newFixture(t)
	base := f.newSession().policyArguments()
	keeping := f.newSession().requireSuccess(f.newSession().planResource(absentResource("policy"), base))
	deleting := f.newSession().planResource(keeping, base, "delete_source = true\ndelete_after = \"7d\"\nretention = { expire_after = \"7y\" }")
	f.assertContains("warnings", deleting.formatWarnings(), `archiver_policy "app": Deletion is switched on`, "404", "what earlier runs archived", "Retention is shortened")

	same := []string{base, "delete_source = true\ndelete_after = \"7d\"\nretention = { expire_after = \"7y\" }"}
	for change, expected := range map[string]string{
		`select = { min_age = "7d" }`:                             "may now archive and DELETE objects",
		`source = "s3://source/"`:                                 "The selection is widened",
		`delete_after = null`:                                     "Originals are deleted sooner",
		`retention = { expire_after = "1y" }`:                     "Retention is shortened",
		`bundle = { storage_class = "STANDARD", format = "tar" }`: "cost more than it saves",
		`source = "s3://sauce/app/"`:                              "The bucket sauce does not exist",
		`schedule = "at(2020-01-31T03:00:00)"`:                    "has gone by in UTC",
		"retention = { expire_after = \"1y\" }\ninventory = unknown\ndelete_source = false": "Retention is shortened",
		"retention = unknown\ndelete_source = false":                                        "cannot be reviewed yet",
		`source = "s3://source/app/x/"`:                                                     "Retention no longer covers",
		`source = unknown`:                                                                  "cannot be reviewed yet",
	} {
		f.assertContains("the warning for "+change, f.newSession().planResource(deleting, append(slices.Clone(same), change)...).formatWarnings(), expected)
	}
	elsewhere := f.newSession().planResource(absentResource("bundle_index"), indexArguments, `archive = "s3://archive/new/"`).formatAttribute("id")
	f.assertContains("the warning for another archive", f.newSession().planResource(deleting, append(slices.Clone(same), fmt.Sprintf("index = %q", elsewhere))...).formatWarnings(),
		"Retention no longer covers", "s3://archive/logs/")
	for _, change := range []string{"", `select = { min_age = "720h" }`, `select = { min_age = "60d" }`, `schedule = "rate(1 day)"`, `delete_source = false`} {
		s := f.newSession()
		if actual := s.requireSuccess(s.planResource(deleting, append(slices.Clone(same), change)...)).formatWarnings() + keeping.formatWarnings(); actual != "" {
			t.Errorf("%q warns: %s", change, actual)
		}
	}
}

// Terraform shows only the first of the warnings that share a title.
func TestWarningsOfOneKindShareOneTitle(t *testing.T) {
	f := newFixture(t)
	index := f.newSession().planResource(absentResource("bundle_index"), indexArguments, `archive = "s3://no-archive/"`).formatAttribute("id")
	actual := f.newSession().planResource(absentResource("policy"), f.newSession().policyArguments(), fmt.Sprintf("index = %q\nsource = \"s3://no-source/\"", index)).formatWarnings()
	if f.assertContains("warnings", actual, "no-archive", "no-source"); strings.Count(actual, "Bucket not found") != 1 {
		t.Errorf("got:\n%s", actual)
	}
}

func TestPlanWarnsOfBucketSettings(t *testing.T) {
	f := newFixture(t)
	base := f.newSession().policyArguments()
	f.source.Configure(func(c *s3server.BucketConfig) { c.KMSKey = someKey })
	f.archive.Configure(func(c *s3server.BucketConfig) {
		c.KMSKey = otherKey
		c.LifecycleXML = `<LifecycleConfiguration><Rule><ID>tidy-up</ID><Status>Enabled</Status>
			<Filter><Prefix>logs/</Prefix></Filter><Expiration><Days>30</Days></Expiration></Rule></LifecycleConfiguration>`
	})
	s := f.newSession()
	f.assertContains("warnings", s.planResource(absentResource("policy"), base).formatWarnings(),
		"KMS without Bucket Keys", "source_kms_keys", "A lifecycle rule endangers the archive", "tidy-up", "Give its ARN as kms_key")
	f.assertNotContains("the same plan's index", s.planResource(absentResource("bundle_index"), indexArguments).formatWarnings(), "tidy-up")
	f.assertContains("an index alone", f.newSession().planResource(absentResource("bundle_index"), indexArguments).formatWarnings(), "tidy-up")

	f.source.Configure(func(c *s3server.BucketConfig) { c.BucketKey = true })
	f.assertNotContains("warnings", f.newSession().planResource(absentResource("policy"), base, fmt.Sprintf("source_kms_keys = [%q]", someKey)).formatWarnings(),
		"Bucket Keys", "source_kms_keys")
}

// The provider cannot know which keys an existing role may use. Its ARN is unknown if the same apply creates it.
func TestPlanDoesNotWarnOfKMSKeysForAnExistingRole(t *testing.T) {
	f := newFixture(t)
	f.archiveKeys(policy.Glacier, otherKey, "app/encrypted")
	f.source.Configure(func(c *s3server.BucketConfig) { c.KMSKey = someKey })
	runner, index := f.newSession().planResource(absentResource("runner"), runnerArguments), f.newSession().planResource(absentResource("bundle_index"), indexArguments)
	for typeName, c := range map[string]struct {
		arguments, roleAttribute string
		titles                   []string
	}{
		"policy":  {buildPolicyArguments(runner, index), "job_role_arn", []string{"may not use the source's KMS key"}},
		"gateway": {buildGatewayArguments(index), "function_role_arn", []string{"may not use the source's KMS key"}},
		"restore": {
			buildRestoreArguments(runner, index) + "\nprefixes = [\"s3://source/app/\"]", "job_role_arn",
			[]string{"may not use the destination's KMS key", "may not use the objects' KMS keys"},
		},
	} {
		getWarnings := func(role string) string {
			s := f.newSession()
			return s.requireSuccess(s.planResource(absentResource(typeName), c.arguments, c.roleAttribute+" = "+role)).formatWarnings()
		}
		f.assertContains("the "+typeName+" with a managed role", getWarnings("null"), c.titles...)
		for _, role := range []string{`"arn:aws:iam::111122223333:role/existing"`, "unknown"} {
			f.assertNotContains("the "+typeName+" with the role "+role, getWarnings(role), c.titles...)
		}
	}
}

func TestOverlappingPoliciesAreRefusedIfOneDeletes(t *testing.T) {
	f := newFixture(t)
	s := f.newSession()
	base := s.policyArguments()
	const deletes, second = "delete_source = true", "name = \"second\"\nsource = \"s3://source/app/2026/\""

	s.requireSuccess(s.planResource(absentResource("policy"), base))
	s.requireSuccess(s.planResource(absentResource("policy"), base, second))
	f.assertContains("in one plan", s.planResource(absentResource("policy"), base, `name = "third"`, deletes).formatErrors(), "Policies overlap", `"app"`, `"second"`)

	applied := f.newSession().applyResource(absentResource("policy"), base, deletes)
	s = f.newSession()
	f.assertContains("with an applied policy", s.planResource(absentResource("policy"), base, second).formatErrors(), `If this plan changes or destroys "app"`)
	s.requireSuccess(s.planResource(absentResource("policy"), base, second, `source = "s3://source/other/"`, deletes))

	// A renamed policy does not overlap with itself, though Terraform plans it a second time as new.
	s = f.newSession()
	if !s.requireSuccess(s.planResource(applied, base, deletes, `name = "renamed"`)).requiresReplace {
		t.Error("a new name does not replace the policy")
	}
	s.requireSuccess(s.planResource(absentResource("policy"), base, deletes, `name = "renamed"`))

	// Nor does one that was destroyed earlier in the same apply.
	s = f.newSession()
	s.requireSuccess(s.planResource(absentResource("policy"), base, second, `source = "s3://source/other/"`))
	s.requireSuccess(s.destroyResource(applied))
	s.requireSuccess(s.planResource(absentResource("policy"), base, deletes, `name = "renamed"`))
}

func TestPlanShowsWhatASecondAccountMustAdd(t *testing.T) {
	f := newFixture(t)
	s := f.newSession()
	base := s.policyArguments()
	if actual := s.requireSuccess(s.planResource(absentResource("policy"), base, fmt.Sprintf("expected_bucket_owner = %q", f.Account))).formatAttribute("cross_account_policies"); actual != "map[]" {
		t.Errorf("one account needs %s", actual)
	}
	planned := s.requireSuccess(s.planResource(absentResource("policy"), base, fmt.Sprintf("expected_bucket_owner = \"111122223333\"\nsource_kms_keys = [%q]", someKey)))
	role := `"aws:PrincipalArn":["` + planned.formatElement("role_arns", "job") + `"]`
	f.assertContains("the bucket policy", planned.formatElement("cross_account_policies", "arn:aws:s3:::source"),
		role, "arn:aws:iam::"+f.Account+":root", "arn:aws:s3:::source/app/*", `"s3:prefix":["app/*"]`)
	f.assertContains("the key policy", planned.formatElement("cross_account_policies", someKey), role, "kms:Decrypt", `"Resource":["*"]`, "s3.us-east-1.amazonaws.com")
	f.assertNotContains("the policies", planned.formatAttribute("cross_account_policies"), ":::archive", "Delete")

	index := s.planResource(absentResource("bundle_index"), indexArguments, fmt.Sprintf("expected_bucket_owner = \"111122223333\"\narchive = \"s3://archive/%s/\"", strings.Repeat("a", 300)))
	f.assertContains("the error for a long prefix", s.planResource(absentResource("policy"), base, fmt.Sprintf("index = %q", index.formatAttribute("id"))).formatErrors(),
		"S3 limits a bucket policy to 20480", "use shorter prefixes")
}
