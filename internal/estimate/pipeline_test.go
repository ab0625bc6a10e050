package estimate_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/estimate"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

// putLogs stores JSON logs of 4 KiB on average.
func putLogs(bucket *s3server.Bucket, count int) {
	random, written := rand.New(rand.NewPCG(1, 2)), time.Now().Add(-48*time.Hour)
	for i := range count {
		var body []byte
		for size := random.IntN(8 << 10); len(body) < size; {
			body = fmt.Appendf(body, `{"time":%d,"level":"info","request":"%016x","path":"/api/orders/%d","status":200,"agent":"storefront/4.2.1"}`+"\n",
				1_790_000_000+i, random.Uint64(), random.IntN(1000))
		}
		bucket.Put(s3server.Object{Key: fmt.Sprintf("app/2026/03/%02d/%06d.json", i/1000, i), Body: body, LastModified: written})
	}
}

// priceCountedRequests prices the server's own counts, apart from the code under test.
func priceCountedRequests(counts s3server.Counts) (perThousand float64) {
	for op, count := range counts.Ops {
		switch op {
		case s3server.DeleteObject, s3server.DeleteObjects:
		case s3server.PutObject, s3server.CreateMultipartUpload, s3server.UploadPart, s3server.CompleteMultipartUpload,
			s3server.ListObjectsV2, s3server.ListObjectVersions, s3server.ListMultipartUploads, s3server.ListObjectAnnotations:
			perThousand += .005 * float64(count.Requests)
		default:
			perThousand += .0004 * float64(count.Requests)
		}
	}
	return (perThousand + (.03-.005)*float64(counts.Created["GLACIER"])) / 1000
}

// The standard work at a tenth of its size, where a run's fixed costs weigh more; make bench checks it at full size.
func TestTheEstimateIsWithinTenPercentOfWhatARunCosts(t *testing.T) {
	runInEachMode(t, compareEstimateWithRun)
}

// runInEachMode gives test a source bucket and a policy for each inspection mode, with ACLs disabled and enabled.
func runInEachMode(t *testing.T, test func(*testing.T, *s3server.Server, *policy.Policy)) {
	for everyObject, objectCount := range map[bool]int{true: 2000, false: 20_000} {
		for _, ownership := range []string{s3server.OwnerEnforced, "ObjectWriter"} {
			t.Run(fmt.Sprintf("inspect_every_object=%t,%s", everyObject, ownership), func(t *testing.T) {
				server := s3server.New()
				server.CreateBucket("cold")
				source := server.CreateBucket("src")
				source.Configure(func(c *s3server.BucketConfig) { c.Ownership = ownership })
				putLogs(source, objectCount)
				test(t, server, new(policy.Policy{Source: "s3://src/app/", DeleteSource: true, InspectEveryObject: &everyObject}.WithDefaults()))
			})
		}
	}
}

func compareEstimateWithRun(t *testing.T, server *s3server.Server, p *policy.Policy) {
	cold := server.Bucket("cold")
	p.Bundle.Size = 20 * policy.MB
	stores, prices := opener.New(server.Config(), opener.Options{}), pricing.DefaultPrices()
	stats, err := estimate.MeasureSource(t.Context(), stores, p, estimate.MeasureOptions{})
	if err != nil {
		t.Fatal(err)
	}
	e := estimate.Compare(prices, stats, p, estimate.Scenario{})
	otherMode := *p
	otherMode.InspectEveryObject = new(!p.InspectsEveryObject())
	onceByMode := map[bool]pricing.Dollars{true: e.Inspection.OnceEveryObject, false: e.Inspection.OnceSampled}
	otherOnce := estimate.Compare(prices, stats, &otherMode, estimate.Scenario{}).Bundling.Once
	if onceByMode[p.InspectsEveryObject()] != e.Bundling.Once || math.Abs(float64(onceByMode[otherMode.InspectsEveryObject()]-otherOnce)) > 1e-9 {
		t.Errorf("inspection = %+v, expected %s in this mode and %s in the other", e.Inspection, e.Bundling.Once, otherOnce)
	}

	server.ResetCounts()
	report := runOnce(t, server, p)
	if report.Archived != e.ObjectCount {
		t.Fatalf("archived %d of %d objects", report.Archived, e.ObjectCount)
	}

	requests := e.Bundling.Once
	for _, item := range e.Bundling.OnceItems {
		if item.Name == "compute" {
			requests -= item.Dollars
		}
	}
	bundles, bundleBytes := cold.Usage("bundles/")
	_, manifestBytes := cold.Usage("manifests/")
	monthly := (.0036*float64(bundleBytes+bundles*32<<10) + .023*float64(manifestBytes+bundles*8<<10)) / (1 << 30)
	for what, pair := range map[string][2]float64{
		"requests":            {float64(requests), priceCountedRequests(server.Counts())},
		"stored bytes":        {float64(e.StoredBytes), float64(bundleBytes + manifestBytes)},
		"the monthly cost":    {float64(e.Bundling.Monthly), monthly},
		"the reported saving": {float64(e.Nothing.Monthly - e.Bundling.Monthly), float64(report.MonthlySaving)},
	} {
		t.Logf("%s: estimated %.4g, counted %.4g", what, pair[0], pair[1])
		if !(math.Abs(pair[0]/pair[1]-1) <= .1) {
			t.Errorf("the estimate of %s is more than 10%% off", what)
		}
	}
}

