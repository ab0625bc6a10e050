package review

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/provision"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/deploy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/estimate"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
)

// isArchivingKnown reports whether every attribute that decides what is archived and deleted is known.
func isArchivingKnown(in Input[deploy.Policy]) bool {
	return in.IsKnown(listAttributeNames[policy.Policy]()...)
}

// IsSummaryKnown reports whether every attribute in a policy's summary is known, apart from index.
func IsSummaryKnown(in Input[deploy.Policy]) bool {
	return isArchivingKnown(in) && in.IsKnown("schedule", "schedule_timezone", "prune_schedule", "verify", "orphaned_names")
}

// ValidatePolicy checks the policy, its jobs' size and queue, and settings that conflict. It reads nothing from AWS.
func ValidatePolicy(in Input[deploy.Policy]) (report Report) {
	p := in.Spec.Normalize()
	if isArchivingKnown(in) && p.Source.IsS3() {
		report.AddValidationErrors(p.Validate(p.Index.Address))
	}
	validateJob(in, p.JobSize, p.Runner, p.Spot, &report)
	addErrorIf := func(isInvalid bool, attribute, detail string) {
		if isInvalid {
			report.addError(attribute, "Invalid "+attribute, detail)
		}
	}
	addErrorIf(in.IsKnown("name") && slices.ContainsFunc(p.OrphanedNames, p.HasName), "orphaned_names",
		"It repeats name or an entry of previous_names. Keep each name in one of them.")
	addErrorIf(p.NeedsPruneJob() && !p.HasPruneJob(), "prune_schedule",
		"Only the prune job expires objects and moves bundles. Set a schedule, or remove those rules from retention.")
	addErrorIf(p.Verify != nil && p.Verify.Sample > 0 && !p.Verify.Deep && in.IsKnown("verify"), "verify.sample",
		"Only a deep check takes a sample. Set deep = true, or remove sample.")
	addErrorIf(p.Alarms != nil && p.Alarms.NoSuccessFor.Std() > provision.MaxAlarmWindow, "alarms.no_success_for",
		"A CloudWatch alarm looks back 7 days at most. Give 7d or less.")
	return report
}

// ReviewPolicy checks a planned policy against prior (nil for a create), its buckets and the other policies. It warns only about
// a new or changed policy, since warnings in every plan get ignored. Risks to the archive itself are always reported.
func (v *Reviewer) ReviewPolicy(ctx context.Context, prior *deploy.Policy, in Input[deploy.Policy]) (report Report) {
	next := in.Spec.Normalize()
	report.HasUnknownChanges = !isArchivingKnown(in) || prior != nil && !in.IsKnown("index", "orphaned_names", "source_kms_keys")
	v.checkRunnerRegion(next.Runner, &report)
	addTagErrors(&report, next.Tags.CheckLimits(nil), next.Tags.CheckForRole())
	if in.IsKnown("prune_schedule") && len(next.Expressions()) > 0 {
		addTagErrors(&report, next.Tags.CheckForSchedule())
	}
	if in.IsKnown("index") {
		v.reviewArchiveBucket(ctx, next.Index, true, &report)
	}
	var previous deploy.Policy
	if prior != nil {
		previous = prior.Normalize()
	}
	if in.IsKnown("schedule_timezone") {
		reviewSchedules(previous, next, &report)
	}
	if prior != nil {
		v.reviewRetentionChange(ctx, previous, in, &report)
	}
	if !isArchivingKnown(in) {
		if next.DeleteSource || next.Retention != nil || previous.Retention != nil || !in.IsKnown("delete_source", "retention") {
			report.addWarning("A policy that may delete cannot be reviewed yet",
				fmt.Sprintf("What the policy %q selects and deletes depends on values that are known only at apply. "+
					"To see its summary and warnings first, apply what those values come from, with -target.", next.Name))
		}
		return report
	}
	if IsSummaryKnown(in) && !in.IsKnown("index") {
		// An attribute that a plan shows may not change at apply, so the summary itself must wait for the address.
		report.addWarning("Summary of the policy",
			"The index is not known until apply, so the plan cannot show the summary attribute. Its text is:\n\n"+next.Summary())
	}
	if prior != nil && reflect.DeepEqual(previous.Policy, next.Policy) && reflect.DeepEqual(previous.SourceKMSKeys, next.SourceKMSKeys) {
		return report
	}

	reviewDeletion(previous.Policy, next.Policy, &report)
	if widened := policy.DescribeWidening(previous.Policy, next.Policy); prior != nil && len(widened) > 0 {
		consequence := "archive"
		if next.DeleteSource {
			consequence = "archive and DELETE"
		}
		report.addChangeWarning("The selection is widened",
			fmt.Sprintf("The policy %q may now %s objects that it left alone:%s", next.Name, consequence, FormatBullets(widened)))
	}
	reviewNewPreviousNames(previous.Policy, next.Policy, &report)
	if in.IsKnown("index", "orphaned_names") {
		v.reviewArchivedState(ctx, prior != nil, previous, next, &report)
	}
	for _, warning := range estimate.FindWarnings(pricing.DefaultPrices(), next.Policy, next.Index.Address) {
		report.addChangeWarning("Archiving may cost more than it saves", fmt.Sprintf("In the policy %q: %s.", next.Name, strings.TrimSuffix(warning, ".")))
	}
	v.reviewSourceBucket(ctx, next, in.IsKnown("source_kms_keys", "job_role_arn"), &report)
	v.reviewOverlap(ctx, next.Policy, previous.Name, &report)
	return report
}

