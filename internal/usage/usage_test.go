package usage_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/prune"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/restore"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/usage"
)

const day = 24 * time.Hour

// fixture is a source bucket and an archive bucket, on a clock that only the test advances.
type fixture struct {
	*testing.T
	server          *s3server.Server
	source, archive *s3server.Bucket
	random          *rand.ChaCha8
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	server := s3server.New()
	server.Clock.Freeze()
	server.Clock.Set(time.Date(time.Now().Year()+1, 1, 1, 0, 0, 0, 0, time.UTC))
	return &fixture{t, server, server.CreateBucket("src"), server.CreateBucket("cold"), rand.NewChaCha8([32]byte{})}
}

func (f *fixture) assertNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// putObjects stores incompressible objects that were last modified an hour ago.
func (f *fixture) putObjects(prefix string, objectCount, size int) {
	for i := range objectCount {
		body := make([]byte, size)
		_, _ = f.random.Read(body) // It never fails.
		f.source.Put(s3server.Object{Key: fmt.Sprintf("%s%04d", prefix, i), Body: body, LastModified: f.server.Clock.Now().Add(-time.Hour)})
	}
}

func (f *fixture) newOpener() *opener.Opener { return opener.New(f.server.Config(), opener.Options{}) }

func (f *fixture) openCatalog() *catalog.Catalog {
	f.Helper()
	c, err := catalog.Open(f.Context(), catalog.Config{Stores: f.newOpener(), Archive: policy.Archive{Address: "s3://cold/a/"}})
	f.assertNoError(err)
	return c
}

func (f *fixture) runPolicy(p policy.Policy) {
	f.Helper()
	job := policy.Job{Policy: new(p.WithDefaults()), Archive: policy.Archive{Address: "s3://cold/a/"}}
	run := coordinator.New(coordinator.Config{Stores: f.newOpener(), Prices: pricing.DefaultPrices(), Job: job})
	defer run.Close()
	_, err := run.RunLocally(f.Context())
	f.assertNoError(err)
}

func (f *fixture) runPrune(p policy.Policy) *prune.Report {
	f.Helper()
	report, err := prune.Run(f.Context(), f.openCatalog(), new(p.WithDefaults()), prune.Options{})
	f.assertNoError(err)
	return report
}

func (f *fixture) computeUsage(prefixDepth int) *usage.Report {
	f.Helper()
	report, err := usage.Compute(f.Context(), f.openCatalog(), usage.Options{PrefixDepth: prefixDepth})
	f.assertNoError(err)
	return report
}

func (f *fixture) assertWithinOnePercent(name string, actual, expected float64) {
	f.Helper()
	f.Logf("%s: %.6g, expected %.6g (%+.2f%%)", name, actual, expected, 100*(actual/expected-1))
	if !(math.Abs(actual/expected-1) <= .01) {
		f.Errorf("%s = %g, expected %g within 1%%", name, actual, expected)
	}
}

func formatGroups(groups []usage.Group) string {
	var texts []string
	for _, group := range groups {
		texts = append(texts, fmt.Sprintf("%s=%d/%d", group.Name, group.ObjectCount, group.ByteCount))
	}
	slices.Sort(texts)
	return strings.Join(texts, " ")
}

