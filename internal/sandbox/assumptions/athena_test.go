package assumptions_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/athena"
	"github.com/aws/aws-sdk-go-v2/service/athena/schemas"
	"github.com/aws/aws-sdk-go-v2/service/athena/types"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	gluetypes "github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/aws/smithy-go/transport/http/protocol/awsjson"
	"github.com/parquet-go/parquet-go"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/provision"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/deploy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const (
	// columnsQuery reads two columns of format 1, and a scalar and a map of format 2, from the partitions up to a date.
	columnsQuery = `SELECT key, size, acl_owner, acl IS NULL FROM probe_manifests WHERE archived_on <= '%s' ORDER BY key`
	// The partition of completeDate has only a file with every column.
	completeDate, incompleteDate = "2026-01-01", "2026-01-02"
)

var errQueryFailed = errors.New("the query failed")

// encodeManifests returns Parquet files by their keys in an archive.
func encodeManifests() map[string][]byte {
	summary := manifest.Summary{ID: "bundle", Format: policy.Tar, Root: "s3://source/"}
	newRows := func(key string, size int64, owner string) []manifest.Row {
		return []manifest.Row{{Object: store.Object{Key: key, Size: size}, Attributes: &store.Attributes{ACL: store.ACL{Owner: owner}}}}
	}
	// Format 2 only appends columns, so it takes a third file to tell a match by name from a match by index.
	type reorderedRecord struct {
		Size int64  `parquet:"size"`
		Key  string `parquet:"key"`
	}
	var reordered bytes.Buffer
	must(0, parquet.Write(&reordered, []reorderedRecord{{3, "reordered"}}))
	return map[string][]byte{
		"manifests/archived_on=" + completeDate + "/2.parquet":   must(must(manifest.Encode(summary, newRows("format2", 2, "owner"))).Bytes()),
		"manifests/archived_on=" + incompleteDate + "/1.parquet": must(must(manifest.EncodeFormat1(summary, newRows("format1", 1, ""))).Bytes()),
		"manifests/archived_on=" + incompleteDate + "/3.parquet": reordered.Bytes(),
	}
}

// checkManifestColumns queries the files of encodeManifests with runQuery, which returns each row as comma-separated values.
func checkManifestColumns(runQuery func(query string) ([]string, error)) error {
	expected := []string{"format1,1,NULL,true", "format2,2,owner,false", "reordered,3,NULL,true"}
	if rows := must(runQuery(fmt.Sprintf(columnsQuery, completeDate))); !slices.Equal(rows, expected[1:2]) {
		return fmt.Errorf("a manifest with every column returned the rows %q", rows)
	}
	rows, err := runQuery(fmt.Sprintf(columnsQuery, incompleteDate))
	if errors.Is(err, errQueryFailed) {
		return newRefutation("%v", err)
	}
	if !slices.Equal(must(rows, err), expected) {
		return newRefutation("the query returned %q; expected %q", rows, expected)
	}
	return nil
}

// probeAthenaColumns queries the Glue table that archiver_bundle_index creates.
func probeAthenaColumns(a *account) error {
	bucket := a.createBucket()
	for key, content := range encodeManifests() {
		a.putObject(bucket, key, string(content))
	}
	client, database := glue.NewFromConfig(a.config), strings.ReplaceAll(a.name, "-", "_")
	must(client.CreateDatabase(a.ctx, &glue.CreateDatabaseInput{DatabaseInput: &gluetypes.DatabaseInput{Name: &database}}))
	a.addCleanup("Glue database "+database, func(ctx context.Context) error {
		return getError(client.DeleteDatabase(ctx, &glue.DeleteDatabaseInput{Name: &database})) // Glue deletes its tables too.
	})
	index := deploy.Index{Name: "probe", Archive: address.Address("s3://" + *bucket + "/"), Catalog: &deploy.GlueCatalog{Database: database}}
	provisioner := must(provision.Connect(a.ctx, a.config))
	for _, resource := range index.Stack(iampolicy.Account{}) {
		if table, isGlueTable := resource.(provision.GlueTable); isGlueTable {
			must(0, table.Create(a.ctx, provisioner))
		}
	}
	return checkManifestColumns(func(query string) ([]string, error) {
		return a.runAthenaQuery(database, "s3://"+*bucket+"/results/", query)
	})
}

// runAthenaQuery uses the workgroup "primary". It returns errQueryFailed if a retry would fail too.
func (a *account) runAthenaQuery(database, outputLocation, query string) (rows []string, err error) {
	// The SDK defaults to REST-JSON. botocore's model, against which the sandbox validates requests, has only JSON 1.1.
	client := athena.NewFromConfig(a.config, func(o *athena.Options) { o.Protocol = awsjson.New11(schemas.AmazonAthena) })
	id := must(client.StartQueryExecution(a.ctx, &athena.StartQueryExecutionInput{
		QueryString: &query, QueryExecutionContext: &types.QueryExecutionContext{Database: &database},
		ResultConfiguration: &types.ResultConfiguration{OutputLocation: &outputLocation},
	})).QueryExecutionId
	var status *types.QueryExecutionStatus
	a.waitUntil(10*time.Minute, func() bool {
		status = must(client.GetQueryExecution(a.ctx, &athena.GetQueryExecutionInput{QueryExecutionId: id})).QueryExecution.Status
		return status.State != types.QueryExecutionStateQueued && status.State != types.QueryExecutionStateRunning
	})
	if status.State == types.QueryExecutionStateFailed && status.AthenaError != nil && !status.AthenaError.Retryable {
		return nil, fmt.Errorf("%w: %s", errQueryFailed, aws.ToString(status.StateChangeReason))
	}
	if status.State != types.QueryExecutionStateSucceeded {
		return nil, fmt.Errorf("query %s is %s: %s", *id, status.State, aws.ToString(status.StateChangeReason))
	}
	for _, row := range must(client.GetQueryResults(a.ctx, &athena.GetQueryResultsInput{QueryExecutionId: id})).ResultSet.Rows {
		var values []string
		for _, datum := range row.Data {
			values = append(values, *cmp.Or(datum.VarCharValue, new("NULL")))
		}
		rows = append(rows, strings.Join(values, ","))
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("the result of query %s lacks the row of column names", *id)
	}
	return rows[1:], nil
}
