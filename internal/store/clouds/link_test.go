package clouds_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/terraformproviderarchiver/terraform-provider-archiver"

func listDependencies(t *testing.T, mainPackage string) []string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", mainPackage).Output()
	if err != nil {
		t.Fatalf("go list -deps %s: %v", mainPackage, err)
	}
	return strings.Fields(string(output))
}

func TestOnlyTheRunnerLinksTheOtherClouds(t *testing.T) {
	if !slices.Contains(listDependencies(t, module+"/runner/archiver"), module+"/internal/store/clouds") {
		t.Error("the runner does not link store/clouds")
	}
	forbiddenPrefixes := []string{
		module + "/internal/store/clouds", module + "/internal/store/gcs", module + "/internal/store/azure",
		"cloud.google.com/", "google.golang.org/api", "github.com/Azure/", "github.com/AzureAD/",
	}
	for _, dependency := range listDependencies(t, module) {
		if slices.ContainsFunc(forbiddenPrefixes, func(prefix string) bool { return strings.HasPrefix(dependency, prefix) }) {
			t.Errorf("the provider links %s", dependency)
		}
	}
}
