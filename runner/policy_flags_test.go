package runner

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

func parsePolicyFlags(t *testing.T, args ...string) (*policy.Policy, error) {
	t.Helper()
	cmd := &cobra.Command{}
	flags := addPolicyFlags(cmd)
	if err := cmd.ParseFlags(args); err != nil {
		return nil, err
	}
	return flags.buildPolicy("s3://src/app/", "s3://cold/")
}

func writePolicyFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFlagsSayWhatAPolicyFileSays(t *testing.T) {
	fromFlags, err := parsePolicyFlags(t, strings.Fields(`--min-age 30d --modified-before 2026-03-01 --include *.{a,b} --include c --exclude d
		--suffix .a,.b --min-size 1 --max-size 1MiB --tag k=v=w --tag e= --source-class standard,standard-ia
		--not-accessed-for 90d --max-reads 2 --access-logs s3://audit --ignore-reader Glue --max-log-gap 8d
		--rule {"name":"r","storage_class":"glacier_ir"} --storage-class deep-archive --format tgz --bundle-size 1GB --bundle-objects 5,000
		--group-by month --large-objects copy --large-threshold 9MB --delete-source --delete-after 1w --inspect-every-object=false
		--allow-table-files --allow-delete-marker-replication
		--max-objects 7 --priority largest --max-requests-per-second 50 --inventory s3://inv/x --noncurrent-versions
		--source-requester-pays --source-bucket-owner 111122223333 --name n`)...)
	if err != nil {
		t.Fatal(err)
	}
	fromFile, err := parsePolicyFlags(t, "--policy", writePolicyFile(t, `{
		"name": "n", "source": "s3://src/app", "requester_pays": true, "expected_bucket_owner": "111122223333",
		"inventory": "s3://inv/x", "noncurrent_versions": true,
		"select": {"min_age": "30d", "modified_before": "2026-03-01", "include": ["*.{a,b}", "c"], "exclude": ["d"], "suffixes": [".a", ".b"],
			"min_size": 1, "max_size": "1MiB", "tags": {"k": "v=w", "e": ""}, "storage_classes": ["STANDARD", "STANDARD_IA"],
			"not_accessed_for": "90d", "max_reads": 2},
		"access_logs": {"address": "s3://audit", "ignore_readers": ["Glue"], "max_gap": "8d"},
		"rules": [{"name": "r", "storage_class": "GLACIER_IR"}],
		"bundle": {"storage_class": "DEEP_ARCHIVE", "format": "tar.gz", "size": "1GB", "objects": 5000, "group_by": "month"},
		"large_objects": {"action": "copy", "threshold": "9MB"},
		"delete_source": true, "delete_after": "7d", "inspect_every_object": false,
		"allow_table_files": true, "allow_delete_marker_replication": true,
		"max_objects_per_run": 7, "priority": "largest", "max_requests_per_second": 50}`))
	if diff := cmp.Diff(fromFile, fromFlags); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestFlagsOverrideAFileAndAddToItsLists(t *testing.T) {
	file := writePolicyFile(t, `{"delete_source": true, "select": {"min_age": "1y", "exclude": ["a"]}, "bundle": {"format": "zip"}}`)
	p, err := parsePolicyFlags(t, "--delete-source=false", "--min-age", "0", "--exclude", "b", "--policy", file)
	if err != nil || p.DeleteSource || p.Select.MinAge != 0 || strings.Join(p.Select.Exclude, "") != "ab" || p.Bundle.Format != policy.Zip {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestAFileForAnotherSourceIsRefused(t *testing.T) {
	if _, err := parsePolicyFlags(t, "--policy", writePolicyFile(t, `{"source": "s3://src/tmp/"}`)); err == nil || !strings.Contains(err.Error(), "s3://src/tmp/") {
		t.Errorf("got %v", err)
	}
}

func TestEveryPolicyFieldHasAFlag(t *testing.T) {
	// Only Batch uses these.
	uncovered := slices.DeleteFunc(policy.ListFields(), func(path string) bool { return path == "workers" || path == "paused" })
	for _, c := range []struct {
		addFlags func(*cobra.Command) *policyFlags
		line     string
	}{
		{addPolicyFlags, `--min-age 30d --modified-before 2026-03-01 --include a --exclude b --suffix .a --min-size 1 --max-size 2 --tag k=v
			--source-class standard --not-accessed-for 90d --max-reads 2 --access-logs s3://audit --ignore-reader Glue --max-log-gap 8d --rule {}
			--storage-class glacier --format zip --bundle-size 1GB --bundle-objects 5 --group-by day --large-objects copy --large-threshold 9MB
			--auto-extract --object-lock governance=1y --delete-source --delete-after 1w --inspect-every-object=false --allow-table-files
			--allow-unchecked-files --allow-delete-marker-replication --max-objects 7 --priority largest --max-requests-per-second 50 --inventory s3://inv/x
			--key-list s3://lists/a --from-list /lists --noncurrent-versions --source-requester-pays --source-bucket-owner 111122223333 --name n`},
		{addRetentionFlags, `--previous-name old --source s3://src/app/ --expire-after 1y --expire-on 2030-01-01 --ttl-tag ttl
			--expire-partitions-after 1y --max-versions 2 --transition 1y=DEEP_ARCHIVE --legal-hold audit/`},
	} {
		cmd := &cobra.Command{}
		flags := c.addFlags(cmd)
		var edited policy.Policy
		if err := errors.Join(cmd.ParseFlags(strings.Fields(c.line)), flags.applyEdits(&edited)); err != nil {
			t.Fatal(err)
		}
		uncovered = slices.DeleteFunc(uncovered, func(path string) bool { return isFieldSet(reflect.ValueOf(edited), path) })
	}
	if len(uncovered) > 0 {
		t.Errorf("no flag sets %q", uncovered)
	}
}

// isFieldSet reports whether the field at a JSON path in value is not zero.
func isFieldSet(value reflect.Value, path string) bool {
	if path == "" || value.IsZero() {
		return !value.IsZero()
	}
	name, rest, _ := strings.Cut(path, ".")
	for field, fieldValue := range reflect.Indirect(value).Fields() {
		if jsonName, _, _ := strings.Cut(field.Tag.Get("json"), ","); jsonName == name {
			return isFieldSet(fieldValue, rest)
		}
	}
	return false
}
