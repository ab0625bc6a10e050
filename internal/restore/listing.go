package restore

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/task"
)

// ListQuery selects the requests that ListRequests returns.
type ListQuery struct {
	// IDPrefix, if not empty, selects the requests whose ids start with it.
	IDPrefix string
	// OpenOnly leaves out closed requests. The cost then does not depend on their number.
	OpenOnly bool
	// Limit is the number of most recently changed requests to return. Zero is no limit.
	Limit int
}

// ListRequests returns the status of requests, the most recently submitted first. It needs only read access.
func (s *Service) ListRequests(ctx context.Context, query ListQuery) ([]*Status, error) {
	prefix := requestsDir + query.IDPrefix
	if query.OpenOnly {
		prefix = openDir
	}
	var files []store.Object
	for file, err := range s.state.List(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		id := path.Base(file.Key)
		if !query.OpenOnly {
			id = path.Base(path.Dir(file.Key))
		}
		if strings.HasPrefix(id, query.IDPrefix) && (query.OpenOnly || file.Key == getRecordName(id)) {
			files = append(files, store.Object{Key: id, LastModified: file.LastModified})
		}
	}
	slices.SortStableFunc(files, func(a, b store.Object) int { return b.LastModified.Compare(a.LastModified) })
	if query.Limit > 0 {
		files = files[:min(len(files), query.Limit)]
	}
	statuses := make([]*Status, len(files))
	err := task.EachIndexed(ctx, maxConcurrentStateRequests, files, func(ctx context.Context, i int, file store.Object) (err error) {
		statuses[i], err = s.GetStatus(ctx, file.Key)
		if errors.Is(err, ErrNoRequest) {
			return nil // It was deleted after the listing, or its submission was interrupted.
		}
		return err
	})
	statuses = slices.DeleteFunc(statuses, func(status *Status) bool { return status == nil })
	slices.SortStableFunc(statuses, func(a, b *Status) int { return b.SubmittedAt.Compare(a.SubmittedAt) })
	return statuses, err
}

// ListOpenThenRecent returns at most limit requests whose ids start with idPrefix: the open ones, and then the most
// recently changed closed ones. hasMore reports whether it left any out.
func (s *Service) ListOpenThenRecent(ctx context.Context, idPrefix string, limit int) (_ []*Status, hasMore bool, _ error) {
	open, err := s.ListRequests(ctx, ListQuery{IDPrefix: idPrefix, OpenOnly: true, Limit: limit + 1})
	if err != nil {
		return nil, false, err
	}
	recent, err := s.ListRequests(ctx, ListQuery{IDPrefix: idPrefix, Limit: limit + 1})
	recent = slices.DeleteFunc(recent, func(status *Status) bool {
		return slices.ContainsFunc(open, func(other *Status) bool { return other.ID == status.ID })
	})
	statuses := append(append([]*Status{}, open...), recent...)
	return statuses[:min(len(statuses), limit)], len(statuses) > limit, err
}
