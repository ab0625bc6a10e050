package verify

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

var deep = Options{Deep: true, Sample: 1}

func TestValidArchivePassesWithoutARetrievalOrAWrite(t *testing.T) {
	f := newFixture(t)
	for _, format := range policy.Formats() {
		f.commitAs(catalog.DraftOptions{Format: format, StorageClass: policy.DeepArchive}, "a", "b")
	}
	f.server.ResetCounts()
	report := f.runVerify(Options{})
	f.assertFindings(report.Findings)
	if report.Checked.BundleCount != 4 || report.Checked.ObjectCount != 8 || f.countRequests(s3server.RestoreObject)+f.countRequests(s3server.PutObject) > 0 {
		t.Errorf("checked %+v with %+v", report.Checked, f.server.Counts().Ops)
	}
}

func TestDamageIsFoundAndNamed(t *testing.T) {
	for name, c := range map[string]struct {
		harm     func(f *fixture, bundle, manifest string)
		expected FindingType
	}{
		"truncated bundle":   {func(f *fixture, b, _ string) { f.overwriteObject(b, f.getBody(b)[:100]) }, BundleCorrupt},
		"no bundle":          {func(f *fixture, b, _ string) { f.overwriteObject(b, bytes.Repeat([]byte("x"), len(f.getBody(b)))) }, BundleCorrupt},
		"deleted bundle":     {func(f *fixture, b, _ string) { f.bucket.Delete(b) }, BundleMissing},
		"deleted manifest":   {func(f *fixture, _, m string) { f.bucket.Delete(m) }, ManifestLost},
		"truncated manifest": {func(f *fixture, _, m string) { f.overwriteObject(m, f.getBody(m)[:500]) }, ManifestCorrupt},
		"flipped row":        {func(f *fixture, _, m string) { body := f.getBody(m); body[40] ^= 1; f.overwriteObject(m, body) }, ManifestCorrupt},
		"rotten manifest":    {func(f *fixture, _, m string) { f.flipBit(m, 40) }, ManifestCorrupt},
		"moved bundle": {func(f *fixture, b, _ string) {
			f.bucket.Update(b, func(o *s3server.Object) { o.StorageClass = string(policy.Glacier) })
		}, ClassDiffers},
		"no checksum": {func(f *fixture, b, _ string) { f.bucket.Update(b, func(o *s3server.Object) { o.Checksum = "" }) }, NoChecksum},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.commitBundle(policy.Standard, "bystander")
			b := f.commitBundle(policy.Standard, "a", "b")
			c.harm(f, f.catalog.BundleKey(b), f.catalog.ManifestKey(b.ID))
			report := f.runVerify(Options{})
			f.assertFindings(report.Findings, c.expected)
			if found := slices.Concat(report.Problems, report.Notices)[0]; found.Bundle != b.ID || !strings.Contains(found.Detail, b.ID) {
				t.Errorf("%+v does not name %s", found, b.ID)
			}
			if c.expected == BundleCorrupt {
				report = f.runVerify(deep)
				if f.assertFindings(report.Findings, BundleCorrupt); len(report.Problems[0].Objects) != 2 {
					t.Errorf("a deep check names %v", report.Problems[0].Objects)
				}
			}
		})
	}
}

