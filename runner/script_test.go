package runner

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"archiver":           func() { os.Exit(Main()) },
		"panicking-archiver": func() { os.Exit(runProcess(runPanicking)) },
	})
}

// TestScripts runs testdata/script/*.txtar; listScriptCommands lists what they can use besides testscript's own commands.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		Cmds:                listScriptCommands(),
		RequireExplicitExec: true,
		Setup:               startS3,
	})
}
