package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/api"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/pricing"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/restore"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/retrieval"
)

type restoreFlags struct {
	request   restore.Request
	selection *selectionFlags
	// listArgument is the value of --objects-from.
	listArgument, reportPath string
	stateDirectory           address.Address
	isDryRun, shouldWait     bool
	shouldDetach             bool
	apiName                  string

	// These act on stored requests.
	requestID                                          string
	shouldList, shouldCancel, shouldResume, shouldLink bool
	linkExpiry                                         policy.Duration
}

func (a *app) newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore ARCHIVE [OBJECT...]",
		Short: "Put archived objects back",
		Long: `Put archived objects back where they were, or under --to, with their headers, metadata and tags.
An OBJECT is an original address. A local path that was a directory stands for all that was in it. Conditions narrow
what is named. With conditions, --all or --all-versions alone, the restore covers the whole archive.

Offline bundles must be retrieved first, which takes minutes to 48 hours. The request is kept in the archive: run the same command
again to go on with it, or add --wait. A different object at a destination is left alone unless you add --overwrite.

Exit codes: 0 all are back, 3 some are missing or failed, 4 retrieval in progress.`,
		Example: `  archiver restore s3://acme-archive/logs/ s3://acme-logs/app/2026/03/01/a.json --wait
  archiver restore s3://acme-archive/logs/ --prefix s3://acme-logs/app/2026/04/ --tier Bulk --dry-run
  archiver restore s3://acme-archive/logs/ --objects-from keys.csv --to ./audit --report results.jsonl
  archiver restore s3://acme-archive/logs/ --modified-after 2026-04-01 --modified-before 2026-05-01 --detach
  archiver restore s3://acme-archive/logs/ --list`,
		Args: requireArguments("ARCHIVE", "[OBJECT...]"),
	}
	f := addRestoreFlags(cmd)
	archiveFlags, prices := addArchiveFlags(cmd), addPriceFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		archive, err := archiveFlags.parseArchive(args[0])
		if err != nil {
			return err
		}
		f.request.Objects, err = parseAddresses(args[1:])
		if err != nil {
			return err
		}
		f.request.Select, err = f.selection.buildSelection()
		if err != nil {
			return err
		}
		f.request.Prices = prices
		return a.runRestore(cmd.Context(), archive, f)
	}
	cmd.MarkFlagsMutuallyExclusive("dry-run", "wait", "cancel", "list")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "cancel", "list", "detach", "resume")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "cancel", "list", "links")
	cmd.MarkFlagsMutuallyExclusive("list", "request")
	cmd.MarkFlagsMutuallyExclusive("detach", "state")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "request")
	cmd.MarkFlagsMutuallyExclusive("state", "keep-for")
	return cmd
}

