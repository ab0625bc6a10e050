package apimodel_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/apimodel"
)

// newRequest takes a request line such as "GET /path", and headers such as "Name: value".
func newRequest(service, requestLine, body string, headers ...string) apimodel.Request {
	r := apimodel.Request{Service: service, Header: http.Header{}, Body: []byte(body)}
	r.Method, r.URI, _ = strings.Cut(requestLine, " ")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	return r
}

func newJSONRequest(service, operation, body string) apimodel.Request {
	return newRequest(service, "POST /", body, "X-Amz-Target: Service."+operation)
}

func TestValidRequestsHaveNoViolations(t *testing.T) {
	checker := apimodel.NewChecker(t)
	for _, r := range []apimodel.Request{
		newRequest("s3", "PUT /bucket/a//b%20c", "body", "If-None-Match: *", "X-Amz-Meta-Name: value", "X-Amz-Storage-Class: GLACIER"),
		newRequest("s3", "PUT /bucket/key?partNumber=1&uploadId=id", "", "X-Amz-Copy-Source: bucket/source"),
		newRequest("s3", "GET /bucket?list-type=2&prefix=&encoding-type=url", ""),
		newRequest("s3", "POST /bucket?delete", "<Delete><Object><Key>a</Key></Object><Object><Key>b</Key></Object><Quiet>true</Quiet></Delete>", "X-Amz-Checksum-Crc32: AAAAAA=="),
		newRequest("sns", "POST /", "Action=Publish&Message=m&MessageAttributes.entry.1.Name=n&MessageAttributes.entry.1.Value.DataType=String"),
		newJSONRequest("glue", "GetTable", `{"DatabaseName":"日本😀","Name":"t"}`),
		newJSONRequest("firehose", "TagDeliveryStream", `{"DeliveryStreamName":"s","Tags":[{"Key":"é"}]}`),
	} {
		checker.CheckRequest(r)
	}
}

func TestEachKindOfPlantedFaultIsAViolation(t *testing.T) {
	for expected, r := range map[string]apimodel.Request{
		"DeleteObjects.Delete.Objects[].Key is required":      newRequest("s3", "POST /bucket?delete", "<Delete><Object></Object></Delete>"),
		"DeleteObjects.Delete.Objects[] has no member Etag":   newRequest("s3", "POST /bucket?delete", "<Delete><Object><Key>a</Key><Etag>e</Etag></Object></Delete>"),
		"the root element is Remove":                          newRequest("s3", "POST /bucket?delete", "<Remove/>"),
		"GetObject has no member query parameter version":     newRequest("s3", "GET /bucket/key?version=1", ""),
		"PutObject has no member header x-amz-storageclass":   newRequest("s3", "PUT /bucket/key", "", "X-Amz-StorageClass: GLACIER"),
		"DeleteObject has no member header if-none-match":     newRequest("s3", "DELETE /bucket/key", "", "If-None-Match: *"),
		"ListObjectsV2.MaxKeys is not of type integer":        newRequest("s3", "GET /bucket?list-type=2&max-keys=many", ""),
		"ObjectLockRetainUntilDate is not of type timestamp":  newRequest("s3", "PUT /bucket/key", "", "X-Amz-Object-Lock-Retain-Until-Date: 2030-01-01"),
		"RestoreRequest.GlacierJobParameters.Tier is not one": newRequest("s3", "POST /bucket/key?restore", "<RestoreRequest><GlacierJobParameters><Tier>bulk</Tier></GlacierJobParameters></RestoreRequest>"),
		"CreateScheduleGroup.Name does not match":             newRequest("scheduler", "POST /schedule-groups/a%20b", "{}"),
		"CreateScheduleGroup.Tags[].Value is below the min":   newRequest("scheduler", "POST /schedule-groups/a", `{"Tags":[{"Key":"k","Value":""}]}`),
		"SubmitJob.jobName is not of type string":             newRequest("batch", "POST /v1/submitjob", `{"jobName":1,"jobQueue":"q","jobDefinition":"d"}`),
		"no operation has this method and URI":                newRequest("batch", "POST /v1/startjob", "{}"),
		"GetRole.RoleName is above the maximum 64":            newRequest("iam", "POST /", "Action=GetRole&RoleName="+strings.Repeat("r", 65)),
		"GetRole has no member Path":                          newRequest("iam", "POST /", "Action=GetRole&RoleName=r&Path=p"),
		"Query.Limit is below the minimum 1":                  newJSONRequest("dynamodb", "Query", `{"TableName":"index","Limit":0}`),
		"GetItem.Key.value.B is not of type blob":             newJSONRequest("dynamodb", "GetItem", `{"TableName":"index","Key":{"pk":{"B":"?"}}}`),
		"TagDeliveryStream.Tags[].Key does not match":         newJSONRequest("firehose", "TagDeliveryStream", `{"DeliveryStreamName":"s","Tags":[{"Key":"aws:k"}]}`),
		`operation "Find" does not exist`:                     newJSONRequest("dynamodb", "Find", "{}"),
	} {
		checker := apimodel.NewChecker(t)
		checker.CheckRequest(r)
		if violations := checker.TakeViolations(); len(violations) != 1 || !strings.Contains(violations[0], expected) {
			t.Errorf("violations = %q, expected %q", violations, expected)
		}
	}
}
