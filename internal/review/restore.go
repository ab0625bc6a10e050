package review

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/deploy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/restore"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// pricingTimeout limits how long a plan prices a restore. The first job prices it in any case.
const pricingTimeout = time.Minute

// IsRequestKnown reports whether every attribute of a restore's request is known.
func IsRequestKnown(in Input[deploy.Restore]) bool {
	return in.IsKnown(listAttributeNames[restore.Request]()...)
}

// IsSameRequest reports whether two normalized restores have the same request.
func IsSameRequest(prior deploy.Restore, next Input[deploy.Restore]) bool {
	return IsRequestKnown(next) && prior.Equal(&next.Spec.Request)
}

// ValidateRestore checks the request and its jobs' size and queue. It reads nothing from AWS.
func ValidateRestore(in Input[deploy.Restore]) (report Report) {
	r := in.Spec
	validateJob(in, r.JobSize, r.Runner, r.Spot, &report)
	if !IsRequestKnown(in) {
		return report
	}
	report.AddValidationErrors(r.Validate(r.Index.Address))
	if r.ObjectsFrom != "" && r.To == "" && len(r.Within) == 0 {
		report.addError("objects_from", "The destination is not known",
			`The job's role must say where it may write. Name the prefixes that the listed objects came from, as in within = ["s3://bucket/prefix/"], or set to.`)
	}
	return report
}

// ReviewRestore checks the region and tags, then prices a restore that the plan would start and warns of its risks.
// prior is nil unless its request exists.
func (v *Reviewer) ReviewRestore(ctx context.Context, prior *deploy.Restore, in Input[deploy.Restore]) (report Report) {
	r := in.Spec
	v.checkRunnerRegion(r.Runner, &report)
	report.HasUnknownChanges = !IsRequestKnown(in) || !in.IsKnown("name", "allow_public_acls") || prior != nil && !in.IsKnown("index")
	addTagErrors(&report, r.Tags.CheckLimits(nil), r.Tags.CheckForRole(), r.Tags.CheckForSchedule())
	if r.AllowPublicACLs && (prior == nil || !prior.AllowPublicACLs) {
		warnOfPublicACLs(&report)
	}
	if prior != nil && IsSameRequest(*prior, in) && (!in.IsKnown("index") || prior.Index.Address == r.Index.Address) {
		return report
	}
	if r.Overwrite {
		report.addChangeWarning("The restore overwrites", fmt.Sprintf("The restore %q replaces whatever is at its destinations, even if that is newer.", r.Name))
	}
	warnUnpriced := func(why string) Report {
		report.addWarning("The price of a restore is not known yet", fmt.Sprintf("The restore %q cannot be priced in this plan: %s. "+
			"Its first job prices it before any retrieval, and max_cost sets a limit. `archiver restore --dry-run` gives the price too.", r.Name, why))
		return report
	}
	if !IsRequestKnown(in) || !in.IsKnown("index") {
		return warnUnpriced("it depends on values that are known only at apply")
	}
	keysKnown := in.IsKnown("object_kms_keys", "job_role_arn")
	if keysKnown {
		v.reviewDestinationKMSKeys(ctx, r, &report)
	}
	v.reviewRestoreSideEffects(ctx, r, &report)
	ctx, cancel := context.WithTimeout(ctx, pricingTimeout)
	defer cancel()
	var preview *restore.Preview
	service, err := deploy.OpenRestores(ctx, v.client, r.Index)
	if err == nil {
		preview, err = service.Preview(ctx, r.Request, nil)
	}
	validationErr, isRejected := errors.AsType[*restore.ValidationError](err)
	switch {
	// The list may be written by this very apply.
	case isRejected && !errors.Is(err, store.ErrNotFound):
		report.addError(validationErr.Field, "The restore is refused", FormatError(err))
	case deploy.IsArchiveAbsent(err):
		return warnUnpriced("the archive or the list does not exist yet")
	case err != nil && ctx.Err() != nil:
		return warnUnpriced("it is too large to look up in a minute")
	case err != nil:
		return warnUnpriced(err.Error())
	default:
		reviewPreview(r, preview, keysKnown, &report)
	}
	return report
}

// reviewPreview adds warnings with the restore's price, the objects that it cannot restore, and the KMS keys that its job lacks.
func reviewPreview(r deploy.Restore, preview *restore.Preview, keysKnown bool, report *Report) {
	report.addWarning("The price of a restore", fmt.Sprintf("The restore %q gets back %s.", r.Name, preview.Quote))
	if len(preview.Problems) > 0 {
		report.addWarning("Some objects cannot be restored", fmt.Sprintf("The restore %q will report %d as missing and %d as failed, among them:%s",
			r.Name, preview.Counts.Missing, preview.Counts.Failed, FormatBullets(FormatProblems(preview.Stats))))
	}
	unnamed := slices.DeleteFunc(preview.KMSKeys, func(key string) bool { return slices.Contains(r.ObjectKMSKeys, key) })
	if len(unnamed) > 0 && keysKnown && r.KMSKey == "" && r.JobRoleARN == "" {
		report.addWarning("The job may not use the objects' KMS keys",
			fmt.Sprintf("Objects of the restore %q get back the keys that they had, and will fail unless a key is the one that AWS manages for S3. "+
				"Add these to object_kms_keys, or set kms_key:%s", r.Name, FormatBullets(unnamed)))
	}
}

// FormatProblems returns a line for each problem that stats lists.
func FormatProblems(stats restore.Stats) []string {
	lines := []string{}
	for _, problem := range stats.Problems {
		lines = append(lines, problem.Address.Printable()+": "+problem.Reason)
	}
	return lines
}

func warnOfPublicACLs(report *Report) {
	report.addChangeWarning("The job can make objects public",
		"With allow_public_acls, the job's role can give any object under the destinations a public ACL. IAM cannot limit that to restored objects.")
}
