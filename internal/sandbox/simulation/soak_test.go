//go:build soak && unix

package simulation

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestSoakHistories(t *testing.T) {
	runHistories(t, soakHistoryCount, slices.Concat(commonPoints, rarePoints))
}

// TestSoakPlantedFaultsAreDetected runs the histories of TestSoakHistories against each fault until one reports it.
func TestSoakPlantedFaultsAreDetected(t *testing.T) {
	overlayPath, _ := writeOverlay(t)
	binaryPath := filepath.Join(t.TempDir(), "simulation.test")
	if output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-overlay", overlayPath, "-vet=off", "-o", binaryPath, ".").CombinedOutput(); err != nil {
		t.Fatalf("build the tests with the planted faults: %v\n%s", err, output)
	}
	runMutant := func(t *testing.T, faultName string, flags ...string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), binaryPath, append(flags, "-test.run=^TestHistories$", "-test.timeout=0", "-max-failures=1")...)
		cmd.Env = append(os.Environ(), plantedFaultVariable+"="+faultName)
		return cmd.CombinedOutput()
	}
	for _, fault := range plantedFaults {
		t.Run(fault.name, func(t *testing.T) {
			var kinds []string
			for _, kind := range fault.detectedAs {
				kinds = append(kinds, string(kind))
			}
			// A fault may also cause violations of other kinds, which must not end the search.
			output, err := runMutant(t, fault.name, fmt.Sprint("-histories=", soakHistoryCount), "-focus-first="+fault.focus.name, "-fail-on="+strings.Join(kinds, ","))
			detection := regexp.MustCompile(`seed (\d+): violation .*`).FindSubmatch(output)
			if detection == nil {
				t.Fatalf("no history reported one of %v: %v\n%.5000s", fault.detectedAs, err, output)
			}
			t.Logf("%s; %.300s", regexp.MustCompile(`\d+ of \d+ histories failed`).Find(output), detection[0])
			if output, err := runMutant(t, "", "-histories=1", "-first-seed="+string(detection[1])); err != nil {
				t.Errorf("seed %s also fails without the fault: %v\n%s", detection[1], err, output)
			}
		})
	}
}

func TestSoakRealKills(t *testing.T) {
	signalRuns(t, syscall.SIGKILL, 200)
	signalRuns(t, syscall.SIGTERM, 50)
}
