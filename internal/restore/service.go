package restore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// maxConcurrentStateRequests is how many of a request's own files are read or removed at once.
const maxConcurrentStateRequests = 64

// Service keeps the restore requests of one archive. It is safe for concurrent use.
type Service struct {
	archive *catalog.Catalog
	state   *state.Store
	// stateArchive contains state and the restore markers. It differs from archive after WithStateIn.
	stateArchive *catalog.Catalog
	stores       store.Opener
}

// New returns the archive's service. Destinations and lists are opened through stores.
func New(archive *catalog.Catalog, stores store.Opener) *Service {
	return &Service{archive: archive, stateArchive: archive, state: archive.State(), stores: stores}
}

// WithStateIn returns the service with its requests and restore markers in other, for an archive that is read-only.
func (s *Service) WithStateIn(other *catalog.Catalog) *Service {
	return &Service{archive: s.archive, stateArchive: other, state: other.State(), stores: s.stores}
}

// Submit stores a request under an id, for its owner to find with ListOpen. Nothing happens until it is advanced.
// The same request again returns its status, whatever its phase; a different one fails with ErrExists.
func (s *Service) Submit(ctx context.Context, owner, id string, request Request) (*Status, error) {
	request = request.WithDefaults()
	if err := errors.Join(CheckID(owner), CheckID(id), request.Validate(s.archive.Address())); err != nil {
		return nil, err
	}
	now, err := s.state.Now(ctx)
	if err != nil {
		return nil, err
	}
	r := &record{
		Version: request.getRecordVersion(), Request: request, Owner: owner,
		ID: id, Archive: s.archive.Address(), Phase: Pending, SubmittedAt: now,
	}
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	// The marker goes first: a request without one would never be advanced.
	if err := s.state.Write(ctx, getOpenMarkerName(owner, id), nil); err != nil {
		return nil, err
	}
	if _, err = s.state.CompareAndSwap(ctx, getRecordName(id), state.Revision{}, data); !errors.Is(err, store.ErrPreconditionFailed) {
		return r.getStatus(), err
	}
	if r, err = s.readRecord(ctx, id); err != nil {
		return nil, err
	}
	if r.Closed || r.Owner != owner {
		if r, err = s.removeOpenMarker(ctx, owner, r); err != nil {
			return nil, err
		}
	}
	if r.Owner != owner || !r.Request.Equal(&request) {
		return nil, fmt.Errorf("%s: %w", id, ErrExists)
	}
	return s.getCurrentStatus(ctx, r)
}

// GetStatus reads a request's progress with read access only, or fails with ErrNoRequest.
func (s *Service) GetStatus(ctx context.Context, id string) (*Status, error) {
	r, err := s.readRecord(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.getCurrentStatus(ctx, r)
}

// getCurrentStatus returns the status of r, with the units that were finished since the record was stored.
func (s *Service) getCurrentStatus(ctx context.Context, r *record) (*Status, error) {
	if r.Plan != "" && !r.Phase.IsFinal() {
		finishedUnits, err := s.readUncountedStats(ctx, r)
		if err != nil {
			return nil, err
		}
		r.addUnitStats(finishedUnits)
	}
	return r.getStatus(), nil
}

// ListOpen returns the ids of an owner's requests that are not closed, in order.
func (s *Service) ListOpen(ctx context.Context, owner string) ([]string, error) {
	var ids []string
	for marker, err := range s.state.List(ctx, getOpenMarkerName(owner, "")) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, strings.TrimPrefix(marker.Key, getOpenMarkerName(owner, "")))
	}
	return ids, nil
}

// AdvanceOpenRequests advances each open request of an owner. One that fails does not block the others.
func (s *Service) AdvanceOpenRequests(ctx context.Context, owner string, options Options) error {
	var problems []error
	for marker, err := range s.state.List(ctx, getOpenMarkerName(owner, "")) {
		if err != nil {
			return errors.Join(append(problems, err)...)
		}
		status, err := s.Advance(ctx, strings.TrimPrefix(marker.Key, getOpenMarkerName(owner, "")), options)
		if errors.Is(err, ErrNoRequest) {
			err = s.removeStaleMarker(ctx, marker)
		}
		if status == nil || !status.Closed {
			problems = append(problems, err)
		}
	}
	return errors.Join(problems...)
}