// The expected values come from the server's own counts and from list prices written here, not from package pricing.
func TestUsageAgreesWithTheServerOverAYear(t *testing.T) {
	const objectCount, objectSize, stepDays = 500, 16 << 10, 7
	f := newFixture(t)
	p := policy.Policy{Name: "logs", Source: "s3://src/", DeleteSource: true, Bundle: policy.Bundle{Format: policy.Tar},
		Retention: &policy.Retention{ExpireAfter: 190 * policy.Day}}
	gbMonthPrices := map[string]float64{"": .023, "STANDARD": .023, "GLACIER": .0036}
	var storageCost, avoidedCost float64
	var runTimes []time.Time
	var clearedRunCount int
	var purgedCount int64
	for step := range 365 / stepDays {
		now := f.server.Clock.Now()
		if step%4 == 0 {
			f.putObjects(fmt.Sprintf("%02d/", step), objectCount, objectSize)
			f.runPolicy(p)
			runTimes = append(runTimes, now)
		}
		report := f.runPrune(p)
		clearedRunCount += report.RunsCleared
		purgedCount += report.Purged.BundleCount
		runTimes = slices.DeleteFunc(runTimes, func(runTime time.Time) bool { return now.Sub(runTime) >= 190*day })
		var monthlyCost float64
		for _, object := range f.archive.Objects("") {
			monthlyCost += gbMonthPrices[object.StorageClass] * float64(len(object.Body)) / (1 << 30)
			if object.StorageClass == "GLACIER" {
				monthlyCost += (.0036*(32<<10) + .023*(8<<10)) / (1 << 30)
			}
		}
		for range stepDays {
			year, month, _ := f.server.Clock.Now().UTC().Date()
			daysInMonth := float64(time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day())
			storageCost += monthlyCost / daysInMonth
			avoidedCost += .023 * float64(len(runTimes)*objectCount*objectSize) / (1 << 30) / daysInMonth
			f.server.Clock.Advance(day)
		}
	}
	if clearedRunCount < 9 || purgedCount < 5 {
		t.Fatalf("the year cleared %d runs and purged %d bundles, which is too few to test the ledger", clearedRunCount, purgedCount)
	}
	counts := f.server.Counts()
	requestCost := (.03 - .005) * float64(counts.Created["GLACIER"]) / 1000
	for op, count := range counts.Ops {
		switch name := fmt.Sprint(op); {
		case strings.HasPrefix(name, "Delete"), strings.HasPrefix(name, "Abort"):
		case strings.HasPrefix(name, "Get"), strings.HasPrefix(name, "Head"):
			requestCost += .0004 * float64(count.Requests) / 1000
		default:
			requestCost += .005 * float64(count.Requests) / 1000
		}
	}

	report := f.computeUsage(1)
	var total usage.Month
	for _, month := range report.Months {
		total.RequestCount += month.RequestCount
		total.RequestCost += month.RequestCost
		total.StorageCost += month.StorageCost
		total.AvoidedCost += month.AvoidedCost
		total.ArchivedObjectCount += month.ArchivedObjectCount
	}
	_, storedBytes := f.archive.Usage("")
	expectedCount := int64(len(runTimes) * objectCount)
	if report.ObjectCount != expectedCount || report.ByteCount != expectedCount*objectSize || report.StoredBytes != storedBytes {
		t.Errorf("totals = %+v, expected %d objects in %d stored bytes", report.Totals, expectedCount, storedBytes)
	}
	if len(report.Months) != 12 || total.ArchivedObjectCount != 13*objectCount {
		t.Errorf("%d objects were archived in %d months, expected %d in 12", total.ArchivedObjectCount, len(report.Months), 13*objectCount)
	}
	f.assertWithinOnePercent("requests", float64(total.RequestCount), float64(counts.Total().Requests))
	f.assertWithinOnePercent("request cost", float64(total.RequestCost), requestCost)
	f.assertWithinOnePercent("storage cost", float64(total.StorageCost), storageCost)
	f.assertWithinOnePercent("avoided cost", float64(total.AvoidedCost), avoidedCost)
	f.assertWithinOnePercent("net saving", float64(report.NetSaving), avoidedCost-storageCost-requestCost)
}

func TestRunIsCountedOnceWhileItsReportIsBeingCleared(t *testing.T) {
	f := newFixture(t)
	f.putObjects("a/", 5, 1000)
	f.runPolicy(policy.Policy{Source: "s3://src/", DeleteSource: true})
	f.server.Clock.Advance(100 * day)
	expected := f.computeUsage(1).Months
	assertSameHistory := func(stage string) {
		t.Helper()
		// The ledger itself is stored, so the storage cost differs slightly.
		ignored := cmpopts.IgnoreFields(usage.Month{}, "StorageCost", "NetSaving", "CumulativeNetSaving")
		isClose := cmp.Comparer(func(a, b pricing.Dollars) bool { return math.Abs(float64(a-b)) <= 1e-4*float64(a+b) })
		if diff := cmp.Diff(expected, f.computeUsage(1).Months, ignored, isClose); diff != "" || expected[0].ArchivedObjectCount != 5 {
			t.Errorf("%s: %+v\n%s", stage, expected[0], diff)
		}
	}
	cutoff := f.server.Clock.Now().Add(-prune.StateRetention)
	for range 2 {
		recorder := usage.NewRecorder(f.openCatalog())
		f.assertNoError(errors.Join(recorder.RecordRuns(t.Context(), cutoff), recorder.RecordStorage(t.Context())))
		assertSameHistory("in the ledger and not cleared")
	}
	clearedCount, err := coordinator.ClearOldRuns(t.Context(), f.openCatalog(), cutoff)
	if err != nil || clearedCount != 1 {
		t.Fatalf("cleared %d runs: %v", clearedCount, err)
	}
	assertSameHistory("cleared")
}

