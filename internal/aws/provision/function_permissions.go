package provision

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/lambda"
)

// permission is a statement of a function's resource policy.
type permission struct {
	Sid                  string
	Principal, Condition json.RawMessage
}

// isPublic reports whether the statement admits any principal. The global condition keys that Lambda can set, such as
// aws:SourceArn and aws:PrincipalOrgID, each restrict it.
func (p permission) isPublic() bool {
	return strings.Contains(string(p.Principal), `"*"`) && !strings.Contains(strings.ToLower(string(p.Condition)), `"aws:`)
}

// listPermissions returns the statements of the function's resource policy, or nil if it has none.
func (c *Client) listPermissions(ctx context.Context, functionName string) ([]permission, error) {
	var stored struct{ Statement []permission }
	found, err := c.lambda.GetPolicy(ctx, &lambda.GetPolicyInput{FunctionName: &functionName})
	if err == nil {
		err = json.Unmarshal([]byte(aws.ToString(found.Policy)), &stored)
	}
	if err := ignoreErrorCodes(err, resourceNotFound); err != nil {
		return nil, fmt.Errorf("read the permissions of function %s: %w", functionName, err)
	}
	return stored.Statement, nil
}

func (c *Client) removePermission(ctx context.Context, functionName, statementID string) error {
	_, err := c.lambda.RemovePermission(ctx, &lambda.RemovePermissionInput{FunctionName: &functionName, StatementId: &statementID})
	return ignoreErrorCodes(err, resourceNotFound)
}
