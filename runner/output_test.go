package runner

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestControlCharactersInKeysAreEscapedInEveryOutput(t *testing.T) {
	const name = "a\x1b[2Jb\u009b31mc\u202ed\\e\"f"
	f := newCommandFixture(t)
	f.writeFile("tree/"+name, "content")
	var outputs []string
	for _, line := range []string{
		"scan tree lists", "archive tree vault --dry-run --json", "archive tree vault --from-list lists --report archived.jsonl", "ls vault --json",
		"restore vault --prefix tree --to back --report restored.jsonl",
	} {
		stdout, stderr := f.runCommand(exitDone, line)
		outputs = append(outputs, stdout, stderr)
	}
	f.assertMatches(outputs[6], regexp.QuoteMeta(`a\u001b[2Jb\u009b31mc\u202ed\\e\"f`))
	for _, path := range []string{"lists/list-00001.csv", "archived.jsonl", "restored.jsonl"} {
		f.assertMatches(f.readFile(path), `\\u009b31mc\\u202ed`)
		outputs = append(outputs, f.readFile(path))
	}
	for _, output := range outputs {
		if strings.ContainsAny(output, "\x1b\u009b\u202e") {
			t.Errorf("unescaped output: %q", output)
		}
	}
	f.assertMatches(f.readFile("back/"+name), `^content$`)
}

func TestVerboseShowsDebugLogsWithoutCredentials(t *testing.T) {
	f := newCommandFixture(t)
	f.s3.CreateBucket("cold")
	f.putOldObject("src", "a", []byte("a"))
	_, stderr := f.runCommand(exitDone, "archive s3://src/ s3://cold/ --delete-source --verbose")
	f.assertMatches(stderr, `^\[DEBUG\] .*commit`, `^\[DEBUG\] .*delet`)
	if strings.Contains(stderr, "Signature") || strings.Contains(stderr, "Credential") || strings.Contains(stderr, os.Getenv("AWS_SECRET_ACCESS_KEY")) {
		t.Errorf("the log has a credential:\n%s", stderr)
	}
	f.putOldObject("src", "b", []byte("b"))
	if _, stderr := f.runCommand(exitDone, "archive s3://src/ s3://cold/ --delete-source"); stderr != "" {
		t.Errorf("without --verbose, stderr = %q", stderr)
	}
}