func TestObjectThatIsRestoredAndDeletedAgainIsSavedOnce(t *testing.T) {
	f := newFixture(t)
	p := policy.Policy{Source: "s3://src/", DeleteSource: true, Bundle: policy.Bundle{StorageClass: policy.Standard}}
	f.putObjects("a/", 4, 1<<20)
	f.runPolicy(p)
	service := restore.New(f.openCatalog(), f.newOpener())
	_, err := service.Submit(t.Context(), "test", "all", restore.Request{Prefixes: []address.Address{"s3://src/"}})
	f.assertNoError(err)
	_, err = service.Advance(t.Context(), "all", restore.Options{})
	f.assertNoError(err)
	restoredCount := len(f.source.Keys(""))
	f.server.Clock.Advance(60 * day)
	f.runPolicy(p)
	if remaining := f.source.Keys(""); restoredCount != 4 || len(remaining) > 0 {
		t.Fatalf("%d objects were restored, and %q were not deleted again", restoredCount, remaining)
	}
	report := f.computeUsage(1)
	f.assertWithinOnePercent("monthly cost of the originals", float64(report.MonthlySaving+report.MonthlyCost), .023*4/1024)
}

func TestGroupsCountEachVisibleVersionOnce(t *testing.T) {
	f := newFixture(t)
	f.putObjects("app/2026/", 3, 100)
	f.putObjects("app/2027/", 2, 100)
	f.putObjects("web/", 4, 10)
	f.putObjects("zip/a/", 2, 1)
	f.runPolicy(policy.Policy{Name: "app", Source: "s3://src/app/"})
	f.runPolicy(policy.Policy{Name: "web", Source: "s3://src/web/", Bundle: policy.Bundle{StorageClass: policy.GlacierIR}})
	f.runPolicy(policy.Policy{Name: "zip", Source: "s3://src/zip/"})
	f.server.Clock.Advance(day)
	f.putObjects("web/", 1, 20)
	f.runPolicy(policy.Policy{Name: "web", Source: "s3://src/web/", Bundle: policy.Bundle{StorageClass: policy.GlacierIR}})
	assertGroups := func(actual []usage.Group, expected string) {
		t.Helper()
		if formatGroups(actual) != expected {
			t.Errorf("groups = %s, expected %s", formatGroups(actual), expected)
		}
	}
	report := f.computeUsage(1)
	assertGroups(report.ByPolicy, "app=5/500 web=5/60 zip=2/2")
	assertGroups(report.ByClass, "GLACIER=7/502 GLACIER_IR=5/60")
	assertGroups(report.ByPrefix, "s3://src/app/=5/500 s3://src/web/=5/60 s3://src/zip/=2/2")
	if report.MonthlySaving != -report.MonthlyCost {
		t.Errorf("monthly saving = %s without any deletion, expected -%s", report.MonthlySaving, report.MonthlyCost)
	}

	erased := catalog.Erasure{Address: "s3://src/app/2026/0000", UpTo: f.server.Clock.Now()}
	f.assertNoError(f.openCatalog().Erase(t.Context(), "erasure", []catalog.Erasure{erased}))
	report = f.computeUsage(2)
	assertGroups(report.ByPrefix, "s3://src/app/2026/=2/200 s3://src/app/2027/=2/200 s3://src/web/=5/60 s3://src/zip/a/=2/2")
	sum := report.Overhead.MonthlyCost
	for _, group := range report.ByPrefix {
		sum += group.MonthlyCost
	}
	f.assertWithinOnePercent("prefixes and overhead", float64(sum), float64(report.MonthlyCost))
}