func addRestoreFlags(cmd *cobra.Command) *restoreFlags {
	f := &restoreFlags{request: restore.Request{}.WithDefaults(), linkExpiry: policy.Duration(restore.DefaultLinkExpiry)}
	r, flags := &f.request, cmd.Flags()
	flags.SortFlags = false
	addCallbackFlag(cmd, "prefix", "restore all that starts with this `URL`, or was in this directory (repeatable)", "", parseAddress,
		func(at address.Address) { r.Prefixes = append(r.Prefixes, at) })
	addValueFlag(cmd, &f.listArgument, "objects-from", "restore the objects in a `LIST`: lines or CSV, in a file, in a bucket or - for standard input", parseNonEmptyText)
	addCallbackFlag(cmd, "within", "restore nothing outside this `URL`; a list's bare keys are in its bucket (repeatable)", "", parseAddress,
		func(at address.Address) { r.Within = append(r.Within, at) })
	flags.BoolVar(&r.All, "all", false, "restore the whole archive")
	flags.BoolVar(&r.AllVersions, "all-versions", false, "restore every copy: in order into a versioned bucket, and otherwise as KEY.~N~")
	addValueFlag(cmd, &r.AsOf, "as-of", "take the newest copy that was modified no later than this `TIME` (UTC)", policy.ParseTime)
	addVersionIDFlag(cmd, &r.Version)
	f.selection = addSelectionFlags(cmd)
	addValueFlag(cmd, &r.To, "to", "write each object at this `URL` or directory, followed by its whole key", parseAddress)
	flags.BoolVar(&r.Overwrite, "overwrite", false, "replace what is at the destination")
	addTierFlag(cmd, &r.Tier)
	addValueFlag(cmd, &r.Days, "days", "`DAYS` for which a retrieved bundle stays, and is billed", parseCount)
	addMaxCostFlag(cmd, &r.MaxCost)
	flags.BoolVar(&f.isDryRun, "dry-run", false, "show the price and the wait, and change nothing")
	flags.BoolVar(&f.shouldWait, "wait", false, "wait until the restore has ended")
	addPathFlag(cmd, &f.reportPath, "report", "write each object's result to this `FILE`, as JSON Lines")
	flags.BoolVar(&f.shouldDetach, "detach", false, "hand the restore to the runner of a deployed archiver_api, which finishes it")
	addValueFlag(cmd, &f.apiName, "api", "`NAME` of that archiver_api (default: the only one for this archive)", parseNonEmptyText)
	flags.BoolVar(&f.shouldList, "list", false, "list the archive's restores, newest first")
	flags.BoolVar(&f.shouldResume, "resume", false, "continue the --request in this process, even if it failed or was cancelled")
	flags.BoolVar(&f.shouldLink, "links", false, "print a download link for each object of a completed restore into S3")
	addValueFlag(cmd, &f.linkExpiry, "link-expiry", "`DURATION` for which those links work", policy.ParseDuration)
	flags.BoolVar(&f.shouldCancel, "cancel", false, "end the unfinished restore; what is back stays")
	addValueFlag(cmd, &f.requestID, "request", "show the restore with this `ID`, whoever started it", func(id string) (string, error) { return id, restore.CheckID(id) })
	addValueFlag(cmd, &f.stateDirectory, "state", "keep the request in this new `DIRECTORY`, for an archive that you may only read", parseAddress)
	addValueFlag(cmd, &r.StorageClass, "storage-class", "`CLASS` of the restored objects", policy.ParseAnyBundleClass, restore.Classes()...)
	addValueFlag(cmd, r.KeepFor, "keep-for", "`DURATION` for which no run archives the restored objects again", policy.ParseDuration)
	addValueFlag(cmd, &r.KMSKey, "to-kms-key", "KMS `KEY` for the restored objects (default: the one that each had)", parseNonEmptyText)
	flags.BoolVar(&r.RequesterPays, "to-requester-pays", false, "pay for requests to the destination's bucket")
	addValueFlag(cmd, &r.ExpectedBucketOwner, "to-expected-bucket-owner", "`ACCOUNT` that must own the destination's bucket", parseNonEmptyText)
	return f
}

// parseDollars parses a finite amount that is not negative, and accepts a dollar sign and a decimal comma.
func parseDollars(text string) (pricing.Dollars, error) {
	text = strings.Trim(text, " $")
	if whole, cents, found := strings.Cut(text, ","); found && len(cents) <= 2 {
		text = whole + "." + cents
	}
	dollars, err := strconv.ParseFloat(text, 64)
	if err != nil || !(dollars >= 0) || math.IsInf(dollars, 0) {
		return 0, errors.New("give dollars, like 25 or 0.50")
	}
	return pricing.Dollars(dollars), nil
}

// checkMode fails if the flags name neither a new restore nor stored ones, or both. It completes f.request.All.
func (f *restoreFlags) checkMode() (isNewRequest bool, err error) {
	r := &f.request
	hasNames := len(r.Objects)+len(r.Prefixes) > 0 || f.listArgument != ""
	r.All = r.All || !hasNames && (r.AllVersions || !r.Select.IsZero())
	isNewRequest = hasNames || r.All
	isStored := f.requestID != "" || f.shouldList
	switch {
	case !isNewRequest && !isStored:
		err = errors.New("name what to restore: an OBJECT, --prefix, --objects-from, a condition or --all")
	case isNewRequest && isStored:
		err = errors.New("--request shows a restore that exists, and --list all of them: leave out what to restore")
	case f.shouldResume && f.requestID == "":
		err = errors.New("--resume needs --request ID; without it, the same command continues its own restore")
	case f.apiName != "" && !f.shouldDetach:
		err = errors.New("--api needs --detach")
	}
	return isNewRequest, newUsageError(err)
}