// reviewSchedules warns of a new one-time schedule in the past. It is no error, so that such a policy can still be
// recreated.
func reviewSchedules(previous, next deploy.Policy, report *Report) {
	for _, expression := range next.Expressions() {
		if !slices.Contains(previous.Expressions(), expression) && provision.IsExpressionPast(expression, next.ScheduleTimezone, time.Now()) {
			report.addWarning("A schedule is in the past",
				fmt.Sprintf("In the policy %q, %s has gone by in %s, so it may run at once or never. Give a later time.",
					next.Name, expression, cmp.Or(next.ScheduleTimezone, "UTC")))
		}
	}
}

// reviewDeletion warns if next turns on delete_source or shortens delete_after.
func reviewDeletion(previous, next policy.Policy, report *Report) {
	switch {
	case !next.DeleteSource:
	case !previous.DeleteSource:
		detail := fmt.Sprintf("The policy %q deletes what it archives from %s. Applications will get 404 Not Found for those keys until they are restored.",
			next.Name, next.Source.Printable())
		if previous.Name != "" {
			detail += " The next run also deletes what earlier runs archived."
		}
		report.addChangeWarning("Deletion is switched on", detail)
	case next.DeleteAfter < previous.DeleteAfter:
		report.addChangeWarning("Originals are deleted sooner",
			fmt.Sprintf("In the policy %q, delete_after falls from %s to %s, also for what is archived already.", next.Name, previous.DeleteAfter, next.DeleteAfter))
	}
}

// reviewOverlap registers p, whose previous name is replaces, and adds an error for each policy that overlaps it where either deletes.
func (v *Reviewer) reviewOverlap(ctx context.Context, p policy.Policy, replaces string, report *Report) {
	overlapping, err := v.policies.Register(ctx, v.client, p, replaces)
	if err != nil {
		report.addError("", "Cannot look for overlapping policies", FormatError(err))
	}
	for _, other := range overlapping {
		detail := fmt.Sprintf("The policies %q (%s) and %q (%s) can select the same objects, and at least one of them deletes, "+
			"so the other might never see them. Keep them apart by source, patterns, suffixes, sizes or tags, or make them rules of one policy.",
			p.Name, p.Source.Printable(), other.Name, other.Source.Printable())
		if other.IsApplied {
			detail += fmt.Sprintf(" If this plan changes or destroys %q, apply that first.", other.Name)
		}
		report.addError("source", "Policies overlap", detail)
	}
}
