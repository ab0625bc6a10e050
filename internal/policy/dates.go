package policy

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	yearLast  = regexp.MustCompile(`^([0-9]{1,2})([/.-])([0-9]{1,2})[/.-]([0-9]{4})\b`)
	yearFirst = regexp.MustCompile(`^([0-9]{4})[/.]([0-9]{1,2})[/.]([0-9]{1,2})`)
	ordinal   = regexp.MustCompile(`([0-9])(ST|ND|RD|TH)\b`)
	namedUTC  = regexp.MustCompile(` ?(UTC|GMT)$`)
)

// ParseTime reads a date or a time: "2026-03-01", "2026-03-01T12:00:00+01:00", "1 March 2026 12:00", "31/03/2026".
// Without an offset it is UTC, and a date alone is the midnight that starts it. "01/02/2026" is refused as ambiguous.
func ParseTime(text string) (time.Time, error) {
	clean := strings.ToUpper(normalizeText(strings.ReplaceAll(text, ",", " ")))
	clean = namedUTC.ReplaceAllString(ordinal.ReplaceAllString(clean, "$1"), "")
	clean = yearFirst.ReplaceAllString(clean, "$1-$2-$3")
	if parts := yearLast.FindStringSubmatch(clean); parts != nil {
		// The pattern admits only digits.
		day, _ := strconv.Atoi(parts[1])
		month, _ := strconv.Atoi(parts[3])
		if day <= 12 && month <= 12 && day != month {
			return time.Time{}, fmt.Errorf("%q is ambiguous, as the day or the month may come first: write %s-%02d-%02d or %[2]s-%02[4]d-%02[3]d",
				text, parts[4], month, day)
		}
		if month > 12 {
			day, month = month, day
		}
		clean = fmt.Sprintf("%s-%d-%d%s", parts[4], month, day, clean[len(parts[0]):])
	}
	dates := []string{
		"2006-1-2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2-Jan-2006", "Mon 2 Jan 2006",
	}
	clocks := []string{"", "T15:04:05", "T15:04", " 15:04:05", " 15:04", "T150405", " 3:04:05 PM", " 3:04 PM", " 3:04PM"}
	for _, date := range dates {
		for _, clock := range clocks {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
				if t, err := time.Parse(date+clock+zone, clean); err == nil && t.Year() >= 1970 && (clock != "" || zone == "") {
					return t.UTC(), nil
				}
			}
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a date: write it like 2026-03-01 or 2026-03-01T12:00:00Z", text)
}

// FormatTime spells a time in UTC, leaving out a clock that reads midnight. ParseTime reads it back.
func FormatTime(t time.Time) string {
	return strings.TrimSuffix(t.UTC().Format(time.RFC3339Nano), "T00:00:00Z")
}
