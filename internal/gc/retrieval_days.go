package gc

import (
	"context"
	"math"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/retrieval"
)

// sessionInterval is the stored time of a policy's last session, and the days between its last two.
type sessionInterval struct {
	LastSessionAt time.Time `json:"last_pass"`
	Days          int       `json:"days_apart"`
}

// UpdateRetrievalDays records the time of this prune or erasure under policyName, and extends retrievals until the next.
// A retrieved copy that expired sooner would be retrieved, and billed, again by every session.
func (s *Session) UpdateRetrievalDays(ctx context.Context, policyName string) error {
	name := "rhythm-" + Digest(policyName) + ".json"
	interval, err := s.ReadCache[sessionInterval](ctx, name)
	if err != nil {
		return err
	}
	elapsedDays := int(math.Round(float64(s.Now.Sub(interval.LastSessionAt)) / float64(policy.Day)))
	switch {
	case interval.LastSessionAt.IsZero():
		interval = sessionInterval{LastSessionAt: s.Now}
	case elapsedDays >= 1: // A retry on the same day does not indicate the schedule.
		interval = sessionInterval{LastSessionAt: s.Now, Days: elapsedDays}
	}
	s.retrievalDays = retrieval.GetDays(pricing.RepackRetrievalDays, time.Duration(interval.Days)*policy.Day.Std())
	return s.WriteCache(ctx, name, interval)
}
