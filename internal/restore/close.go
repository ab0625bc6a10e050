package restore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

const (
	// notificationRetryPeriod is how long a notification that fails is tried again. Until then the request's schedule keeps firing.
	notificationRetryPeriod = 6 * time.Hour
	// removalBatchSize is the number of files that are removed for one read of the record.
	removalBatchSize = 1000
)

// closeRequest sends the notification of a request that has ended, and removes its work files and its open marker. If
// the request is resumed or replaced in the meantime, it stays open.
func (s *Service) closeRequest(ctx context.Context, r *record, notify func(context.Context, *Status) error) (*Status, error) {
	ended := r.getStatus()
	var err error
	if !r.Closed && !r.Notified && notify != nil && r.Phase != Cancelled {
		var isAcquired bool
		isAcquired, err = s.withLease(ctx, getRequestDirectory(r.ID)+"notifying", func(ctx context.Context, _ bool) (err error) {
			r, err = s.sendNotification(ctx, ended, notify)
			return err
		})
		if err == nil && !isAcquired {
			return ended, nil
		}
	}
	if err == nil && !r.Closed {
		r, err = s.markClosed(ctx, r)
	}
	switch {
	case errors.Is(err, errRequestReplaced):
		return s.GetStatus(ctx, ended.ID)
	case err != nil:
		return nil, err
	}
	r, err = s.removeOpenMarker(ctx, r.Owner, r)
	return r.getStatus(), err
}

// sendNotification calls notify, unless another process has, and returns the current record. After a crash between the
// call and its recording, the next process repeats the call.
func (s *Service) sendNotification(ctx context.Context, ended *Status, notify func(context.Context, *Status) error) (*record, error) {
	r, err := s.readEndedRecord(ctx, ended)
	if err != nil || r.Notified || r.Closed {
		return r, err
	}
	notifyErr := notify(ctx, r.getStatus())
	if notifyErr != nil {
		if now, err := s.state.Now(ctx); err != nil || now.Sub(r.EndedAt) < notificationRetryPeriod {
			return nil, notifyErr
		}
	}
	return s.updateEndedRecord(ctx, r, func(r *record) {
		r.Notified = true
		if notifyErr != nil {
			r.Error = strings.TrimPrefix(r.Error+"; no notification was sent: "+notifyErr.Error(), "; ")
		}
	})
}

// markClosed removes the work files of ended, and returns its record with Closed stored.
func (s *Service) markClosed(ctx context.Context, ended *record) (*record, error) {
	if err := s.removeWorkFiles(ctx, &ended.Status, ended.Plan); err != nil {
		return nil, err
	}
	return s.updateEndedRecord(ctx, ended, func(r *record) {
		r.Closed = true
		r.Counted = nil
	})
}

// readEndedRecord is readRecord that fails with errRequestReplaced unless the record still describes ended.
func (s *Service) readEndedRecord(ctx context.Context, ended *Status) (*record, error) {
	r, err := s.readRecord(ctx, ended.ID)
	if err == nil && !r.hasSameEnd(ended) {
		return nil, errRequestReplaced
	}
	return r, err
}

// updateEndedRecord is updateKnownRecord that fails with errRequestReplaced unless the record still describes ended.
func (s *Service) updateEndedRecord(ctx context.Context, ended *record, change func(*record)) (*record, error) {
	r, err := s.updateKnownRecord(ctx, ended, func(r *record) bool {
		if !r.hasSameEnd(&ended.Status) {
			return false
		}
		change(r)
		return true
	})
	if err == nil && !r.hasSameEnd(&ended.Status) {
		return nil, errRequestReplaced
	}
	return r, err
}

// removeWorkFiles removes the files of ended, except its record and the report of reported, which may be empty. It fails
// with errRequestReplaced rather than remove a plan that could be a later submission's.
func (s *Service) removeWorkFiles(ctx context.Context, ended *Status, reported planDirectory) error {
	directory := getRequestDirectory(ended.ID)
	isInPlan := func(name string) bool { return strings.Contains(strings.TrimPrefix(name, directory), "/") }
	removeBatch := func(names []string) error {
		// This read follows the listing. The files outside a plan only prevent repeated work, so they do not need it.
		if slices.ContainsFunc(names, isInPlan) {
			if _, err := s.readEndedRecord(ctx, ended); err != nil && !errors.Is(err, ErrNoRequest) {
				return err
			}
		}
		return task.Each(ctx, maxConcurrentStateRequests, names, s.state.Remove)
	}
	var names []string
	for file, err := range s.state.List(ctx, directory) {
		if err == nil && len(names) == removalBatchSize {
			err = removeBatch(names)
			names = nil
		}
		if err != nil {
			return err
		}
		if file.Key != getRecordName(ended.ID) && (reported == "" || !strings.HasPrefix(file.Key, reported.getReportsPrefix())) {
			names = append(names, file.Key)
		}
	}
	return removeBatch(names)
}

// removeOpenMarker removes the marker that owner has for the request r, and writes it again if r has been resumed. It
// returns the latest record that it knows, even with an error.
func (s *Service) removeOpenMarker(ctx context.Context, owner string, r *record) (*record, error) {
	name := getOpenMarkerName(owner, r.ID)
	if err := s.state.Remove(ctx, name); err != nil || r.Phase == Completed {
		return r, err
	}
	current, err := s.readRecord(ctx, r.ID)
	switch {
	case errors.Is(err, ErrNoRequest):
		return r, nil
	case err != nil:
		return r, err
	case current.Closed || current.Owner != owner:
		return current, nil
	}
	return current, s.state.Write(ctx, name, nil)
}