// removeStaleMarker removes the marker of a Submit that crashed between its two writes.
func (s *Service) removeStaleMarker(ctx context.Context, marker store.Object) error {
	now, err := s.state.Now(ctx)
	if err != nil || now.Sub(marker.LastModified) < lease.Duration {
		return err
	}
	return s.state.Remove(ctx, marker.Key)
}

// Cancel ends a request, unless it has ended already. What was restored stays. Workers stop within a heartbeat, and
// S3 completes the retrievals that it has begun.
func (s *Service) Cancel(ctx context.Context, id string) (*Status, error) {
	r, err := s.updateProgress(ctx, id, func(r *record, now time.Time) {
		r.markEnded(Cancelled, "", now)
	})
	if err != nil {
		return nil, err
	}
	if r.Phase != Cancelled {
		return r.getStatus(), nil
	}
	return s.closeRequest(ctx, r, nil)
}

// Reopen makes a request that failed or was cancelled pending again. It is then resolved anew, its report starts over,
// and the objects that were restored count as already there. A request in any other phase is left unchanged.
func (s *Service) Reopen(ctx context.Context, id string) (*Status, error) {
	r, err := s.readRecord(ctx, id)
	if err != nil {
		return nil, err
	}
	if r.Phase != Failed && r.Phase != Cancelled {
		return s.getCurrentStatus(ctx, r)
	}
	now, err := s.state.Now(ctx)
	if err != nil {
		return nil, err
	}
	err = s.removeWorkFiles(ctx, &r.Status, r.Plan)
	if errors.Is(err, errRequestReplaced) {
		return s.GetStatus(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	// The marker goes first, as in Submit. It is written again because a job removes it for as long as the record is closed.
	if err := s.state.Write(ctx, getOpenMarkerName(r.Owner, id), nil); err != nil {
		return nil, err
	}
	r, err = s.updateKnownRecord(ctx, r, func(r *record) bool {
		hasStopped := r.Phase == Failed || r.Phase == Cancelled
		if hasStopped {
			*r = record{
				Version: r.Version, Request: r.Request, Owner: r.Owner, ID: id, Archive: r.Archive, Phase: Pending, SubmittedAt: now,
				WritingSince: r.WritingSince,
			}
		}
		return hasStopped
	})
	if err != nil {
		return nil, err
	}
	return r.getStatus(), s.state.Write(ctx, getOpenMarkerName(r.Owner, id), nil)
}

// DeleteRequest cancels a request and removes its files, the report too, so that its id can be used again.
func (s *Service) DeleteRequest(ctx context.Context, id string) error {
	status, err := s.Cancel(ctx, id)
	switch {
	case errors.Is(err, ErrNoRequest):
		return nil
	case err != nil:
		return err
	case !status.Phase.IsFinal():
		return errRequestReplaced
	}
	return s.deleteEndedRequest(ctx, status)
}

// deleteEndedRequest removes every file of ended, or fails with errRequestReplaced.
func (s *Service) deleteEndedRequest(ctx context.Context, ended *Status) error {
	if err := s.removeWorkFiles(ctx, ended, ""); err != nil {
		return err
	}
	if _, err := s.readEndedRecord(ctx, ended); err != nil && !errors.Is(err, ErrNoRequest) {
		return err
	}
	if err := s.state.Remove(ctx, getOpenMarkerName(ended.Owner, ended.ID)); err != nil {
		return err
	}
	return s.state.Remove(ctx, getRecordName(ended.ID))
}

// DeleteClosedRequests deletes the requests that were closed before a time, except those for whose owner keep returns true.
func (s *Service) DeleteClosedRequests(ctx context.Context, before time.Time, keep func(owner string) bool) error {
	for file, err := range s.state.List(ctx, requestsDir) {
		if err != nil {
			return err
		}
		id, _, _ := strings.Cut(strings.TrimPrefix(file.Key, requestsDir), "/")
		if file.Key != getRecordName(id) || !file.LastModified.Before(before) {
			continue
		}
		r, err := s.readRecord(ctx, id)
		if err == nil && r.Closed && !keep(r.Owner) {
			err = s.deleteEndedRequest(ctx, r.getStatus())
		}
		if err != nil && !errors.Is(err, ErrNoRequest) && !errors.Is(err, errRequestReplaced) {
			return err
		}
	}
	return nil
}

// readRecord reads the record of the request id, with its revision, or fails with ErrNoRequest.
func (s *Service) readRecord(ctx context.Context, id string) (*record, error) {
	if err := CheckID(id); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoRequest, err)
	}
	r, revision, err := s.state.ReadJSON[record](ctx, getRecordName(id))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	r.revision = revision
	return &r, s.checkRecord(id, &r, revision)
}

