// Package layout names every key and prefix of an archive, and says which must be durable and which jobs change them.
// The IAM documents derive from Entries, so a job's role cannot write under a prefix that is missing here.
package layout

import (
	"slices"
	"strings"
)

// Keys and prefixes, relative to the archive's root.
const (
	Descriptor = "archive.json"
	Bundles    = "bundles/"
	Manifests  = "manifests/"
	Tombstones = "tombstones/"
	State      = "state/"
	// IndexRoot and IndexSegments are the key index. Journal names the changes that it does not cover yet.
	IndexRoot     = "index/root"
	IndexSegments = "index/segments/"
	Journal       = "journal/"
)

// Prefixes relative to Tombstones.
const (
	BundleTombstones  = "bundles/"
	RowTombstones     = "rows/"
	ErasureTombstones = "erasures/"
	DeleteMarkers     = "markers/"
)

// Keys and prefixes relative to State, as state.Store takes them.
const (
	AccessLogDigests    = "access/"
	AppliedPolicies     = "applied/"
	DoctorReports       = "doctor/"
	ErasureReceipts     = "erasures/"
	GatewayBudget       = "gateway/budget.json"
	Imports             = "imports/"
	Inspections         = "inspect/"
	LatestRuns          = "latest/"
	LegalHolds          = "legal-holds.json"
	OpenRestores        = Restores + "open/"
	OwnMarkers          = "own-markers/"
	PendingCommits      = "pending/"
	PruneCaches         = "prune/"
	RepackLeases        = "repacks/"
	RestoreMarkers      = "holds/"
	RestoreRequests     = Restores + "requests/"
	Restores            = "restores/"
	RunOutcomes         = "outcomes/"
	RunRecords          = "runs/"
	RunRequests         = "requested/"
	RunShards           = "parts/"
	SourceAccounts      = "accounts/"
	UnsentNotifications = "unsent/"
	UsageLedger         = "usage.json"
	VerifySamples       = "verify/"
)

// Jobs is a set of a policy's jobs.
type Jobs uint8

// A policy's jobs, one for each IAM role.
const (
	// ArchiveJob runs, verifies and checks a policy.
	ArchiveJob Jobs = 1 << iota
	// PruneJob expires, erases, repacks and purges.
	PruneJob
)

// Entry is one key, or one prefix if Path ends with a slash.
type Entry struct {
	// Path is relative to the archive's root.
	Path string
	// Durable means that expiring it loses data, a legal hold or a record that cannot be rebuilt.
	Durable bool
	// Immutable means that every write is conditional on the key being absent.
	Immutable bool
	// Writers may put objects at Path, and Deleters may delete them. Terraform and the command line use the caller's
	// credentials, and the roles of a restore or an API are confined to their own requests.
	Writers, Deleters Jobs
}

// IsPrefix reports whether Path is a prefix and not a single key.
func (e Entry) IsPrefix() bool { return strings.HasSuffix(e.Path, "/") }

// Entries returns all that an archive contains. No entry contains another.
func Entries() []Entry {
	const bothJobs = ArchiveJob | PruneJob
	return []Entry{
		{Path: Descriptor, Durable: true, Writers: bothJobs},
		{Path: Bundles, Durable: true, Immutable: true, Writers: bothJobs, Deleters: PruneJob},
		{Path: Manifests, Durable: true, Immutable: true, Writers: bothJobs, Deleters: PruneJob},
		{Path: Tombstones + BundleTombstones, Durable: true, Immutable: true, Writers: PruneJob, Deleters: PruneJob},
		{Path: Tombstones + RowTombstones, Durable: true, Immutable: true, Writers: PruneJob, Deleters: PruneJob},
		{Path: Tombstones + ErasureTombstones, Durable: true, Immutable: true, Writers: PruneJob},
		{Path: Tombstones + DeleteMarkers, Durable: true, Immutable: true, Writers: bothJobs, Deleters: PruneJob},
		{Path: IndexRoot, Writers: bothJobs, Deleters: bothJobs},
		{Path: IndexSegments, Immutable: true, Writers: bothJobs, Deleters: bothJobs},
		{Path: Journal, Durable: true, Immutable: true, Writers: bothJobs, Deleters: bothJobs},

		{Path: State + AccessLogDigests, Writers: ArchiveJob, Deleters: ArchiveJob},
		{Path: State + AppliedPolicies, Durable: true},
		{Path: State + DoctorReports, Writers: ArchiveJob, Deleters: ArchiveJob},
		{Path: State + ErasureReceipts, Durable: true, Writers: PruneJob},
		{Path: State + GatewayBudget},
		{Path: State + Imports},
		{Path: State + Inspections, Writers: ArchiveJob},
		{Path: State + LatestRuns, Writers: ArchiveJob},
		{Path: State + LegalHolds, Durable: true},
		{Path: State + OpenRestores, Deleters: PruneJob},
		{Path: State + OwnMarkers, Durable: true, Writers: ArchiveJob},
		{Path: State + PendingCommits, Writers: bothJobs, Deleters: bothJobs},
		{Path: State + PruneCaches, Writers: PruneJob},
		{Path: State + RepackLeases, Writers: PruneJob, Deleters: PruneJob},
		{Path: State + RestoreMarkers, Writers: PruneJob, Deleters: PruneJob},
		{Path: State + RestoreRequests, Deleters: PruneJob},
		{Path: State + RunOutcomes, Writers: ArchiveJob, Deleters: PruneJob},
		{Path: State + RunRecords, Writers: ArchiveJob, Deleters: PruneJob},
		{Path: State + RunRequests, Deleters: PruneJob},
		{Path: State + RunShards, Writers: ArchiveJob, Deleters: PruneJob},
		{Path: State + SourceAccounts, Durable: true},
		{Path: State + UnsentNotifications, Writers: bothJobs, Deleters: bothJobs},
		{Path: State + UsageLedger, Durable: true, Writers: PruneJob},
		{Path: State + VerifySamples, Writers: ArchiveJob},
	}
}

// ListRootPaths returns the keys and prefixes directly under the archive's root, sorted.
func ListRootPaths() []string {
	var paths []string
	for _, entry := range Entries() {
		paths = append(paths, strings.SplitAfter(entry.Path, "/")[0])
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
