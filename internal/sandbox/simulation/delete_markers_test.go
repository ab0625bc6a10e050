package simulation

import (
	"context"
	"fmt"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
)

// recordedDelete is one call of Catalog.RecordDeletes, as a gateway makes it after it deletes the live object.
type recordedDelete struct {
	key       string
	deletedAt time.Time
	// startTick is when the call began, and returnTick when it succeeded, or zero.
	startTick, returnTick int
}

func (s *simulation) startRecordDelete() {
	key := chooseOne(s.random, s.activeKey, chooseOne(s.random, keys...))
	s.deleteObject(key)
	// The delete ends the owner's intent even if the live object was already archived and deleted.
	s.observeOwnerChange(key)
	// The store's clock has whole seconds, so events within one have no known order.
	s.clock.Advance(2 * time.Second)
	d := &recordedDelete{key: key, deletedAt: s.clock.Now(), startTick: s.nextTick()}
	s.clock.Advance(2 * time.Second)
	s.recordedDeletes = append(s.recordedDeletes, d)
	for _, p := range s.suspended {
		s.coverIf(deleteRecordedMidPrune, p.prunes || p.erasure != nil)
	}
	s.startProcess(fmt.Sprintf("record the delete of %q", key), maintenanceBreakpoints, func(ctx context.Context, p *process) error {
		c, err := p.openCatalog(ctx)
		if err != nil {
			return err
		}
		markedCount, err := c.RecordDeletes(ctx, []catalog.OwnerDelete{{Address: sourceRoot.Join(key), DeletedAt: d.deletedAt}})
		if err == nil {
			p.withLock(func() {
				d.returnTick = s.nextTick()
				s.coverIf(deleteMarkerWritten, markedCount > 0)
			})
		}
		return err
	})
}

// assertDeletesHonoured checks that no reader picks a copy that a run committed before a recorded delete of its key.
func (s *simulation) assertDeletesHonoured(visible visibleCopies) {
	for _, d := range s.recordedDeletes {
		picked, isPicked := visible[d.key].Pick("", time.Time{})
		// A delete cannot mark the rows of a manifest that is lost at the time.
		if !isPicked || d.returnTick == 0 || s.damageTick > 0 || picked.ObservedAt.After(d.deletedAt) {
			continue
		}
		if b := s.findLastCommit(&picked); b != nil && b.commitTick < d.startTick {
			s.addViolation(stale, "the delete of %q was recorded, and readers pick the first of %s", d.key, formatCopies(visible[d.key]))
		}
	}
}
