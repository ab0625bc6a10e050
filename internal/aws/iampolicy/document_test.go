package iampolicy

import (
	"net/url"
	"strings"
	"testing"
)

func TestDocumentsMatchAfterIAMNormalizesThem(t *testing.T) {
	document := Document{{Action: []string{"s3:GetObject", "s3:DeleteObject"}, Resource: []string{"arn:aws:s3:::b/a+b é%/*"}}}
	stored := `{"Statement": {"Resource": "arn:aws:s3:::b/a+b é%/*", "Action": ["s3:DeleteObject", "s3:GetObject"], "Effect": "Allow"}, "Version": "2012-10-17"}`
	if !document.Matches(url.PathEscape(stored)) {
		t.Error("the same document does not match")
	}
	if document.Matches(url.PathEscape(strings.Replace(stored, "a+b", "a b", 1))) {
		t.Error("another resource matches")
	}
}
