package access

import (
	"strings"
	"testing"
)

func parseTestDocument(t *testing.T, statements string) *Document {
	t.Helper()
	d, err := Parse(`{"Version":"2012-10-17","Statement":[` + statements + `]}`)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestRoleAllowsOnlyWhatItsDocumentsSay(t *testing.T) {
	role := Role{Policies: []*Document{parseTestDocument(t, `
		{"Effect":"Allow","Action":["s3:Get*"],"Resource":["b/logs/*","b/a${*}${?}${$}/*","b/${aws:username}/*"]},
		{"Effect":"Deny","Action":"s3:GetObject","Resource":"b/logs/secret"},
		{"Effect":"Allow","Action":"s3:ListBucket","Resource":"b","Condition":{"StringLike":{"s3:prefix":"logs/*"}}},
		{"Effect":"Allow","Action":"s3:ListBucket","Resource":"c","Condition":{"StringEqualsIfExists":{"s3:prefix":"x*"}}},
		{"Effect":"Allow","Action":"s3:ListBucket","Resource":"d","Condition":{"Null":{"s3:prefix":"true"}}}`)}}
	prefix := func(p string) map[string]string { return map[string]string{"s3:prefix": p} }
	for _, c := range []struct {
		need    Need
		allowed bool
	}{
		{Need{"s3:getobject", "b/logs/a\nb", nil}, true},
		{Need{"s3:PutObject", "b/logs/a", nil}, false},
		{Need{"s3:GetObject", "b/Logs/a", nil}, false},
		{Need{"s3:GetObject", "b/logs/secret", nil}, false},
		{Need{"s3:GetObject", "b/a*?$/k", nil}, true},
		{Need{"s3:GetObject", "b/axy$/k", nil}, false},
		{Need{"s3:GetObject", "b/${aws:username}/k", nil}, false},
		{Need{"s3:ListBucket", "b", prefix("logs/2026")}, true},
		{Need{"s3:ListBucket", "b", prefix("other/")}, false},
		{Need{"s3:ListBucket", "b", nil}, false},
		{Need{"s3:ListBucket", "c", nil}, true},
		{Need{"s3:ListBucket", "c", prefix("xy")}, false},
		{Need{"s3:ListBucket", "d", nil}, true},
		{Need{"s3:ListBucket", "d", prefix("")}, false},
	} {
		if got := len(role.Allowing(c.need)) > 0; got != c.allowed {
			t.Errorf("%q allowed = %v", c.need, got)
		}
	}

	role.Boundary = parseTestDocument(t, `{"Effect":"Allow","Action":"s3:List*","Resource":"*"}`)
	if role.Allowing(Need{"s3:GetObject", "b/logs/a", nil}) != nil || role.Allowing(Need{"s3:ListBucket", "c", nil}) == nil {
		t.Error("the boundary is not what limits the role")
	}
}

func TestParseRejectsWhatItCannotEvaluate(t *testing.T) {
	for statement, problem := range map[string]string{
		`{"Effect":"Allow","NotAction":"s3:*","Resource":"*"}`:                                "NotAction",
		`{"Effect":"allow","Action":"s3:*","Resource":"*"}`:                                   "effect",
		`{"Effect":"Allow","Action":"s3:*","Resource":[]}`:                                    "resource",
		`{"Effect":"Allow","Action":"s3:*","Resource":"*","Condition":{"Alike":{"a":["b"]}}}`: "Alike",
	} {
		if _, err := Parse(`{"Statement":` + statement + `}`); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("Parse(%s) = %v, expected %q", statement, err, problem)
		}
	}
}
