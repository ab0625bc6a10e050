package verify

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

func TestManifestsAreRebuiltByteForByteAfterARetrieval(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(policy.Glacier, "bystander")
	originals := map[string][]byte{}
	for i, format := range policy.Formats() {
		key := f.catalog.ManifestKey(f.commitAs(catalog.DraftOptions{Format: format, StorageClass: policy.Glacier}, "b", "a").ID)
		if originals[key] = f.getBody(key); i%2 == 0 {
			f.bucket.Delete(key)
		} else {
			f.overwriteObject(key, []byte("damaged"))
		}
	}
	f.bucket.Delete("logs/archive.json")
	if repair := f.runReindex(ReindexOptions{}); repair.Retrieving.BundleCount != 4 || f.countRequests(s3server.RestoreObject) != 4 {
		t.Fatalf("%+v after %d retrievals", repair, f.countRequests(s3server.RestoreObject))
	}
	f.server.Clock.Advance(day)
	if repair := f.runReindex(ReindexOptions{}); repair.Rebuilt.ObjectCount != 8 || repair.Retrieving.BundleCount != 0 {
		t.Fatalf("%+v", repair)
	}
	for key, original := range originals {
		if !bytes.Equal(f.getBody(key), original) {
			t.Errorf("%s differs from the original", key)
		}
	}
}

func TestReindexResurrectsNothing(t *testing.T) {
	f := newFixture(t)
	f.leaveUncommitted("uncommitted")
	tombstoned, retiredMeanwhile := f.commitBundle(policy.Standard, "a"), f.commitBundle(policy.Standard, "b")
	f.requireNoError(f.catalog.TombstoneBundle(t.Context(), tombstoned, "erased"))
	f.bucket.Delete(f.catalog.ManifestKey(tombstoned.ID))
	f.bucket.Delete(f.catalog.ManifestKey(retiredMeanwhile.ID))
	other := f.catalog
	f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
		if r.Op == s3server.GetObject && r.Key == other.BundleKey(retiredMeanwhile) {
			if err := other.TombstoneBundle(t.Context(), retiredMeanwhile, "erased"); err != nil {
				t.Error(err)
			}
		}
		return s3server.Fault{}
	})
	f.assertFindings(f.runReindex(ReindexOptions{}).Findings)
	if manifests := f.bucket.Keys("logs/manifests/"); len(manifests) > 0 {
		t.Errorf("stored %v", manifests)
	}
}

func TestManifestIsNotRebuiltFromWhatIsNotItsBundle(t *testing.T) {
	for name, content := range map[string]func(own, other []byte) []byte{
		"truncated":   func(own, _ []byte) []byte { return own[:len(own)-100] },
		"flipped bit": func(own, _ []byte) []byte { own[len(own)-200] ^= 1; return own },
		"no bundle":   func(_, _ []byte) []byte { return []byte("hello") },
		"another":     func(_, other []byte) []byte { return other },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			other, b := f.commitBundle(policy.Standard, "other"), f.commitBundle(policy.Standard, "a")
			key := f.catalog.BundleKey(b)
			f.overwriteObject(key, content(f.getBody(key), f.getBody(f.catalog.BundleKey(other))))
			f.bucket.Delete(f.catalog.ManifestKey(b.ID))
			repair := f.runReindex(ReindexOptions{})
			f.assertFindings(repair.Findings, ManifestLost)
			if !strings.Contains(repair.Problems[0].Detail, key) || len(f.bucket.Keys("logs/manifests/")) != 1 {
				t.Errorf("%+v left %v", repair.Problems, f.bucket.Keys("logs/manifests/"))
			}
		})
	}
}

func TestAutoExtractBundleHasNothingToRebuildFrom(t *testing.T) {
	f := newFixture(t)
	b := f.commitAs(catalog.DraftOptions{Format: policy.Tar, StorageClass: policy.Standard, AutoExtract: true}, "a")
	f.bucket.Delete(f.catalog.ManifestKey(b.ID))
	f.assertFindings(f.runReindex(ReindexOptions{}).Findings, ManifestLost)
}

