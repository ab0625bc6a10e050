package estimate

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

func measureSource(t *testing.T, server *s3server.Server, p *policy.Policy, o MeasureOptions) *SourceStats {
	t.Helper()
	stats, err := MeasureSource(t.Context(), opener.New(server.Config(), opener.Options{}), p, o)
	if err != nil {
		t.Fatal(err)
	}
	return stats
}

func TestMeasureSourceCountsTheSelectionAndWritesNothing(t *testing.T) {
	server := s3server.New()
	src, old := server.CreateBucket("src"), server.Clock.Now().Add(-10*24*time.Hour-time.Hour)
	for key, size := range map[string]int{"app/a/1": 10, "app/a/2": 20, "app/b/1": 200_000, "app/big": 2_000_000, "app/x.tmp": 1, "other": 1} {
		src.Put(s3server.Object{Key: key, Body: make([]byte, size), LastModified: old, KMSKey: "key"})
	}
	src.Put(s3server.Object{Key: "app/a/ia", Body: make([]byte, 5), LastModified: old, StorageClass: "STANDARD_IA", Tags: map[string]string{"t": "1"}})
	src.Put(s3server.Object{Key: "app/a/cold", LastModified: old, StorageClass: "GLACIER"})
	src.PutBytes("app/a/new", nil)
	p := parsePolicy(t, `"select":{"min_age":"1d","exclude":["*.tmp"]},"bundle":{"group_by":"prefix"},"large_objects":{"threshold":"1MB","action":"copy"}`)
	actual := measureSource(t, server, p, MeasureOptions{})
	expected := &SourceStats{
		SeenCount: 8, IsListed: true,
		Categories: []Category{
			{CategoryKey{policy.Standard, policy.Glacier, false}, pricing.ObjectStats{ObjectCount: 2, ByteCount: 2_200_000}, 0},
			{CategoryKey{policy.Standard, policy.Glacier, true}, pricing.ObjectStats{ObjectCount: 2, ByteCount: 30}, 0},
			{CategoryKey{policy.StandardIA, policy.Glacier, true}, pricing.ObjectStats{ObjectCount: 1, ByteCount: 5}, float64(pricing.MinBillableBytes) * pricing.ToMonths(19*policy.Day.Std())},
		},
		BundleCounts: map[policy.StorageClass]int64{policy.Glacier: 3},
		CopiedBytes:  map[policy.StorageClass]int64{policy.Glacier: 2_000_000},
		Sample:       Sample{ObjectCount: 4, TaggedFraction: .25, EncryptedFraction: .75, CompressionRatio: actual.Sample.CompressionRatio, ManifestRowBytes: actual.Sample.ManifestRowBytes},
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
	if ops := server.Counts().Ops; ops[s3server.PutObject].Requests+ops[s3server.DeleteObjects].Requests > 0 {
		t.Errorf("the survey sent %v", ops)
	}
	if items := fmt.Sprint(Compare(pricing.DefaultPrices(), actual, p, Scenario{}).Bundling.OnceItems); !strings.Contains(items, "KMS") || !strings.Contains(items, "early deletion") {
		t.Errorf("bundling costs %s", items)
	}
}

func TestLimitedListingIsADeterministicLowerBound(t *testing.T) {
	server := s3server.New()
	src := server.CreateBucket("src")
	for i := range 4000 {
		src.PutBytes(fmt.Sprintf("app/%05d", i), fmt.Append(nil, i))
	}
	p := parsePolicy(t, "")
	first := measureSource(t, server, p, MeasureOptions{MaxObjects: 150, InOrder: true})
	if lists := server.Counts().Ops[s3server.ListObjectsV2].Requests; lists > 2 {
		t.Errorf("%d listings for 150 objects", lists)
	}
	server.Clock.Advance(time.Hour)
	if diff := cmp.Diff(first, measureSource(t, server, p, MeasureOptions{MaxObjects: 150, InOrder: true})); diff != "" {
		t.Error(diff)
	}
	if e := Compare(pricing.DefaultPrices(), first, p, Scenario{}); !e.LowerBound || e.ObjectCount != 150 || !strings.Contains(e.Notes[0], "lower bound") {
		t.Errorf("Estimate() = %+v", e)
	}
	if whole := measureSource(t, server, p, MeasureOptions{MaxObjects: 4000, NoSample: true}); whole.IsPartial || whole.SeenCount != 4000 {
		t.Errorf("a limit that all objects fit gave %+v", whole)
	}
}

func TestTheSampleWeighsObjectsByTheirBytes(t *testing.T) {
	server := s3server.New()
	src, noise := server.CreateBucket("src"), make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	src.PutBytes("app/video", noise)
	for i := range 256 {
		src.PutBytes(fmt.Sprintf("app/%03d", i), make([]byte, 32<<10))
	}
	assertNear(t, "the stored share", measureSource(t, server, parsePolicy(t, ""), MeasureOptions{}).Sample.CompressionRatio, .5, .05)
}
