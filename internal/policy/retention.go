package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// HasName reports whether name is the policy's Name or one of its PreviousNames.
func (p *Policy) HasName(name string) bool {
	return name == p.Name || slices.Contains(p.PreviousNames, name)
}

// IsUnderLegalHold reports whether a legal hold covers the key, given after the source's prefix. A nil Retention holds nothing.
func (r *Retention) IsUnderLegalHold(key string) bool {
	return r != nil && slices.ContainsFunc(r.LegalHolds, func(prefix string) bool {
		return strings.HasPrefix(strings.TrimLeft(key, "/"), strings.TrimLeft(prefix, "/"))
	})
}

// Expiry is when an object expires, holds aside; zero means never. Its own TTL tag overrides the age and the date,
// of which the earlier counts. A tag that cannot be read is an error, and the object is to be kept.
func (r *Retention) Expiry(lastModified time.Time, tags map[string]string) (time.Time, error) {
	if r == nil {
		return time.Time{}, nil
	}
	if value, tagged := tags[r.TTLTag]; tagged && r.TTLTag != "" {
		return parseTTL(value, lastModified)
	}
	byAge := lastModified.Add(r.ExpireAfter.Std())
	if r.ExpireAfter > 0 && (r.ExpireOn.IsZero() || byAge.Before(r.ExpireOn)) {
		return byAge, nil
	}
	return r.ExpireOn, nil
}

// IsExpired reports whether an object is past its expiry and under no hold.
func (r *Retention) IsExpired(key string, lastModified time.Time, tags map[string]string, now time.Time) bool {
	expiry, err := r.Expiry(lastModified, tags)
	return err == nil && !expiry.IsZero() && !now.Before(expiry) && !r.IsUnderLegalHold(key)
}

// PartitionExpiry is when the whole of the UTC day on which a bundle was archived is past its retention; zero is never.
func (r *Retention) PartitionExpiry(archivedAt time.Time) time.Time {
	if r == nil || r.ExpirePartitionsAfter == 0 {
		return time.Time{}
	}
	return archivedAt.Truncate(Day.Std()).Add(Day.Std() + r.ExpirePartitionsAfter.Std())
}

// Expires reports whether the retention ever removes an object.
func (r *Retention) Expires() bool {
	return r != nil && (r.ExpireAfter > 0 || !r.ExpireOn.IsZero() || r.TTLTag != "" || r.ExpirePartitionsAfter > 0 || r.MaxVersions > 0)
}

// ClassAt is the class that the transitions give a bundle of some age. It is never warmer than the present one.
func (r *Retention) ClassAt(present StorageClass, age time.Duration) StorageClass {
	if r == nil {
		return present
	}
	for _, transition := range r.Transitions {
		if age >= transition.After.Std() && transition.StorageClass.ColderThan(present) {
			present = transition.StorageClass
		}
	}
	return present
}

// parseTTL reads a duration since the last change, a date, or Unix seconds. Only ten digits pass for Unix seconds:
// "30", taken so, would expire the object at once.
func parseTTL(value string, lastModified time.Time) (time.Time, error) {
	value = strings.TrimSpace(value)
	if strings.EqualFold(value, "never") {
		return time.Time{}, nil
	}
	if seconds, err := strconv.ParseInt(value, 10, 64); err == nil && seconds >= 1e9 && seconds < 1e10 {
		expiry := time.Unix(seconds, 0).UTC()
		// A time before the object existed is a length of time in seconds, or a mistake.
		if expiry.After(lastModified) {
			return expiry, nil
		}
	}
	if ttl, err := ParseDuration(value); err == nil && ttl > 0 {
		return lastModified.Add(ttl.Std()), nil
	}
	if expiry, err := ParseTime(value); err == nil {
		return expiry, nil
	}
	return time.Time{}, fmt.Errorf("the TTL %q is not a duration like 90d, a date like 2030-01-31, Unix seconds, or never", value)
}
