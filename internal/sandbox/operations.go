package sandbox

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/access"
)

// batchOperations are identified by their paths, which are their names in lower case.
var batchOperations = []string{
	"CreateComputeEnvironment", "DescribeComputeEnvironments", "UpdateComputeEnvironment", "DeleteComputeEnvironment",
	"CreateJobQueue", "DescribeJobQueues", "UpdateJobQueue", "DeleteJobQueue",
	"RegisterJobDefinition", "DescribeJobDefinitions", "DeregisterJobDefinition",
	"SubmitJob", "DescribeJobs", "ListJobs", "CancelJob", "TerminateJob",
}

var restOperations = []struct{ service, method, path, name string }{
	{"scheduler", "POST", "/schedules/*", "CreateSchedule"},
	{"scheduler", "GET", "/schedules/*", "GetSchedule"},
	{"scheduler", "PUT", "/schedules/*", "UpdateSchedule"},
	{"scheduler", "DELETE", "/schedules/*", "DeleteSchedule"},
	{"scheduler", "GET", "/schedules", "ListSchedules"},
	{"scheduler", "POST", "/schedule-groups/*", "CreateScheduleGroup"},
	{"scheduler", "GET", "/schedule-groups/*", "GetScheduleGroup"},
	{"scheduler", "DELETE", "/schedule-groups/*", "DeleteScheduleGroup"},
	{"lambda", "POST", "/*/functions", "CreateFunction"},
	{"lambda", "GET", "/*/functions/*", "GetFunction"},
	{"lambda", "DELETE", "/*/functions/*", "DeleteFunction"},
	{"lambda", "PUT", "/*/functions/*/code", "UpdateFunctionCode"},
	{"lambda", "PUT", "/*/functions/*/configuration", "UpdateFunctionConfiguration"},
	{"lambda", "POST", "/*/functions/*/policy", "AddPermission"},
	{"lambda", "POST", "/*/functions/*/invocations", "Invoke"},
	{"lambda", "POST", "/*/functions/*/url", "CreateFunctionUrlConfig"},
	{"lambda", "GET", "/*/functions/*/url", "GetFunctionUrlConfig"},
	{"lambda", "PUT", "/*/functions/*/url", "UpdateFunctionUrlConfig"},
	{"apigateway", "POST", "/v2/apis", "CreateApi"},
	{"apigateway", "GET", "/v2/apis", "GetApis"},
	{"apigateway", "GET", "/v2/apis/*", "GetApi"},
	{"apigateway", "PATCH", "/v2/apis/*", "UpdateApi"},
	{"apigateway", "PATCH", "/v2/apis/*/stages/*", "UpdateStage"},
}

var tagOperations = map[string]string{"GET": "ListTagsForResource", "POST": "TagResource", "DELETE": "UntagResource"}

// getRESTOperation names an operation by its method and path. One that the sandbox has no
// rule for reads as in "Get /v2/apis/x/routes", so that reads still begin with Get.
func getRESTOperation(service, method, urlPath string) string {
	if strings.Contains(urlPath, "/tags/") {
		return tagOperations[method]
	}
	for _, name := range batchOperations {
		if service == "batch" && strings.EqualFold(name, path.Base(urlPath)) {
			return name
		}
	}
	for _, op := range restOperations {
		if matches, _ := path.Match(op.path, strings.TrimSuffix(urlPath, "/")); matches && op.service == service && op.method == method {
			return op.name
		}
	}
	return method[:1] + strings.ToLower(method[1:]) + " " + urlPath
}

// getRequiredPermissions returns the permissions that a call requires. An action with no rule here is evaluated against the resource "*".
func (c *call) getRequiredPermissions() []access.Need {
	var in struct {
		TableName, IndexName, Namespace, GroupName, JobID, LogGroupName, LogStreamName string
		RequestItems                                                                   map[string]json.RawMessage
		Target                                                                         struct{ RoleArn string }
	}
	_ = c.decodeBody(&in) // a body that is not JSON names none of these
	on := func(resource string) access.Need { return access.Need{Action: c.action, Resource: resource} }
	own := func(resource string) access.Need { return on(c.moto.ARN(c.sent.Service, resource)) }

	switch {
	case c.action == "sts:GetCallerIdentity", c.action == "batch:SubmitJob": // anyone may ask who they are; submit judges a job
		return nil
	case in.IndexName != "":
		return []access.Need{own("table/" + getResourceName(in.TableName) + "/index/" + in.IndexName)}
	case in.TableName != "":
		return []access.Need{own("table/" + getResourceName(in.TableName))}
	case len(in.RequestItems) > 0:
		var needs []access.Need
		for _, table := range slices.Sorted(maps.Keys(in.RequestItems)) {
			needs = append(needs, own("table/"+getResourceName(table)))
		}
		return needs
	case c.form.Has("TopicArn"):
		return []access.Need{on(c.form.Get("TopicArn"))}
	case c.action == "cloudwatch:PutMetricData":
		return []access.Need{{Action: c.action, Resource: "*", Context: map[string]string{"cloudwatch:namespace": in.Namespace}}}
	case in.JobID != "":
		return []access.Need{own("job/" + in.JobID)}
	case in.LogGroupName != "":
		return []access.Need{own("log-group:" + in.LogGroupName + ":log-stream:" + in.LogStreamName)}
	case strings.HasPrefix(c.URL.Path, "/schedules/"):
		needs := []access.Need{own("schedule/" + groupOrDefault(in.GroupName+c.URL.Query().Get("groupName")) + "/" + path.Base(c.URL.Path))}
		if role := in.Target.RoleArn; role != "" {
			needs = append(needs, access.Need{Action: "iam:PassRole", Resource: role, Context: map[string]string{"iam:passedtoservice": schedulerService}})
		}
		return needs
	}
	if needs := c.getDeploymentPermissions(); needs != nil {
		return needs
	}
	return []access.Need{on("*")}
}

// getResourceName returns the name in an ARN, and a name as it is.
func getResourceName(nameOrARN string) string { return path.Base(nameOrARN) }
