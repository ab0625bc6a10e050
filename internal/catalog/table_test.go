package catalog_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"pgregory.net/rapid"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func generateUnusualKeys() *rapid.Generator[string] {
	piece := rapid.SampledFrom([]string{"a", "b", "/", "\x01", "\x1f", " ", "é", "è", "\uFFFD", "\U0010FFFF", strings.Repeat("x", 299)})
	return rapid.Map(rapid.SliceOfN(piece, 1, 5), func(pieces []string) string { return strings.Join(pieces, "") }).
		Filter(func(key string) bool { return len(key) <= address.MaxKeyBytes })
}

func TestReadersFindExactlyWhatWasCommitted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture(t, rapid.SampledFrom([]string{"index", "index", ""}).Draw(t, "table"))
		c := f.openWithCompleteTable()
		versions := map[string]int{}
		for i, keys := range rapid.SliceOfN(rapid.SliceOfNDistinct(generateUnusualKeys(), 1, 3, rapid.ID), 1, 6).Draw(t, "bundles") {
			f.commitBundle(c, fmt.Sprint(i), keys...)
			for _, key := range keys {
				versions[key]++
			}
		}
		keys := slices.Sorted(maps.Keys(versions))
		for _, probe := range append(rapid.SliceOfN(generateUnusualKeys(), 2, 2).Draw(t, "probes"), keys...) {
			if actual := len(f.lookUpKey(c, probe)); actual != versions[probe] {
				t.Fatalf("%q has %d versions, expected %d", probe, actual, versions[probe])
			}
			prefix := string([]rune(probe)[:len([]rune(probe))/2])
			var expected []string
			for _, key := range keys {
				if strings.HasPrefix(key, prefix) {
					expected = append(expected, fmt.Sprintf("%s %d", key, versions[key]))
				}
			}
			if actual := f.scanKeys(c, prefix); !slices.Equal(actual, expected) {
				t.Fatalf("under %q: got %q, expected %q", prefix, actual, expected)
			}
		}
	})
}

func TestLookupReadsFewRowsOfALargeIndex(t *testing.T) {
	f := newFixture(t, "index")
	c := f.openWithCompleteTable()
	for day := range 336 {
		date := fmt.Sprintf("2026/%02d/%02d/", day/28+1, day%28+1)
		f.commitBundle(c, "x", date+"a", date+"z")
	}
	f.archiveBucket.Delete(indexRootKey) // Readers use the table only without a key index.
	c = f.openCatalog()
	before := f.table.RowsRead()
	f.s3.ResetCounts()
	if len(f.lookUpKey(c, "2026/07/14/z")) != 1 {
		t.Fatal("the key was not found")
	}
	if rows, requests := f.table.RowsRead()-before, f.s3.Counts().Total().Requests; rows != 1 || requests > 6 {
		t.Errorf("the lookup read %d rows and made %d requests to S3, expected 1 and at most 6", rows, requests)
	}
}

func TestScanMergesLargeOverlappingBundles(t *testing.T) {
	f := newFixture(t, "")
	c := f.openCatalog()
	const bundles, each = 70, 4200 // Enough that a cursor holds less than a row group.
	for b := range bundles {
		keys := make([]string, each)
		for i := range keys {
			keys[i] = fmt.Sprintf("%07d", i*bundles+b)
		}
		f.commitBundle(c, "", keys...)
	}
	actual := f.scanKeys(c, "")
	if len(actual) != bundles*each || !slices.IsSorted(actual) || len(slices.Compact(actual)) != bundles*each {
		t.Errorf("the scan gave %d keys, expected %d distinct ones in order", len(actual), bundles*each)
	}
}

func TestARecreatedTableHidesNothing(t *testing.T) {
	f := newFixture(t, "index")
	c := f.openWithCompleteTable()
	f.commitBundle(c, "1", "a")

	f.table.Drop()
	f.assertScan(c, "a 1")
	if _, err := f.fillDraft(c, "2", "b").Commit(t.Context()); !errors.Is(err, catalog.ErrNoTable) {
		t.Fatalf("a commit without its table: %v", err)
	}

	f.table.Create()
	f.commitBundle(c, "3", "c")
	f.assertScan(c, "a 1", "b 1", "c 1")
	c = f.openWithCompleteTable()
	if complete, err := c.IsTableComplete(t.Context()); !complete || err != nil {
		t.Fatalf("after a reindex the table is incomplete: %v", err)
	}
	f.assertScan(c, "a 1", "b 1", "c 1")
}

