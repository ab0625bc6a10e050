package archiver_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/archiver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

func TestEveryReasonHasAUniqueCode(t *testing.T) {
	// These are intermediate decisions, and never an object's result.
	unstored := []string{policy.ReasonSelected, policy.ReasonTagsNotRead, policy.ReasonLogsNotChecked}
	reasonName := regexp.MustCompile(`^(Reason|Kept)[A-Z]`)
	snakeCase := regexp.MustCompile(`^[a-z]+(_[a-z]+)*$`)
	paths, _ := filepath.Glob("../policy/*.go") // The pattern is valid.
	reasonCount := 0
	for _, path := range append(paths, "reasons.go") {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			spec, isValueSpec := node.(*ast.ValueSpec)
			if !isValueSpec || !reasonName.MatchString(spec.Names[0].Name) {
				continue
			}
			reason, _ := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value) // The file compiles.
			if slices.Contains(unstored, reason) {
				continue
			}
			reasonCount++
			code := archiver.EncodeReason(reason)
			if !snakeCase.MatchString(code) || archiver.DecodeReason(code) != reason || archiver.DecodeReason(reason) != reason {
				t.Errorf("%s has the code %q, which decodes to %q: add a unique one to reasonCodes", spec.Names[0].Name, code, archiver.DecodeReason(code))
			}
		}
	}
	if reasonCount < 50 {
		t.Errorf("found %d reason constants, expected at least 50", reasonCount)
	}
}
