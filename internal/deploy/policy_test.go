package deploy

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

var commercialAccount = iampolicy.Account{Partition: "aws", Region: "us-east-1", ID: "111122223333"}

func newDeletingPolicy(a iampolicy.Account, source address.Address) Policy {
	runner := Runner{Name: "main"}
	runner.ImageURI = runner.BuiltInImageURI(a, "sha256:0")
	return Policy{
		Name: "app", Source: source, DeleteSource: true, Workers: 2, Retention: &policy.Retention{MaxVersions: 1},
		Runner:   runner.ID(a),
		Index:    Index{Name: "logs", Archive: "s3://archive/logs"}.ID(a),
		Schedule: "rate(1 day)",
	}
}

func TestKeysStayTextInDocuments(t *testing.T) {
	document := newDeletingPolicy(commercialAccount, `s3://source/a*?${aws:username}"é😀/`).Roles(commercialAccount).Documents()["job.source"]
	if strings.ContainsFunc(document, func(r rune) bool { return r > 0x7e }) {
		t.Errorf("the document is not ASCII: %s", document)
	}
	var parsed struct{ Statement []iampolicy.Statement }
	if err := json.Unmarshal([]byte(document), &parsed); err != nil {
		t.Fatal(err)
	}
	const pattern = `a${*}${?}${$}{aws:username}"é😀/*`
	if actual := parsed.Statement[0].Condition["StringLike"]["s3:prefix"][0]; actual != pattern {
		t.Errorf("the prefix is %s, expected %s", actual, pattern)
	}
	if actual := parsed.Statement[len(parsed.Statement)-1].Resource[0]; actual != "arn:aws:s3:::source/"+pattern {
		t.Errorf("deletes are allowed on %s", actual)
	}
}

func TestJobsWriteToTheSourceOnlyWhereTheyMustTestTheStore(t *testing.T) {
	other := commercialAccount
	other.IsThirdPartyS3 = true
	for account, expected := range map[iampolicy.Account]bool{commercialAccount: false, other: true} {
		document := newDeletingPolicy(account, "s3://source/app/").Roles(account).Documents()["job.source"]
		if actual := strings.Contains(document, "s3:Put"); actual != expected {
			t.Errorf("with %+v the job may write: %t", account, actual)
		}
	}
}

func TestEveryARNIsInTheAccountsPartition(t *testing.T) {
	china := iampolicy.Account{Partition: "aws-cn", Region: "cn-north-1", ID: "111122223333"}
	p := newDeletingPolicy(china, "s3://source/app/")
	text := iampolicy.EncodeJSON(p.Roles(china).Documents()) + iampolicy.EncodeJSON(Runner{Name: "main", ImageURI: p.Runner.Image}.Roles(china).Documents()) +
		china.SubmitJobTargetARN()
	for _, match := range regexp.MustCompile(`arn:([^:]*):`).FindAllStringSubmatch(text, -1) {
		if match[1] != "aws-cn" {
			t.Fatalf("an ARN is in %s: %s", match[1], text)
		}
	}
	if !strings.Contains(p.Runner.Image, ".amazonaws.com.cn/") || !strings.Contains(text, "ecr:cn-north-1:111122223333:repository/archiver/main") {
		t.Errorf("the image is %s, and the documents are %s", p.Runner.Image, text)
	}
}

func TestLongRoleNamesStayLegalAndDistinct(t *testing.T) {
	name := strings.Repeat("n", 48)
	observation := map[string]bool{}
	for _, region := range []string{"ap-southeast-1", "ap-southeast-2"} {
		for _, purpose := range []string{"job", "schedule"} {
			role := buildRoleName(iampolicy.Account{Region: region}, purpose, name)
			if len(role) > maxRoleName || observation[role] {
				t.Errorf("%s is too long or taken", role)
			}
			observation[role] = true
		}
	}
}

func TestAnIndexIDCarriesAnyAddress(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		prefix := rapid.StringOf(rapid.RuneFrom([]rune("a/%3A&=?#+ ;é@\n"))).Draw(t, "prefix")
		expected := Index{Name: "logs", Archive: address.S3("archive", prefix), RequesterPays: rapid.Bool().Draw(t, "pays")}.ID(commercialAccount)
		var actual IndexID
		if err := actual.UnmarshalText([]byte(expected.String())); err != nil || actual != expected || ParseNameFromID(expected.String()) != "logs" {
			t.Fatalf("%s reads back as %+v, %v", expected, actual, err)
		}
	})
}

func TestAnIDFromANewerProviderIsRefused(t *testing.T) {
	id := Index{Name: "logs", Archive: "s3://archive/"}.ID(commercialAccount).String() + "&vault=1"
	if err := new(IndexID).UnmarshalText([]byte(id)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("UnmarshalText(%s) = %v", id, err)
	}
}

func TestStatementsForAnotherAccountsTopicHaveDistinctIDs(t *testing.T) {
	p := newDeletingPolicy(commercialAccount, "s3://source/app/")
	p.Notifications.TopicARN = "arn:aws:sns:us-east-1:444455556666:events"
	var parsed struct{ Statement []iampolicy.Statement }
	if err := json.Unmarshal([]byte(p.CrossAccount(commercialAccount)[p.Notifications.TopicARN]), &parsed); err != nil {
		t.Fatal(err)
	}
	if actual := parsed.Statement; len(actual) != 2 || actual[0].Sid == actual[1].Sid {
		t.Errorf("the statements are %+v", actual)
	}
}

func TestAJobIsMeasuredWithItsQuotesEscaped(t *testing.T) {
	p := newDeletingPolicy(commercialAccount, "s3://source/app/")
	p.Select.Include = slices.Repeat([]string{"a"}, 1500) // 6,000 bytes, and 9,000 in a string
	if _, err := p.Stack(commercialAccount, ""); err == nil || !strings.Contains(err.Error(), "a job can carry") {
		t.Errorf("Stack() = %v", err)
	}
}

func TestSummarySaysWhenADirectDeleteCannotBeSeen(t *testing.T) {
	for expected, adjust := range map[string]func(*Policy){
		"cannot be seen unless the bucket has versioning": func(*Policy) {},
		"cannot be seen, since runs do not list":          func(p *Policy) { p.Inventory = "s3://reports/inventory/" },
		"finds it in the access logs": func(p *Policy) {
			p.AccessLogs = &policy.AccessLogs{Address: "s3://reports/access/"}
			p.Select.NotAccessedFor = 30 * policy.Day
		},
	} {
		p := newDeletingPolicy(commercialAccount, "s3://source/app/")
		adjust(&p)
		if summary := p.Summary(); !strings.Contains(summary, expected) {
			t.Errorf("the summary lacks %q:\n%s", expected, summary)
		}
	}
}
