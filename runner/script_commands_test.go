package runner

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

type scriptCommand = func(ts *testscript.TestScript, negated bool, args []string)

func listScriptCommands() map[string]scriptCommand {
	return map[string]scriptCommand{
		"exits":       newScriptCommand("exits CODE PROGRAM [ARG...]", 2, scriptExits),
		"age":         newScriptCommand("age DURATION FILE...", 2, scriptAge),
		"setmatch":    newScriptCommand("setmatch VARIABLE REGEXP", 2, scriptSetMatch),
		"sametree":    newScriptCommand("sametree DIR DIR", 2, scriptSameTree),
		"s3bucket":    newScriptCommand("s3bucket NAME...", 1, scriptMakeBuckets),
		"s3upload":    newScriptCommand("s3upload DIR s3://BUCKET/PREFIX", 2, scriptUpload),
		"s3inventory": newScriptCommand("s3inventory SOURCE-BUCKET SCHEMA CSV-FILE s3://BUCKET/REPORT/", 4, scriptInventory),
		"s3empty":     newScriptCommand("s3empty s3://BUCKET/KEY", 1, scriptPutEmptyObject),
		"s3keys":      newScriptCommand("s3keys s3://BUCKET/PREFIX", 1, scriptKeys),
		"s3metadata":  newScriptCommand("s3metadata s3://BUCKET/PREFIX", 1, scriptMetadata),
		"s3cat":       newScriptCommand("s3cat s3://BUCKET/KEY", 1, scriptCat),
		"s3advance":   newScriptCommand("s3advance DURATION", 1, scriptAdvance),
	}
}

func newScriptCommand(usage string, leastArgs int, run func(*testscript.TestScript, []string)) scriptCommand {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < leastArgs {
			ts.Fatalf("usage: %s", usage)
		}
		run(ts, args)
	}
}

func scriptExits(ts *testscript.TestScript, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, expected %s", code, args[0])
	}
}

// scriptSetMatch sets a variable to the first match in the previous command's standard output.
func scriptSetMatch(ts *testscript.TestScript, args []string) {
	match := regexp.MustCompile(args[1]).FindString(ts.ReadFile("stdout"))
	if match == "" {
		ts.Fatalf("stdout has no match for %s", args[1])
	}
	ts.Setenv(args[0], match)
}

func scriptAge(ts *testscript.TestScript, args []string) {
	age, err := policy.ParseDuration(args[0])
	ts.Check(err)
	for _, name := range args[1:] {
		ts.Check(os.Chtimes(ts.MkAbs(name), time.Time{}, time.Now().Add(-age.Std())))
	}
}

func scriptSameTree(ts *testscript.TestScript, args []string) {
	expected := readTree(ts, args[0])
	if len(expected) == 0 {
		ts.Fatalf("%s holds no file", args[0])
	}
	if diff := cmp.Diff(expected, readTree(ts, args[1])); diff != "" {
		ts.Fatalf("trees differ (-%s +%s):\n%s", args[0], args[1], diff)
	}
}

func readTree(ts *testscript.TestScript, dir string) map[string]string {
	files := map[string]string{}
	ts.Check(fs.WalkDir(os.DirFS(ts.MkAbs(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = ts.ReadFile(filepath.Join(dir, name))
		}
		return err
	}))
	return files
}