func TestOnlyADeepCheckSeesBitRotAndItNamesTheObjects(t *testing.T) {
	for _, format := range policy.Formats() {
		t.Run(string(format), func(t *testing.T) {
			f := newFixture(t)
			draft := f.beginDraft(catalog.DraftOptions{Format: format, StorageClass: policy.Standard}, "hit", "erased")
			b, err := draft.Commit(t.Context())
			f.requireNoError(errors.Join(err, draft.Close(t.Context())))
			f.requireNoError(f.catalog.Erase(t.Context(), "e", []catalog.Erasure{{Address: sourceRoot + "erased", UpTo: f.server.Clock.Now()}}))
			f.assertFindings(f.runVerify(deep).Findings)

			key, at := f.catalog.BundleKey(b), draft.Rows()[1].Position
			for offset, expected := range map[int64][]address.Address{at.Start + at.Length/2: {sourceRoot + "hit"}, b.StoredBytes - 1: nil} {
				f.flipBit(key, int(offset))
				f.assertFindings(f.runVerify(Options{}).Findings)
				report := f.runVerify(deep)
				f.assertFindings(report.Findings, BundleCorrupt)
				if !slices.Equal(report.Problems[0].Objects, expected) {
					t.Errorf("byte %d: named %v, expected %v", offset, report.Problems[0].Objects, expected)
				}
				f.flipBit(key, int(offset))
			}
		})
	}
}

func TestUnfinishedAndRetiredBundlesAreNoProblem(t *testing.T) {
	f := newFixture(t)
	f.leaveUncommitted("a")
	tombstoned := f.commitBundle(policy.Standard, "b")
	f.requireNoError(f.catalog.TombstoneBundle(t.Context(), tombstoned, "expired"))
	f.bucket.Delete(f.catalog.BundleKey(tombstoned))
	f.assertFindings(f.runVerify(deep).Findings, Unfinished)
}

func TestCommitAtAnyMomentOfACheckIsNoProblem(t *testing.T) {
	for moment := int64(1); ; moment++ {
		f := newFixture(t)
		draft := f.beginDraft(catalog.DraftOptions{Format: policy.TarZst, StorageClass: policy.Standard}, "a")
		var requests atomic.Int64
		commit := sync.OnceValue(func() error {
			_, err := draft.Commit(t.Context())
			return errors.Join(err, draft.Close(t.Context()))
		})
		f.server.SetFaults(func(*s3server.Request) s3server.Fault {
			if requests.Add(1) == moment {
				_ = commit()
			}
			return s3server.Fault{}
		})
		report, tooLate := f.runVerify(Options{}), requests.Load() < moment
		f.server.SetFaults(nil)
		f.requireNoError(commit())
		if len(report.Problems) > 0 {
			t.Fatalf("commit before request %d: %+v", moment, report.Problems)
		}
		if tooLate {
			return
		}
	}
}

func TestRefusalIsAnErrorAndNotAFinding(t *testing.T) {
	f := newFixture(t)
	b := f.commitBundle(policy.Standard, "a")
	for _, key := range []string{f.catalog.BundleKey(b), f.catalog.ManifestKey(b.ID)} {
		f.server.SetFaults(func(r *s3server.Request) s3server.Fault {
			if r.Key == key {
				return s3server.Fault{Status: 403, Code: "AccessDenied"}
			}
			return s3server.Fault{}
		})
		if _, err := Run(t.Context(), f.catalog, deep); !errors.Is(err, store.ErrAccessDenied) {
			t.Errorf("%s denied: error %v", key, err)
		}
	}
}

func newOfflineFixture(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t)
	for i := range 10 {
		f.commitBundle(policy.DeepArchive, fmt.Sprint(i))
	}
	return f
}

func (f *fixture) assertDeepResult(o Options, read, retrieving, retrievals int64) {
	f.Helper()
	f.server.ResetCounts()
	report := f.runVerify(o)
	f.assertFindings(report.Findings)
	if asked := f.countRequests(s3server.RestoreObject); report.Read.BundleCount != read || report.Retrieving.BundleCount != retrieving || asked != retrievals {
		f.Fatalf("read %d, retrieving %d, asked for %d; expected %d, %d, %d", report.Read.BundleCount, report.Retrieving.BundleCount, asked, read, retrieving, retrievals)
	}
}

func TestSampleIsRetrievedOnceAndFinishedLater(t *testing.T) {
	f, o := newOfflineFixture(t), Options{Deep: true, Sample: 0.3}
	f.assertDeepResult(o, 0, 3, 3)
	f.assertDeepResult(o, 0, 3, 0)
	f.server.Clock.Advance(3 * day)
	f.assertDeepResult(o, 3, 0, 0)
}

