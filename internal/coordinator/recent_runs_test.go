package coordinator_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/coordinator"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

func TestRecentRunsAreFoundWithoutListingAllRecords(t *testing.T) {
	server := s3server.New()
	vault := server.CreateBucket("vault")
	putRecord := func(policyName, trigger string, age time.Duration) string {
		startedAt := server.Clock.Now().Add(-age).Truncate(time.Second)
		id := trigger
		if trigger == "" {
			id = coordinator.IDFor(policyName, startedAt.Format(time.RFC3339))
		}
		body := fmt.Appendf(nil, `{"id":%q,"policy":%q,"status":"succeeded","started_at":%q}`, id, policyName, startedAt.Format(time.RFC3339))
		vault.Put(s3server.Object{Key: "state/runs/" + id + ".json", Body: body, LastModified: startedAt})
		return id
	}
	var hourly []string
	for i := range 12_000 {
		hourly = append(hourly, putRecord("hourly", "", time.Duration(i+1)*time.Hour))
	}
	requested := putRecord("hourly", "api-request", 90*time.Minute)
	retired := putRecord("retired", "", 11_000*time.Hour)
	archive, err := catalog.Open(t.Context(), catalog.Config{
		Stores: opener.New(server.Config(), opener.Options{}), Archive: policy.Archive{Address: "s3://vault/"}, Create: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		policyName      string
		expected        []string
		maxListingCount int64
	}{
		{"", []string{hourly[0], requested, hourly[1]}, 2},
		{"hourly", []string{hourly[0], requested, hourly[1]}, 2},
		{"retired", []string{retired}, 22},
	} {
		server.ResetCounts()
		reports, err := coordinator.ListRecentReportsOf(t.Context(), archive, test.policyName, 3)
		var ids []string
		for _, report := range reports {
			ids = append(ids, report.ID)
		}
		if listingCount := server.Counts().Ops[s3server.ListObjectsV2].Requests; err != nil || !slices.Equal(ids, test.expected) || listingCount > test.maxListingCount {
			t.Errorf("policy %q: %q, %v after %d listings, expected %q after at most %d", test.policyName, ids, err, listingCount, test.expected, test.maxListingCount)
		}
	}
}