// runRestore previews, submits, continues, cancels or lists restores, as f selects. It prints the result, and
// returns the error for its exit code.
func (a *app) runRestore(ctx context.Context, archive policy.Archive, f *restoreFlags) error {
	isNewRequest, err := f.checkMode()
	if err != nil {
		return err
	}
	list, err := a.openReusableList(f.listArgument)
	if err != nil {
		return err
	}
	defer list.close()
	f.request.ObjectsFrom = list.at
	request := f.request.WithDefaults()
	if isNewRequest {
		if err := convertToFlagErrors(request.Validate(archive.Address), map[string]string{"prefixes": "prefix", "prices": "price"}); err != nil {
			return err
		}
	}
	if at, err := address.Parse(f.reportPath); err == nil && at == list.at {
		return newUsageError(errors.New("--report would replace the list: give it another file"))
	}
	report, err := createReport[restore.Result](f.reportPath)
	if err != nil {
		return err
	}
	defer report.close()
	service, err := a.openRestoreService(ctx, archive, f.stateDirectory)
	if err != nil {
		return err
	}
	if f.shouldLink {
		if err := f.checkLinks(ctx, service, request); err != nil {
			return convertRestoreError(err)
		}
	}
	var status *restore.Status
	switch {
	case f.shouldList:
		return a.printRestoreRequests(ctx, service)
	case f.isDryRun:
		return a.previewRestore(ctx, service, request, report)
	case f.shouldDetach:
		status, err = a.detachRestore(ctx, service, archive.Address, request, f)
	case isNewRequest:
		status, err = a.continueOrSubmit(ctx, service, request, list, f)
	default:
		status, err = a.handleStoredRequest(ctx, service, f)
	}
	if err != nil {
		return convertRestoreError(err)
	}
	if err := report.writeAllAndCommit(service.Report(ctx, status.ID)); err != nil {
		return err
	}
	if f.shouldLink && status.Phase == restore.Completed {
		return cmp.Or(a.printLinks(ctx, service, status.ID, f.linkExpiry.Std()), getRestoreError(status))
	}
	if err := a.printRestoreStatus(status); err != nil || f.shouldCancel || f.shouldDetach && !f.shouldWait {
		return err
	}
	return getRestoreError(status)
}

// checkLinks refuses --links before any work on request, or on the unfinished request of --request, that it cannot serve.
func (f *restoreFlags) checkLinks(ctx context.Context, service *restore.Service, request restore.Request) error {
	if f.requestID != "" {
		stored, err := service.GetStatus(ctx, f.requestID)
		if err != nil || stored.Phase == restore.Completed {
			return err
		}
		request = stored.Request
	}
	return service.CheckLinks(ctx, request, f.linkExpiry.Std())
}

// openRestoreService opens the restores of archive. It keeps the requests in stateDirectory, or in the archive if that is
// "".
func (a *app) openRestoreService(ctx context.Context, archive policy.Archive, stateDirectory address.Address) (*restore.Service, error) {
	_, service, err := a.openRestores(ctx, archive, "")
	if err != nil || stateDirectory == "" {
		return service, err
	}
	config := a.newCatalogConfig(ctx, policy.Archive{Address: stateDirectory})
	config.Create = true
	stateArchive, err := catalog.Open(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("--state: %w", err)
	}
	return service.WithStateIn(stateArchive), nil
}

// handleStoredRequest cancels, resumes or shows the request of --request.
func (a *app) handleStoredRequest(ctx context.Context, service *restore.Service, f *restoreFlags) (*restore.Status, error) {
	if f.shouldCancel {
		return service.Cancel(ctx, f.requestID)
	}
	getStatus := service.GetStatus
	if f.shouldResume {
		getStatus = service.Reopen
	}
	status, err := getStatus(ctx, f.requestID)
	switch {
	case err != nil || status.Phase.IsFinal():
		return status, err
	// No job advances a request from the command line, so waiting for one means doing its work.
	case f.shouldResume || f.shouldWait && status.IsFromCommandLine():
		return a.advanceRestore(ctx, service, status, f.shouldWait)
	case f.shouldWait:
		return waitForRestore(ctx, service, status.ID)
	}
	return status, nil
}

// waitForRestore polls, with read access only, until a deployed job has ended the request.
func waitForRestore(ctx context.Context, service *restore.Service, id string) (status *restore.Status, err error) {
	err = retrieval.Poll(ctx, func() (bool, error) {
		status, err = service.GetStatus(ctx, id)
		return err == nil && status.Phase.IsFinal(), err
	})
	return status, err
}

// detachRestore submits request, or that of --request, to a deployed API's runner, and then cancels the one of
// --request. With --wait it waits for the end.
func (a *app) detachRestore(ctx context.Context, service *restore.Service, archive address.Address, request restore.Request, f *restoreFlags) (*restore.Status, error) {
	if f.requestID != "" {
		stored, err := service.GetStatus(ctx, f.requestID)
		if err != nil {
			return nil, err
		}
		if !stored.IsFromCommandLine() {
			return nil, newUsageError(fmt.Errorf("the restore %s belongs to a deployed runner already: leave out --detach", stored.ID))
		}
		request = stored.Request
	}
	status, err := api.SubmitDetached(ctx, a.loadAWSConfig(ctx), service, archive, f.apiName, request)
	if err != nil {
		return nil, fmt.Errorf("--detach: %w", err)
	}
	if f.requestID != "" {
		if _, err := service.Cancel(ctx, f.requestID); err != nil {
			return nil, err
		}
	}
	if f.shouldWait {
		return waitForRestore(ctx, service, status.ID)
	}
	return status, nil
}