func TestMonthlyScheduleLearnsHowLongToRetrieve(t *testing.T) {
	f, o := newOfflineFixture(t), Options{Deep: true, Sample: 0.2, Schedule: "app-logs"}
	for _, firing := range []struct{ read, retrieving, daysToNext int64 }{{0, 2, 28}, {0, 2, 31}, {2, 0, 30}, {0, 2, 31}, {2, 0, 0}} {
		f.assertDeepResult(o, firing.read, firing.retrieving, firing.retrieving)
		next := time.Duration(firing.daysToNext) * day
		if firing.read > 0 {
			next += 10 * day // The copies just read expire, so the next sample is cold whichever bundles it draws.
		}
		f.server.Clock.Advance(next)
	}
}

func TestDamageFoundBeforeARetrievalEndsIsInTheLastReport(t *testing.T) {
	f := newFixture(t)
	f.commitBundle(policy.Glacier, "cold")
	f.commitBundle(policy.Standard, "valid")
	f.flipBit(f.catalog.BundleKey(f.commitBundle(policy.Standard, "rotten")), 20)
	f.assertFindings(f.runVerify(deep).Findings, BundleCorrupt)
	f.server.Clock.Advance(day)
	report := f.runVerify(deep)
	f.assertFindings(report.Findings, BundleCorrupt)
	if report.Read.BundleCount != 2 || report.Retrieving.BundleCount != 0 {
		t.Errorf("read %+v, retrieving %+v", report.Read, report.Retrieving)
	}
}

func TestWaitOutlastsTheRetrieval(t *testing.T) {
	f := newOfflineFixture(t)
	f.server.Configure(func(o *s3server.Options) { o.RetrievalDelay = 50 * time.Millisecond })
	f.assertDeepResult(Options{Deep: true, Sample: 1, Retrieval: RetrievalOptions{Wait: true}}, 10, 0, 10)
}

func TestExpeditedOnDeepArchiveRetrievesNothing(t *testing.T) {
	f := newOfflineFixture(t)
	f.commitBundle(policy.Glacier, "could be retrieved")
	_, err := Run(t.Context(), f.catalog, Options{Deep: true, Sample: 1, Retrieval: RetrievalOptions{Tier: policy.TierExpedited}})
	if err == nil || !strings.Contains(err.Error(), "no Expedited tier") || f.countRequests(s3server.RestoreObject) > 0 {
		t.Errorf("%d retrievals, error %v", f.countRequests(s3server.RestoreObject), err)
	}
}

func TestServerSideCopyIsCheckedAndNeverRetrievedForAManifest(t *testing.T) {
	f := newFixture(t)
	object := f.server.CreateBucket("acme-logs").PutBytes("large", []byte("a large object"))
	source, _, err := f.config.Stores.Open(t.Context(), sourceRoot, store.Access{})
	f.requireNoError(err)
	draft := f.beginDraft(catalog.DraftOptions{Format: policy.Raw, StorageClass: policy.Glacier})
	row := manifest.Row{Key: object.Key, ETag: object.ETag, Size: object.Size, Attributes: &store.Attributes{}}
	b, err := draft.CommitCopy(t.Context(), source, row.Ref(), row)
	f.requireNoError(errors.Join(err, draft.Close(t.Context())))
	f.assertDeepResult(deep, 0, 1, 1)
	f.server.Clock.Advance(day)
	f.assertDeepResult(deep, 1, 0, 0)
	f.flipBit(f.catalog.BundleKey(b), 0)
	f.assertFindings(f.runVerify(deep).Findings, BundleCorrupt)

	f.server.Clock.Advance(30 * day)
	f.bucket.Delete(f.catalog.ManifestKey(b.ID))
	f.assertFindings(f.runReindex(ReindexOptions{}).Findings, ManifestLost)
}
