package provision

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/lambda"
)

// FunctionConcurrency is a function's reserved concurrency, which is also its limit.
type FunctionConcurrency struct {
	FunctionName string
	Limit        int32
}

func (l FunctionConcurrency) String() string {
	return "reserved concurrency of Lambda function " + l.FunctionName
}

// Create implements Resource.
func (l FunctionConcurrency) Create(ctx context.Context, c *Client) error {
	return retryUntilPropagated(ctx, isLambdaNotReady, func() error {
		_, err := c.lambda.PutFunctionConcurrency(ctx, &lambda.PutFunctionConcurrencyInput{FunctionName: &l.FunctionName, ReservedConcurrentExecutions: &l.Limit})
		return err
	})
}

// Observe implements Resource.
func (l FunctionConcurrency) Observe(ctx context.Context, c *Client) (Observation, error) {
	live, err := c.lambda.GetFunctionConcurrency(ctx, &lambda.GetFunctionConcurrencyInput{FunctionName: &l.FunctionName})
	if err != nil || live.ReservedConcurrentExecutions == nil {
		return Observation{}, ignoreErrorCodes(err, resourceNotFound)
	}
	observation := Observation{Exists: true}
	observation.AddDifferences(func(ctx context.Context) error { return l.Create(ctx, c) },
		DiffField("the limit", *live.ReservedConcurrentExecutions, l.Limit))
	return observation, nil
}

// Remove implements Resource.
func (l FunctionConcurrency) Remove(ctx context.Context, c *Client) error {
	_, err := c.lambda.DeleteFunctionConcurrency(ctx, &lambda.DeleteFunctionConcurrencyInput{FunctionName: &l.FunctionName})
	return ignoreErrorCodes(err, resourceNotFound)
}
