package deploy

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/iampolicy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/provision"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
)

// Index is the configuration of an archiver_bundle_index: an archive's address, DynamoDB table and Glue tables.
type Index struct {
	Name                string          `json:"name"`
	Archive             address.Address `json:"archive"`
	ExpectedBucketOwner string          `json:"expected_bucket_owner,omitempty"`
	RequesterPays       bool            `json:"requester_pays"`
	KMSKey              string          `json:"kms_key,omitempty"`
	PreviousKMSKeys     []string        `json:"previous_kms_keys,omitempty"`

	TableKMSKey         string         `json:"table_kms_key,omitempty"`
	DeletionProtection  bool           `json:"deletion_protection"`
	PointInTimeRecovery bool           `json:"point_in_time_recovery"`
	Catalog             *GlueCatalog   `json:"catalog,omitempty"`
	Tags                provision.Tags `json:"tags_all"`
}

// GlueCatalog says where the archive's tables for Athena go.
type GlueCatalog struct {
	Database string `json:"glue_database"`
}

// TableName returns the name of the DynamoDB table.
func (i Index) TableName() string { return "archiver-" + i.Name }

// ID returns the index's id, which is known at plan time.
func (i Index) ID(a iampolicy.Account) IndexID {
	return IndexID{
		Name: i.Name, Address: i.Archive.Dir(), Table: a.ARN("dynamodb", "table/"+i.TableName()),
		KMSKey: i.KMSKey, PreviousKMSKeys: strings.Join(i.PreviousKMSKeys, ","), TableKMSKey: i.TableKMSKey,
		ExpectedBucketOwner: i.ExpectedBucketOwner, RequesterPays: i.RequesterPays,
	}
}

// Stack returns the index's resources. A destroy detaches the archive before it deletes the table, so the archive stays
// readable.
func (i Index) Stack(a iampolicy.Account) provision.Stack {
	indexTable := provision.Table{
		PartitionKey: catalog.PartitionKey, SortKey: catalog.SortKey,
		Name: i.TableName(), KMSKey: i.TableKMSKey, DeletionProtection: i.DeletionProtection, PointInTimeRecovery: i.PointInTimeRecovery,
		Tags: i.Tags.WithSettings(i.ListSettings()),
	}
	stack := provision.Stack{indexTable, tableAttachment{i.ID(a)}}
	for _, table := range i.buildGlueTables() {
		stack = append(stack, table.GlueTable)
	}
	return append(stack, provision.TableProtection{Table: indexTable})
}

// maxTagValue is DynamoDB's limit.
const maxTagValue = 256

// ListSettings returns the settings that an import reads from the table's tags. The archive's prefix is encoded in
// base64 and split, since a tag value has a limited length and character set.
func (i Index) ListSettings() map[string]string {
	settings := map[string]string{
		"bucket": i.Archive.Bucket(), "owner": i.ExpectedBucketOwner, "kms_key": i.KMSKey,
	}
	if i.Catalog != nil {
		settings["glue_database"] = i.Catalog.Database
	}
	if i.RequesterPays {
		settings["requester_pays"] = "true"
	}
	for n, key := range i.PreviousKMSKeys {
		settings["previous_kms_key."+strconv.Itoa(n)] = key
	}
	encoded := base64.StdEncoding.AppendEncode(nil, []byte(i.Archive.Key()))
	for n, piece := range slices.Collect(slices.Chunk(encoded, maxTagValue)) {
		settings["prefix_base64."+strconv.Itoa(n)] = string(piece)
	}
	return settings
}

// FindIndex reads an index's settings back from AWS.
func FindIndex(ctx context.Context, c *provision.Client, name string) (Index, error) {
	i := Index{Name: name}
	live, err := c.FindTable(ctx, i.TableName())
	if err != nil {
		return i, err
	}
	tags := live.Tags
	prefix, err := base64.StdEncoding.DecodeString(strings.Join(tags.GetSettingList("prefix_base64"), ""))
	if err != nil || tags.GetSetting("bucket") == "" {
		return i, fmt.Errorf("an index was %w: the tags of %s do not name an archive, so this provider did not make it", provision.ErrNotFound, live)
	}
	i.Archive = address.S3(tags.GetSetting("bucket"), string(prefix))
	i.ExpectedBucketOwner, i.RequesterPays = tags.GetSetting("owner"), tags.GetSetting("requester_pays") != ""
	i.KMSKey, i.PreviousKMSKeys = tags.GetSetting("kms_key"), tags.GetSettingList("previous_kms_key")
	i.TableKMSKey, i.DeletionProtection, i.PointInTimeRecovery = live.KMSKey, live.DeletionProtection, live.PointInTimeRecovery
	if database := tags.GetSetting("glue_database"); database != "" {
		i.Catalog = &GlueCatalog{Database: database}
	}
	i.Tags = c.FilterUserTags(tags)
	return i, nil
}