func TestATableRecreatedDuringAReindexIsNotTrusted(t *testing.T) {
	f := newFixture(t, "index")
	c := f.openCatalog()
	f.commitBundle(c, "1", "a")
	calls := 0
	f.table.Around = func(_ context.Context, call func() error) error {
		if calls++; calls == 5 { // The last one, which marks the table complete.
			f.table.Drop()
			f.table.Create()
		}
		return call()
	}
	if _, err := c.RebuildTable(t.Context()); err == nil {
		t.Fatal("the reindex succeeded")
	}
	f.assertScan(c, "a 1")
}

func TestAWriterFromBeforeTheTableWasAttachedStillIndexes(t *testing.T) {
	f := newFixture(t, "")
	early := f.fillDraft(f.openCatalog(), "1", "a")
	f.config.Archive.Table = "index"
	c := f.openWithCompleteTable()
	_, err := early.Commit(t.Context())
	f.requireNoError(err)
	f.requireNoError(early.Close(t.Context()))
	f.assertScan(c, "a 1")
}

func TestRowsFromAnEarlierAttachmentAreNotTrusted(t *testing.T) {
	f := newFixture(t, "index")
	f.requireNoError(f.openWithCompleteTable().DetachTable(t.Context()))
	f.config.Archive.Table = ""
	f.commitBundle(f.openCatalog(), "1", "a")
	f.config.Archive.Table = "index"
	f.assertScan(f.openCatalog(), "a 1")
}

func TestDynamoDBHoldsTheIndex(t *testing.T) {
	config := sandbox.Full(t).Config()
	f := newFixture(t, "index")
	f.config.AWS, f.config.Tables = config, nil
	if _, err := f.openCatalog().RebuildTable(t.Context()); !errors.Is(err, catalog.ErrNoTable) {
		t.Fatalf("a reindex before the table exists: %v", err)
	}
	_, err := dynamodb.NewFromConfig(config).CreateTable(t.Context(), &dynamodb.CreateTableInput{
		TableName: aws.String("index"), BillingMode: types.BillingModePayPerRequest,
		KeySchema: []types.KeySchemaElement{
			{AttributeName: aws.String(catalog.PartitionKey), KeyType: types.KeyTypeHash},
			{AttributeName: aws.String(catalog.SortKey), KeyType: types.KeyTypeRange},
		},
		AttributeDefinitions: []types.AttributeDefinition{
			{AttributeName: aws.String(catalog.PartitionKey), AttributeType: types.ScalarAttributeTypeS},
			{AttributeName: aws.String(catalog.SortKey), AttributeType: types.ScalarAttributeTypeS},
		},
	})
	f.requireNoError(err)
	c := f.openCatalog()
	f.commitBundle(c, "1", "a/1", "a/é")
	c = f.openWithCompleteTable()
	long := strings.Repeat("k", address.MaxKeyBytes)
	gone := f.commitBundle(c, "2", long)
	f.commitBundle(c, "3", "a/1", "z\x10")
	f.assertScan(c, "a/1 2", "a/é 1", long+" 1", "z\x10 1")
	if len(f.lookUpKey(c, "a/1")) != 2 || len(f.lookUpKey(c, long)) != 1 {
		t.Error("a lookup missed a version")
	}

	f.archiveBucket.Delete(c.BundleKey(gone))
	f.archiveBucket.Delete(c.ManifestKey(gone.ID))
	if result, err := c.RebuildTable(t.Context()); err != nil || result.Removed != 1 {
		t.Fatalf("Reindex() = %+v, %v, expected one row removed", result, err)
	}
	f.assertScan(c, "a/1 2", "a/é 1", "z\x10 1")
}
