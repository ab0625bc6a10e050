package iamsim_test

import (
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/access"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/iamsim"
)

func parseDocument(t *testing.T, statements string) *access.Document {
	t.Helper()
	document, err := access.Parse(`{"Version":"2012-10-17","Statement":[` + statements + `]}`)
	if err != nil {
		t.Fatal(err)
	}
	return document
}

func newRole(t *testing.T, statements string) *access.Role {
	return &access.Role{ARN: "arn:aws:iam::111122223333:role/job", Policies: []*access.Document{parseDocument(t, statements)}}
}

func TestEveryInvertedDecisionIsAProblem(t *testing.T) {
	const table = "arn:aws:dynamodb:us-east-1:111122223333:table/"
	const key = "arn:aws:kms:us-east-1:111122223333:key/id"
	role := newRole(t, `
		{"Effect":"Allow","Action":"s3:PutObject","Resource":"arn:aws:s3:::b/a${*}/*","Condition":{"Null":{"s3:if-none-match":"false"}}},
		{"Effect":"Deny","Action":"s3:PutObject","Resource":"arn:aws:s3:::b/a${*}/holds"},
		{"Effect":"Allow","Action":"s3:ListBucket","Resource":"arn:aws:s3:::b","Condition":{"StringLike":{"s3:prefix":"logs/*"}}},
		{"Effect":"Allow","Action":"kms:Decrypt","Resource":"`+key+`","Condition":{"StringEquals":{"kms:ViaService":"s3.us-east-1.amazonaws.com"}}},
		{"Effect":"Allow","Action":"dynamodb:GetItem","Resource":"`+table+`index"}`)
	ifAbsent := map[string]string{"s3:if-none-match": "*"}
	for _, c := range []struct {
		action, resource string
		context          map[string]string
		isAllowed        bool
	}{
		{"s3:PutObject", "arn:aws:s3:::b/a*/line\nbreak", ifAbsent, true},
		{"s3:PutObject", "arn:aws:s3:::b/a*/key", nil, false},
		{"s3:PutObject", "arn:aws:s3:::b/a*/holds", ifAbsent, false},
		{"s3:PutObject", "arn:aws:s3:::b/ab/key", ifAbsent, false},
		{"s3:PutObject", "arn:aws:s3:::b/*", ifAbsent, false},
		{"s3:ListBucket", "arn:aws:s3:::b", map[string]string{"s3:prefix": "logs/a\nb"}, true},
		{"s3:ListBucket", "arn:aws:s3:::b", nil, false},
		{"kms:Decrypt", key, map[string]string{"kms:viaservice": "s3.us-east-1.amazonaws.com"}, true},
		{"kms:Decrypt", key, nil, false},
		{"dynamodb:GetItem", table + "index", nil, true},
		{"dynamodb:GetItem", table + "other", nil, false},
	} {
		checker := iamsim.NewChecker(t)
		need := access.Need{Action: c.action, Resource: c.resource, Context: c.context}
		checker.RecordDecision(role, need, !c.isAllowed)
		if problems := checker.TakeProblems(); len(problems) != 1 {
			t.Errorf("%q with the inverted decision: problems = %q, expected one", need, problems)
		}
		checker.RecordDecision(role, need, c.isAllowed)
	}
}

func TestInvertedTrustDecisionIsAProblem(t *testing.T) {
	role := &access.Role{ARN: "arn:aws:iam::111122223333:role/job", Trust: parseDocument(t, `{"Effect":"Allow","Action":"sts:AssumeRole",
		"Principal":{"Service":"ecs-tasks.amazonaws.com"},"Condition":{"StringEquals":{"aws:SourceAccount":"111122223333"}}}`)}
	checker := iamsim.NewChecker(t)
	for account, isAllowed := range map[string]bool{"111122223333": true, "444455556666": false} {
		for _, recorded := range []bool{true, false} {
			checker.RecordTrustDecision(role, "ecs-tasks.amazonaws.com", map[string]string{"aws:sourceaccount": account}, recorded)
			if problems := checker.TakeProblems(); (len(problems) == 0) != (recorded == isAllowed) {
				t.Errorf("source account %s recorded as %t: problems = %q", account, recorded, problems)
			}
		}
	}
}

func TestPlantedFaultsInDocumentsAreProblems(t *testing.T) {
	for statement, expected := range map[string]string{
		`"Action":"s3:GetObjectTags","Resource":"*"`:                                          "action s3:GetObjectTags does not exist",
		`"Action":["s3:GetObject","s3:ListBucket"],"Resource":"arn:aws:s3:::bucket"`:          "action s3:GetObject accepts none",
		`"Action":"sns:Publish","Resource":["*","arn:aws:sqs:us-east-1:111122223333:queue"]`:  "queue fits no action",
		`"Action":"s3:GetObject","Resource":"*","Condition":{"StringLike":{"s3:prefix":"a"}}`: "s3:prefix does not apply to action s3:GetObject",
	} {
		checker := iamsim.NewChecker(t)
		checker.RecordRole(newRole(t, `{"Effect":"Allow",`+statement+`}`))
		if problems := strings.Join(checker.TakeProblems(), "\n"); !strings.Contains(problems, expected) {
			t.Errorf("%s: problems = %q, expected %q", statement, problems, expected)
		}
	}
}