// continueOrSubmit advances the unfinished request that the same command made, or else a new one. With --cancel it
// cancels the unfinished one instead.
func (a *app) continueOrSubmit(ctx context.Context, service *restore.Service, request restore.Request, list *reusableList, f *restoreFlags) (*restore.Status, error) {
	_, stores := a.openStores(ctx, 0)
	listDigest, err := list.computeDigest(ctx, stores)
	if err != nil {
		return nil, err
	}
	owner := restore.CommandOwner(request, listDigest)
	status, err := service.FindUnfinished(ctx, owner, request)
	switch {
	case err != nil:
		return nil, err
	case f.shouldCancel && status == nil:
		return nil, errors.New("this command has no unfinished restore to cancel")
	case f.shouldCancel:
		return service.Cancel(ctx, status.ID)
	case status == nil:
		status, err = service.SubmitNew(ctx, owner, request)
		if err != nil {
			return nil, fmt.Errorf("keep the request in the archive (with read access only, add --state DIRECTORY): %w", err)
		}
	}
	return a.advanceRestore(ctx, service, status, f.shouldWait)
}

// advanceRestore advances a request once or, with shouldWait, until it ends.
func (a *app) advanceRestore(ctx context.Context, service *restore.Service, status *restore.Status, shouldWait bool) (_ *restore.Status, err error) {
	id := status.ID
	options := restore.Options{Progress: &restore.Progress{}, LeaveOpen: !status.IsFromCommandLine(), OnResolved: func(status *restore.Status) {
		if status.Quote.WaitSeconds > 0 && shouldWait && !a.quiet && !a.json {
			fmt.Fprintf(a.stderr, "Restoring %s.\n", status.Quote)
		}
	}}
	stop := a.showRestoreProgress(options.Progress)
	defer stop()
	err = retrieval.Poll(ctx, func() (bool, error) {
		status, err = service.Advance(ctx, id, options)
		return err != nil || !shouldWait || status.Phase.IsFinal(), err
	})
	return status, err
}

func (a *app) showRestoreProgress(p *restore.Progress) (stop func()) {
	return a.showProgress("restoring", func() progressCounts {
		return progressCounts{ObjectCount: p.Objects.Load(), ByteCount: p.Bytes.Load(), TotalObjectCount: p.Total.Load()}
	})
}

// convertRestoreError names the flag that a validation error is about. A price above the limit is not a usage error.
func convertRestoreError(err error) error {
	invalid, isInvalid := errors.AsType[*restore.ValidationError](err)
	switch {
	case !isInvalid || invalid.Field == "to":
		return err
	case invalid.Field == "objects":
		return newUsageError(err)
	case invalid.Field == "max_cost":
		return fmt.Errorf("--max-cost: %w", err)
	}
	return newUsageError(fmt.Errorf("--%s: %w", strings.ReplaceAll(invalid.Field, "_", "-"), err))
}

// getRestoreError returns the error, with its exit code, that status amounts to.
func getRestoreError(status *restore.Status) error {
	const again = "run the same command again later, or add --wait"
	switch status.Phase {
	case restore.Completed:
		return getProblemsError(status.Stats, status.Request.ObjectsFrom)
	case restore.Failed:
		return fmt.Errorf("the restore failed: %s", status.Error)
	case restore.Cancelled:
		return errors.New("the restore was cancelled")
	case restore.Retrieving:
		return withExitCode(exitRetrieving, fmt.Errorf("still retrieving %s: %s", formatCount(status.RetrievingBundleCount, "bundle"), again))
	default:
		return withExitCode(exitRetrieving, fmt.Errorf("the restore is under way in another process: %s", again))
	}
}

// getProblemsError returns the error for missing and failed objects, or nil. list is that of --objects-from, or "".
func getProblemsError(t restore.Stats, list address.Address) error {
	problems := t.Counts.Missing + t.Counts.Failed
	if problems == 0 {
		return nil
	}
	first := fmt.Sprintf("%s: %s", t.Problems[0].Address.Printable(), t.Problems[0].Reason)
	if problems > 1 {
		first = fmt.Sprintf("%s missing or failed, the first of them %s", formatCount(problems, "object"), first)
	}
	if t.Counts.Missing == t.Counts.Requested && list != "" {
		return fmt.Errorf("no entry of the list %s was restored; compare it with the output of archiver ls: %s", list.Printable(), first)
	}
	if t.Counts.Missing == t.Counts.Requested {
		return errors.New(first)
	}
	return withExitCode(exitPartial, errors.New(first))
}
