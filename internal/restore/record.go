package restore

import (
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/layout"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
)

// A request's files, under state/:
//
//	restores/open/<owner>/<id>                         marks it as open
//	restores/requests/<id>/status.json                 the record
//	restores/requests/<id>/started                     says that its first job was submitted
//	restores/requests/<id>/<plan>/work/plan.json       the bundles and units that were resolved
//	restores/requests/<id>/<plan>/work/units/<n>       a unit's rows, as a manifest
//	restores/requests/<id>/<plan>/work/leases/<n>      who is restoring it
//	restores/requests/<id>/<plan>/report/<n>.jsonl.gz  its results; storing them commits the unit
//	restores/requests/<id>/<plan>/work/done/<n>        their stats
//
// Each attempt to resolve writes under its own <plan>, and the record names the one that took effect.
const (
	openDir     = layout.OpenRestores
	requestsDir = layout.RestoreRequests

	// A record has selectionRecordVersion if a program that ignored its selection or AllVersions would restore other objects.
	baseRecordVersion      = 1
	selectionRecordVersion = 2
)

// StatePrefixes are where the files of an owner's requests lie, relative to the archive, for confining a role to
// them. ids is what those requests' ids start with, or one id and a slash.
func StatePrefixes(owner, ids string) (markers, requests string) {
	return layout.State + openDir + owner + "/", layout.State + requestsDir + ids
}

func getOpenMarkerName(owner, id string) string { return openDir + owner + "/" + id }
func getRequestDirectory(id string) string      { return requestsDir + id + "/" }
func getRecordName(id string) string            { return getRequestDirectory(id) + "status.json" }

// planDirectory is the prefix of the files of one attempt to resolve a request.
type planDirectory string

func (d planDirectory) getWorkPrefix() string     { return string(d) + "work/" }
func (d planDirectory) getPlanName() string       { return d.getWorkPrefix() + "plan.json" }
func (d planDirectory) getUnitsPrefix() string    { return d.getWorkPrefix() + "units/" }
func (d planDirectory) getUnitName(n int) string  { return d.getUnitsPrefix() + strconv.Itoa(n) }
func (d planDirectory) getLeasesPrefix() string   { return d.getWorkPrefix() + "leases/" }
func (d planDirectory) getLeaseName(n int) string { return d.getLeasesPrefix() + strconv.Itoa(n) }
func (d planDirectory) getStatsPrefix() string    { return d.getWorkPrefix() + "done/" }
func (d planDirectory) getStatsName(n int) string { return d.getStatsPrefix() + strconv.Itoa(n) }
func (d planDirectory) getReportsPrefix() string  { return string(d) + "report/" }
func (d planDirectory) getReportName(n int) string {
	return fmt.Sprintf("%s%06d.jsonl.gz", d.getReportsPrefix(), n)
}
func (d planDirectory) getUnresolvedName(n int) string {
	return fmt.Sprintf("%sunpinned-%06d.jsonl.gz", d.getReportsPrefix(), n)
}

func (d planDirectory) parseUnitIndex(name string) (int, error) {
	return strconv.Atoi(strings.TrimPrefix(name, d.getStatsPrefix()))
}

// record is a request as it is stored. It changes only by conditional writes.
type record struct {
	Version int `json:"version"`
	Status
	Request Request `json:"request"`
	Owner   string  `json:"owner"`
	Closed  bool    `json:"closed,omitempty"`

	Plan      planDirectory `json:"plan,omitempty"`
	UnitCount int           `json:"units,omitempty"`
	// Counted has a bit for each unit that Stats includes.
	Counted []byte `json:"counted,omitempty"`
	// DeniedAttemptCount counts the attempts in a row that were denied access.
	DeniedAttemptCount int       `json:"refusals,omitempty"`
	FannedOutAt        time.Time `json:"fanned_out_at,omitzero"`
	Notified           bool      `json:"notified,omitempty"`
	// WritingSince is set before the first write of a request with AllVersions, which replaces no older object.
	WritingSince time.Time `json:"writing_since,omitzero"`

	// revision is that of the stored record that this one was read from, or zero if it is unknown.
	revision state.Revision
}

func (r *record) getStatus() *Status {
	status := r.Status
	status.Request = r.Request
	status.Owner = r.Owner
	status.Closed = r.Closed
	return &status
}

// getCountedUnits returns a bit set, by unit index, of the units that Stats includes.
func (r *record) getCountedUnits() *big.Int { return new(big.Int).SetBytes(r.Counted) }

// addUnitStats adds the units that Stats does not include yet.
func (r *record) addUnitStats(finishedUnits []unitStats) {
	counted := r.getCountedUnits()
	for _, t := range finishedUnits {
		if counted.Bit(t.unitIndex) == 0 {
			counted.SetBit(counted, t.unitIndex, 1)
			r.addStats(t.Stats)
		}
	}
	r.Counted = counted.Bytes()
}

// markEnded sets a final phase, its error text and the end time, in memory only.
func (r *record) markEnded(phase Phase, problem string, now time.Time) {
	r.Phase = phase
	r.Error = problem
	r.EndedAt = now
	r.RetrievingBundleCount = 0
}

// hasSameEnd reports whether r still describes the submission that ended did, which has a final phase.
func (r *record) hasSameEnd(ended *Status) bool {
	return r.Phase == ended.Phase && r.SubmittedAt.Equal(ended.SubmittedAt)
}

type unitStats struct {
	unitIndex int
	Stats
}

// plan is the bundles and units that a request resolved to.
type plan struct {
	Bundles []*catalog.Bundle `json:"bundles"`
	Units   []unit            `json:"units"`
	// HasSourceDirectories is true if each source gets a directory under the request's To.
	HasSourceDirectories bool `json:"has_source_directories,omitempty"`
}

// unit is a set of adjacent objects of one bundle, which are leased, restored and reported together.
type unit struct {
	// BundleIndex is an index into plan.Bundles.
	BundleIndex int   `json:"bundle"`
	ObjectCount int64 `json:"objects"`
	ByteCount   int64 `json:"bytes"`
	// RowBytes is the memory of the rows' keys and attributes.
	RowBytes int64 `json:"row_bytes,omitempty"`
	versionSlot
}
