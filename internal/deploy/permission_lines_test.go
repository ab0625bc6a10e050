package deploy

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
)

var (
	lineWord  = regexp.MustCompile(`(?:"(?:\\.|[^"\\])*"|[^ "])+`)
	wordToken = regexp.MustCompile(`"(?:\\.|[^"\\])*"|[^"{},]+|\{`)
)

// parseValues expands a word of the form VALUE or PREFIX{VALUE,...}.
func parseValues(word string) []string {
	var prefix string
	var values []string
	for _, token := range wordToken.FindAllString(word, -1) {
		if token == "{" {
			prefix, values = strings.Join(values, ""), nil
			continue
		}
		if unquoted, err := strconv.Unquote(token); err == nil {
			token = unquoted
		}
		values = append(values, prefix+token)
	}
	return values
}

// parsePermissionLines is the inverse of Document.FormatLines, written from the grammar in the guide.
func parsePermissionLines(text string) (document iampolicy.Document) {
	for line := range strings.SplitSeq(text, "\n") {
		words := lineWord.FindAllString(line, -1)
		var s iampolicy.Statement
		if sid, hasSid := strings.CutSuffix(words[0], ":"); hasSid {
			s.Sid, words = sid, words[1:]
		}
		s.Effect, s.Action, words = words[0], parseValues(words[1]), words[2:]
		if len(words) > 0 && words[0] == "by" {
			s.Principal, words = map[string]string{words[1]: parseValues(words[2])[0]}, words[3:]
		}
		if len(words) > 0 && words[0] == "on" {
			s.Resource, words = parseValues(words[1]), words[2:]
		}
		for s.Condition = (iampolicy.Condition{}); len(words) > 0; words = words[4:] {
			if words[2] == "is" {
				words[2], words[3] = "Null", strconv.FormatBool(words[3] == "absent")
			}
			if s.Condition[words[2]] == nil {
				s.Condition[words[2]] = map[string][]string{}
			}
			s.Condition[words[2]][words[1]] = parseValues(words[3])
		}
		document = append(document, s)
	}
	return document
}

func TestPermissionLinesRebuildEveryDocument(t *testing.T) {
	fragments := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b/", "/", ":", " on ", ",", "{", "}", `"`, `\`, "*", "${x}", "\n", "é", "\u202e", "\x1b"}), 0, 6)
	rapid.Check(t, func(t *rapid.T) {
		drawAddress := func(label string) address.Address {
			bucket := rapid.SampledFrom([]string{"source", "archive"}).Draw(t, label+" bucket")
			return address.S3(bucket, strings.Join(fragments.Draw(t, label), ""))
		}
		source := drawAddress("source")
		p, r, api := newTestPolicy(source), newTestRestore(source, false), newTestAPI(source, true)
		p.Index.Address = drawAddress("archive").Dir()
		p.SourceKMSKeys = []string{"arn:aws:kms:us-east-1:111122223333:key/1", "arn:aws:kms:eu-west-1:111122223333:key/2"}
		r.Index, api.Index, r.Objects = p.Index, p.Index, []address.Address{drawAddress("object"), drawAddress("second object")}
		gateway := Gateway{Name: "app", Index: p.Index, Sources: []address.Address{source, drawAddress("second source")}, AllowDelete: true}
		for _, roles := range []Roles{
			p.Roles(commercialAccount), r.Roles(commercialAccount), api.Roles(commercialAccount), gateway.Roles(commercialAccount),
			Runner{Name: "main", ImageURI: p.Runner.Image}.Roles(commercialAccount),
		} {
			permissions := roles.FormatPermissions()
			for name, expected := range roles.Documents() {
				if actual := parsePermissionLines(permissions[name]).JSON(); actual != expected {
					t.Fatalf("the lines of %s:\n%s\nrebuild %s\nexpected %s", name, permissions[name], actual, expected)
				}
				if strings.ContainsAny(permissions[name], "\u202e\x1b") {
					t.Fatalf("the lines of %s have a control character: %q", name, permissions[name])
				}
			}
		}
	})
}