func TestReindexMakesNoArchiveAtAMistypedAddress(t *testing.T) {
	f := newFixture(t)
	f.bucket.PutBytes("web/bundles/app.js", nil)
	f.config.Archive.Address = "s3://acme-archive/web/"
	if _, err := Reindex(t.Context(), f.config, ReindexOptions{}); !errors.Is(err, catalog.ErrNoArchive) || len(f.bucket.Keys("web/")) != 1 {
		t.Errorf("error %v, left %v", err, f.bucket.Keys("web/"))
	}
}

func TestTableIsAttachedCheckedRepairedAndDetached(t *testing.T) {
	sb := sandbox.Full(t)
	f, db, table := newFixtureOn(t, sb.S3, sb.Config()), dynamodb.NewFromConfig(sb.Config()), aws.String("index")
	create := func() {
		_, err := db.CreateTable(t.Context(), &dynamodb.CreateTableInput{
			TableName: table, BillingMode: types.BillingModePayPerRequest,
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
	}
	drop := func() {
		_, err := db.DeleteTable(t.Context(), &dynamodb.DeleteTableInput{TableName: table})
		f.requireNoError(err)
	}
	unindexed, misdescribed := f.commitBundle(policy.Standard, "a"), f.commitBundle(policy.Standard, "b")

	f.config.Archive.Table = *table
	_, err := Reindex(t.Context(), f.config, ReindexOptions{})
	if f.reopenCatalog(); !errors.Is(err, catalog.ErrNoTable) || f.catalog.TableName() != "" {
		t.Fatalf("a missing table: error %v, attached %q", err, f.catalog.TableName())
	}
	create()
	if repair := f.runReindex(ReindexOptions{}); repair.Written != 2 || repair.Table != *table {
		t.Fatalf("%+v", repair)
	}
	f.config.Archive.Table = ""
	f.assertFindings(f.runVerify(Options{}).Findings)

	rows, err := db.Scan(t.Context(), &dynamodb.ScanInput{TableName: table})
	f.requireNoError(err)
	rowOf := func(b *catalog.Bundle) map[string]types.AttributeValue {
		return rows.Items[slices.IndexFunc(rows.Items, func(row map[string]types.AttributeValue) bool {
			return strings.HasSuffix(row[catalog.SortKey].(*types.AttributeValueMemberS).Value, b.ID)
		})]
	}
	deleted, changed := rowOf(unindexed), rowOf(misdescribed)
	delete(deleted, "bundle")
	description := changed["bundle"].(*types.AttributeValueMemberS)
	description.Value = strings.Replace(description.Value, `"objects":1`, `"objects":7`, 1)
	_, deleteErr := db.DeleteItem(t.Context(), &dynamodb.DeleteItemInput{TableName: table, Key: deleted})
	_, putErr := db.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: table, Item: changed})
	f.requireNoError(errors.Join(deleteErr, putErr))
	f.assertFindings(f.runVerify(Options{}).Findings, IndexWrong, IndexWrong)
	f.runReindex(ReindexOptions{})
	f.assertFindings(f.runVerify(Options{}).Findings)

	// The row remembers the checksum, so losing the manifest does not make a changed bundle pass.
	key := f.catalog.BundleKey(misdescribed)
	f.overwriteObject(key, append(f.getBody(key), f.getBody(key)...))
	f.bucket.Delete(f.catalog.ManifestKey(misdescribed.ID))
	f.assertFindings(f.runReindex(ReindexOptions{}).Findings)
	f.assertFindings(f.runVerify(Options{}).Findings, BundleCorrupt)
	f.bucket.Delete(key)
	f.bucket.Delete(f.catalog.ManifestKey(misdescribed.ID))
	f.assertFindings(f.runVerify(Options{}).Findings, ManifestLost)
	f.assertFindings(f.runReindex(ReindexOptions{}).Findings, ManifestLost)
	f.assertFindings(f.runVerify(Options{}).Findings)

	drop()
	create()
	f.assertFindings(f.runVerify(Options{}).Findings, IndexIncomplete)
	drop()
	f.assertFindings(f.runVerify(Options{}).Findings, IndexWrong)
	f.runReindex(ReindexOptions{Detach: true})
	f.assertFindings(f.runVerify(Options{}).Findings)
}

