package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/fdlimit"
)

// The table's key attributes, both strings.
const (
	PartitionKey = "pk"
	SortKey      = "sk"
)

const (
	// headerKey sorts before every bundle's row.
	headerKey = "\theader"
	// A new table throttles at first, and a commit that gives up leaves its sources for another run.
	dynamoAttempts = 10
)

type dynamoItem = map[string]types.AttributeValue

type dynamoTable struct {
	client *dynamodb.Client
	name   *string
}

// newDynamoTableOpener returns a function that opens a DynamoDB table, with one shared client for each region.
func newDynamoTableOpener(config aws.Config) func(name, region string) Table {
	var mu sync.Mutex
	clients := map[string]*dynamodb.Client{}
	return func(name, region string) Table {
		mu.Lock()
		defer mu.Unlock()
		if clients[region] == nil {
			clients[region] = dynamodb.NewFromConfig(config, func(o *dynamodb.Options) {
				o.Region = cmp.Or(region, o.Region)
				if config.Retryer == nil {
					o.Retryer = retry.NewStandard(removeRetryQuota)
				}
				o.RetryMaxAttempts = cmp.Or(o.RetryMaxAttempts, dynamoAttempts)
				if client, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
					o.HTTPClient = client.WithTransportOptions(func(t *http.Transport) { t.MaxConnsPerHost = fdlimit.MaxIndexConnections() })
				}
			})
		}
		return dynamoTable{clients[region], &name}
	}
}

// removeRetryQuota keeps the SDK's backoff for DynamoDB, without the quota that fails a client after 100 throttled requests.
func removeRetryQuota(o *retry.StandardOptions) {
	o.RateLimiter = ratelimit.None
	o.BaseDelay = 25 * time.Millisecond
}

func newStringValue(value string) types.AttributeValue {
	return &types.AttributeValueMemberS{Value: value}
}

// getStringValue returns "" for a DynamoDB attribute that is not a string.
func getStringValue(value types.AttributeValue) string {
	if s, ok := value.(*types.AttributeValueMemberS); ok {
		return s.Value
	}
	return ""
}

func newItemKey(partition, sortKey string) dynamoItem {
	return dynamoItem{PartitionKey: newStringValue(partition), SortKey: newStringValue(sortKey)}
}

func (t dynamoTable) Header(ctx context.Context, partition string) (TableHeader, error) {
	out, err := t.client.GetItem(ctx, &dynamodb.GetItemInput{TableName: t.name, Key: newItemKey(partition, headerKey), ConsistentRead: aws.Bool(true)})
	if err != nil {
		return TableHeader{}, classifyDynamoError(err)
	}
	header := TableHeader{Complete: out.Item["filled"] != nil}
	if depths, ok := out.Item["depths"].(*types.AttributeValueMemberNS); ok {
		for _, number := range depths.Value {
			depth, err := strconv.Atoi(number)
			if err != nil || depth < 0 {
				return TableHeader{}, fmt.Errorf("its header holds the depth %q: recreate the table", number)
			}
			header.Depths = append(header.Depths, depth)
		}
	}
	return header, nil
}

// updateHeader applies the expression update, with value as :value, to the partition's header, and returns the new item.
func (t dynamoTable) updateHeader(ctx context.Context, partition, update string, condition *string, value types.AttributeValue) (dynamoItem, error) {
	out, err := t.client.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName:                 t.name,
		Key:                       newItemKey(partition, headerKey),
		UpdateExpression:          &update,
		ConditionExpression:       condition,
		ExpressionAttributeValues: dynamoItem{":value": value},
		ReturnValues:              types.ReturnValueAllNew,
	})
	if err != nil {
		return nil, classifyDynamoError(err)
	}
	return out.Attributes, nil
}

func (t dynamoTable) AddDepths(ctx context.Context, partition string, depths []int) error {
	numbers := make([]string, len(depths))
	for i, depth := range depths {
		numbers[i] = strconv.Itoa(depth)
	}
	_, err := t.updateHeader(ctx, partition, "ADD depths :value", nil, &types.AttributeValueMemberNS{Value: numbers})
	return err
}

func (t dynamoTable) Epoch(ctx context.Context, partition, fresh string) (string, error) {
	header, err := t.updateHeader(ctx, partition, "SET incarnation = if_not_exists(incarnation, :value)", nil, newStringValue(fresh))
	return getStringValue(header["incarnation"]), err
}

func (t dynamoTable) MarkComplete(ctx context.Context, partition, incarnation string) error {
	_, err := t.updateHeader(ctx, partition, "SET filled = :value", aws.String("incarnation = :value"), newStringValue(incarnation))
	if _, recreated := errors.AsType[*types.ConditionalCheckFailedException](err); recreated {
		return errors.New("it was recreated while it was being filled: run `archiver reindex` again")
	}
	return err
}

func (t dynamoTable) Put(ctx context.Context, partition, sortKey string, bundle *Bundle) error {
	data, err := json.Marshal(bundle)
	if err != nil {
		return err
	}
	row := newItemKey(partition, sortKey)
	row["bundle"] = newStringValue(string(data))
	_, err = t.client.PutItem(ctx, &dynamodb.PutItemInput{TableName: t.name, Item: row})
	return classifyDynamoError(err)
}

func (t dynamoTable) Delete(ctx context.Context, partition, sortKey string) error {
	_, err := t.client.DeleteItem(ctx, &dynamodb.DeleteItemInput{TableName: t.name, Key: newItemKey(partition, sortKey)})
	return classifyDynamoError(err)
}

func (t dynamoTable) Query(ctx context.Context, partition, from, through string) ([]*Bundle, error) {
	pages := dynamodb.NewQueryPaginator(t.client, &dynamodb.QueryInput{
		TableName:                 t.name,
		ConsistentRead:            aws.Bool(true),
		KeyConditionExpression:    aws.String(PartitionKey + " = :partition AND " + SortKey + " BETWEEN :low AND :high"),
		ExpressionAttributeValues: dynamoItem{":partition": newStringValue(partition), ":low": newStringValue(from), ":high": newStringValue(through)},
	})
	var bundles []*Bundle
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, classifyDynamoError(err)
		}
		for _, row := range page.Items {
			bundle := new(Bundle)
			if json.Unmarshal([]byte(getStringValue(row["bundle"])), bundle) != nil || !idPattern.MatchString(bundle.ID) {
				return nil, fmt.Errorf("its row %q is damaged: delete the row and run `archiver reindex`", getStringValue(row[SortKey]))
			}
			bundles = append(bundles, bundle)
		}
	}
	return bundles, nil
}

// classifyDynamoError converts a missing table or denied access to ErrNoTable, and returns other errors unchanged.
func classifyDynamoError(err error) error {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		switch api.ErrorCode() {
		case "ResourceNotFoundException":
			return fmt.Errorf("%w: it does not exist", ErrNoTable)
		case "AccessDeniedException":
			return fmt.Errorf("%w: %s", ErrNoTable, api.ErrorMessage())
		}
	}
	return err
}