func runOnce(t *testing.T, server *s3server.Server, p *policy.Policy) coordinator.Report {
	t.Helper()
	job := policy.Job{Policy: p, Archive: policy.Archive{Address: "s3://cold/"}}
	runner := coordinator.New(coordinator.Config{Stores: opener.New(server.Config(), opener.Options{}), Prices: pricing.DefaultPrices(), Job: job})
	defer runner.Close()
	report, err := runner.RunLocally(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestTheEstimateCountsTheRunThatDeletesAfterAGracePeriod(t *testing.T) {
	runInEachMode(t, compareEstimateWithDelayedDeletion)
}

func compareEstimateWithDelayedDeletion(t *testing.T, server *s3server.Server, p *policy.Policy) {
	p.DeleteAfter = policy.Day
	stats, err := estimate.MeasureSource(t.Context(), opener.New(server.Config(), opener.Options{}), p, estimate.MeasureOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var estimated float64
	for _, item := range estimate.Compare(pricing.DefaultPrices(), stats, p, estimate.Scenario{}).Bundling.OnceItems {
		if item.Name != "compute" {
			estimated += float64(item.Dollars)
		}
	}
	server.ResetCounts()
	runOnce(t, server, p)
	server.Clock.Advance(2 * policy.Day.Std())
	runOnce(t, server, p)
	counted := priceCountedRequests(server.Counts())
	t.Logf("estimated $%.4f, counted $%.4f", estimated, counted)
	if math.Abs(estimated-counted) > counted/10 {
		t.Errorf("the estimate is more than 10%% off; the requests were %v", server.Counts().Ops)
	}
}

func TestARunsReportPricesReadsByTheirClass(t *testing.T) {
	server := s3server.New()
	server.CreateBucket("cold")
	source := server.CreateBucket("src")
	for i := range 1000 {
		source.Put(s3server.Object{Key: fmt.Sprint(i), StorageClass: "GLACIER_IR", LastModified: time.Now().Add(-time.Hour)})
	}
	// A thousand reads cost a cent there.
	if actual := runOnce(t, server, new(policy.Policy{Source: "s3://src/"}.WithDefaults())).RequestCost; actual < .01 || actual > .011 {
		t.Errorf("the requests cost %s", actual)
	}
}

func TestMinimumDurationCountsFromTheLifecycleTransition(t *testing.T) {
	server := s3server.New()
	source := server.CreateBucket("src")
	source.Put(s3server.Object{Key: "a", Body: make([]byte, 1<<20), StorageClass: "GLACIER_IR", LastModified: time.Now().Add(-120*24*time.Hour + time.Hour)})
	p := new(policy.Policy{Source: "s3://src/", DeleteSource: true}.WithDefaults())
	// The object is 120 days old, and GLACIER_IR bills 90 days from its transition.
	for rule, expectedMonths := range map[string]float64{
		"<Transition><Days>90</Days><StorageClass>GLACIER_IR</StorageClass></Transition>":                   2,
		"<Prefix>b</Prefix><Transition><Days>90</Days><StorageClass>GLACIER_IR</StorageClass></Transition>": 0,
		"<Transition><Days>365</Days><StorageClass>GLACIER_IR</StorageClass></Transition>":                  0,
		"<Transition><Days>90</Days><StorageClass>DEEP_ARCHIVE</StorageClass></Transition>":                 0,
	} {
		source.Configure(func(c *s3server.BucketConfig) {
			c.LifecycleXML = "<LifecycleConfiguration><Rule><Status>Enabled</Status>" + rule + "</Rule></LifecycleConfiguration>"
		})
		stats, err := estimate.MeasureSource(t.Context(), opener.New(server.Config(), opener.Options{}), p, estimate.MeasureOptions{NoSample: true})
		if err != nil {
			t.Fatal(err)
		}
		if months := stats.Categories[0].Unexpired / (1 << 20); months != expectedMonths {
			t.Errorf("%s: %v months remain, expected %v", rule, months, expectedMonths)
		}
	}
}