// archiveSame commits the very same objects each time that it is given their keys.
func (f *fixture) archiveSame(keys ...string) *catalog.Bundle {
	f.Helper()
	f.server.Clock.Advance(day)
	draft := f.beginDraft(catalog.DraftOptions{Format: policy.Tar, StorageClass: policy.Standard})
	for _, key := range keys {
		f.requireNoError(draft.Add(manifest.Row{
			Key: key, ETag: key, Size: 1, LastModified: time.Unix(1.7e9, 0), ObservedAt: f.server.Clock.Now(), Attributes: &store.Attributes{},
		}, strings.NewReader(key)))
	}
	b, err := draft.Commit(f.Context())
	f.requireNoError(errors.Join(err, draft.Close(f.Context())))
	return b
}

func TestAReindexThatDiesAtAnyRequestRetiresNoLastCopy(t *testing.T) {
	for survived, finished := int64(0), false; !finished; survived++ {
		f := newFixture(t)
		for _, key := range []string{"a", "b"} {
			f.bucket.Delete(f.catalog.BundleKey(f.archiveSame(key)))
		}
		damaged, valid := f.archiveSame("c"), f.archiveSame("a", "b")
		f.overwriteObject(f.catalog.BundleKey(damaged), []byte("damaged"))
		ctx, die := context.WithCancel(t.Context())
		var sent atomic.Int64
		f.server.SetFaults(func(*s3server.Request) s3server.Fault {
			if sent.Add(1) <= survived {
				return s3server.Fault{}
			}
			die()
			return s3server.Fault{Drop: true}
		})
		_, err := Reindex(ctx, f.config, ReindexOptions{})
		finished = err == nil
		die()
		f.server.SetFaults(nil)

		f.runReindex(ReindexOptions{})
		tombstones, err := f.catalog.ReadTombstones(t.Context())
		f.requireNoError(err)
		if len(tombstones.Bundles) != 2 || tombstones.IsBundleTombstoned(damaged.ID) || tombstones.IsBundleTombstoned(valid.ID) {
			t.Fatalf("after %d requests and another reindex, these are retired: %v", survived, tombstones.Bundles)
		}
	}
}

func TestALostBundleIsRetiredOnlyOnceAllItsObjectsAreStoredAgain(t *testing.T) {
	f := newFixture(t)
	archive := f.archiveSame
	f.bucket.Delete(f.catalog.BundleKey(archive("a", "b")))
	archive("a")
	f.overwriteObject(f.catalog.BundleKey(archive("b")), []byte("damaged"))
	f.commitBundle(policy.Standard, "b") // Another version.
	if repair := f.runReindex(ReindexOptions{}); repair.Tombstoned.BundleCount != 0 {
		t.Fatalf("retired %+v while no valid bundle holds b", repair.Tombstoned)
	}
	archive("b")
	if repair := f.runReindex(ReindexOptions{}); repair.Tombstoned.BundleCount != 2 {
		t.Errorf("retired %+v", repair.Tombstoned)
	}
	f.assertFindings(f.runVerify(Options{}).Findings)
}

func TestReindexNeedsNoAccessToValidBundles(t *testing.T) {
	f := newFixture(t)
	key := f.catalog.BundleKey(f.commitBundle(policy.Standard, "a"))
	f.server.SetFaults(func(r *s3server.Request) (fault s3server.Fault) {
		if r.Key == key {
			fault.Status, fault.Code = http.StatusForbidden, "AccessDenied"
		}
		return fault
	})
	if repair := f.runReindex(ReindexOptions{}); repair.Tombstoned.BundleCount != 0 {
		t.Errorf("retired %+v", repair.Tombstoned)
	}
}
