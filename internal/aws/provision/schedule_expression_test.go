package provision

import (
	"strings"
	"testing"
	"time"
)

func TestSchedulesThatAWSTakesAreAccepted(t *testing.T) {
	for _, expression := range []string{
		"cron(0 3 * * ? *)", "cron(0/15 8-17 ? * MON-FRI *)", "cron(*/5 * * * ? *)", "cron(0 20-2 1,15 jan,JUL ? 2027-2030)",
		"cron(15 10 L * ? *)", "cron(0 0 LW * ? *)", "cron(0 0 L-2 * ? *)", "cron(0 9 3W * ? *)",
		"cron(15 10 ? * 6L *)", "cron(15 10 ? * FRI#3 *)", "cron(0 0 ? * L *)",
		"cron(0 3 29 FEB ? *)", "cron(0 3 31 2,3 ? *)", "rate(1 day)", "rate(90 minutes)", "at(2030-01-31T03:00:00)",
	} {
		if err := CheckExpression(expression); err != nil {
			t.Error(err)
		}
	}
}

func TestBadSchedulesAreRefusedWithTheirCause(t *testing.T) {
	for expression, expected := range map[string]string{
		"":                         "write \"cron(",
		"@daily":                   "write \"cron(",
		"cron(0 3 * * *)":          "6 fields, not 5",
		"cron(0 3 * * * *)":        "must be ?",
		"cron(0 3 ? * ? *)":        "must be ?",
		"cron(60 3 * * ? *)":       "the minute",
		"cron(0/0 3 * * ? *)":      "the minute",
		"cron(0, 3 * * ? *)":       "the minute",
		"cron(? 3 * * ? *)":        "the minute",
		"cron(0 1-24 * * ? *)":     "the hour",
		"cron(0 3 32W * ? *)":      "the day of the month",
		"cron(0 3 * MON ? *)":      "the month",
		"cron(0 3 ? * 0 *)":        "the day of the week",
		"cron(0 3 ? * 2#6 *)":      "the day of the week",
		"cron(0 3 * * ? 27)":       "the year",
		"cron(0 3 30,31 feb ? *)":  "never run",
		"cron(0 3 31 4,JUN ? *)":   "never run",
		"rate(0 days)":             "above zero",
		"rate(1 week)":             "minutes, hours or days",
		"at(2030-02-30T03:00:00)":  "written as",
		"at(2030-01-31T03:00:00Z)": "no zone",
	} {
		if err := CheckExpression(expression); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("CheckExpression(%q) = %v, expected %q", expression, err, expected)
		}
	}
}

func TestASingleTimeIsPastInItsOwnZone(t *testing.T) {
	now := time.Date(2030, 1, 31, 4, 0, 0, 0, time.UTC)
	const three = "at(2030-01-31T03:00:00)"
	if !IsExpressionPast(three, "", now) || IsExpressionPast(three, "America/New_York", now) || IsExpressionPast("rate(1 day)", "", now) {
		t.Error("at 04:00 UTC, only 03:00 in UTC is past")
	}
}