// checkRecord fails with ErrNoRequest if revision is zero, and with another error if this program cannot read r.Version.
func (s *Service) checkRecord(id string, r *record, revision state.Revision) error {
	switch {
	case revision.ETag == "":
		return fmt.Errorf("%w: %s in %s", ErrNoRequest, id, s.archive.Address().Printable())
	case r.Version < baseRecordVersion || r.Version > selectionRecordVersion:
		return fmt.Errorf("the restore %s has version %d and this program reads version %d: upgrade Archiver", id, r.Version, selectionRecordVersion)
	}
	return nil
}

var errUnchanged = errors.New("the record needs no change")

// updateRecord changes a record. change reports whether it did, and may run several times.
func (s *Service) updateRecord(ctx context.Context, id string, change func(*record) bool) (*record, error) {
	r, err := s.state.UpdateJSON(ctx, getRecordName(id), func(r *record, revision state.Revision) error {
		if err := s.checkRecord(id, r, revision); err != nil || change(r) {
			return err
		}
		return errUnchanged
	})
	if err != nil && !errors.Is(err, errUnchanged) {
		return nil, err
	}
	return &r, nil
}

// updateKnownRecord is updateRecord without the read, as long as known is still the stored revision.
func (s *Service) updateKnownRecord(ctx context.Context, known *record, change func(*record) bool) (*record, error) {
	updated := *known
	if known.revision.ETag == "" || !change(&updated) {
		return s.updateRecord(ctx, known.ID, change)
	}
	data, err := json.Marshal(&updated)
	if err != nil {
		return nil, err
	}
	updated.revision, err = s.state.CompareAndSwap(ctx, getRecordName(known.ID), known.revision, data)
	if errors.Is(err, store.ErrPreconditionFailed) {
		return s.updateRecord(ctx, known.ID, change)
	}
	return &updated, err
}

// updateProgress adds the stats of finished units to the record. It completes the request if no object remains, and
// otherwise applies change.
func (s *Service) updateProgress(ctx context.Context, id string, change func(r *record, now time.Time)) (*record, error) {
	seen, err := s.readRecord(ctx, id)
	if err != nil || seen.Phase.IsFinal() {
		return seen, err
	}
	now, err := s.state.Now(ctx)
	if err != nil {
		return nil, err
	}
	finishedUnits, err := s.readUncountedStats(ctx, seen)
	if err != nil {
		return nil, err
	}
	return s.updateKnownRecord(ctx, seen, func(r *record) bool {
		if r.Phase.IsFinal() {
			return false
		}
		if r.Plan == seen.Plan {
			r.addUnitStats(finishedUnits)
		}
		if r.Plan != "" && r.Counts.Remaining == 0 {
			r.markEnded(Completed, "", now)
		} else {
			change(r, now)
		}
		return true
	})
}

// readUncountedStats reads the stats of the finished units that r does not include.
func (s *Service) readUncountedStats(ctx context.Context, r *record) ([]unitStats, error) {
	if r.Plan == "" {
		return nil, nil
	}
	var finishedUnits []unitStats
	counted := r.getCountedUnits()
	for file, err := range s.state.List(ctx, r.Plan.getStatsPrefix()) {
		if err != nil {
			return nil, err
		}
		if n, err := r.Plan.parseUnitIndex(file.Key); err == nil && n >= 0 && n < r.UnitCount && counted.Bit(n) == 0 {
			finishedUnits = append(finishedUnits, unitStats{unitIndex: n})
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentStateRequests)
	for i := range finishedUnits {
		group.Go(func() (err error) {
			finished := &finishedUnits[i]
			finished.Stats, _, err = s.state.ReadJSON[Stats](ctx, r.Plan.getStatsName(finished.unitIndex))
			if errors.Is(err, store.ErrNotFound) {
				finished.unitIndex = -1 // The request has just ended, and its work files are being removed.
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(finishedUnits, func(t unitStats) bool { return t.unitIndex < 0 }), err
}
