package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/archiver"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/restore"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/source"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/verify"
)

const (
	// keepFor is shorter than a lease, so that no restored object is still protected when a history ends.
	keepFor = 5 * time.Minute
	// A bundle's size is also that of its buffer, and the default would take most of a history's time.
	bundleBytes = 16 * policy.KB
)

func (s *simulation) randomPolicy() policy.Policy {
	p := policy.Policy{
		Source: sourceRoot, DeleteSource: s.drawPercent(75), NoncurrentVersions: s.drawPercent(25),
		Bundle: policy.Bundle{
			Format:       chooseOne(s.random, policy.Tar, policy.Tar, policy.Tar, policy.TarZst, policy.TarGz, policy.Zip),
			StorageClass: chooseOne(s.random, policy.Standard, policy.Standard, policy.Standard, policy.Glacier, policy.DeepArchive),
			Size:         chooseOne(s.random, policy.KB, bundleBytes),
			Objects:      chooseOne(s.random, 1, 2, 100, 100),
		},
	}
	if s.drawPercent(35) {
		p.InspectEveryObject = new(false)
	}
	if s.retention.ObjectLock != nil {
		p.Retention = &policy.Retention{ObjectLock: s.retention.ObjectLock}
	}
	if p.DeleteSource && s.drawPercent(20) {
		p.DeleteAfter = policy.Duration(chooseOne(s.random, time.Second, time.Hour))
	}
	if s.drawPercent(15) {
		p.MaxObjectsPerRun, p.Priority = 1+s.Int64N(3), chooseOne(s.random, "", policy.OldestFirst, policy.LargestFirst)
	}
	if s.drawPercent(30) {
		p.LargeObjects = policy.LargeObjects{Threshold: largeBytes, Action: policy.LargeCopy}
	}
	if s.drawPercent(8) {
		p.Select.Tags = map[string]string{"team": "red"}
	}
	return p
}

func formatJSON[T any](value T) string {
	text, _ := json.Marshal(value) // Policies and requests always encode.
	return string(text)
}

func (s *simulation) startRun() {
	if len(s.source.Keys("")) == 0 {
		s.modifySource()
	}
	rules, breakpointKinds := s.randomPolicy(), archiveBreakpoints
	if s.hasHugeObject && s.drawPercent(70) {
		breakpointKinds, rules.LargeObjects = uploadBreakpoints, policy.LargeObjects{}
	}
	s.startProcess("archive "+formatJSON(rules), breakpointKinds, newArchiveCommand(rules))
}

// raceWithDelete pauses a run between its read of an object and the delete, changes that object, and resumes the run.
func (s *simulation) raceWithDelete() {
	if len(s.source.Keys("")) == 0 {
		s.writeObject(s.activeKey)
	}
	rules := s.randomPolicy()
	rules.DeleteSource, rules.DeleteAfter = true, 0
	p := s.startProcess("archive "+formatJSON(rules), deleteBreakpoints, newArchiveCommand(rules))
	if !p.exited {
		if len(p.reads) > 0 {
			s.activeKey = chooseOne(s.random, p.reads...).key
		}
		s.modifyKey(s.activeKey)
		s.resumeProcess(p, nil)
	}
}

func newArchiveCommand(rules policy.Policy) command {
	return func(ctx context.Context, p *process) (err error) {
		s, rules := p.simulation, rules.WithDefaults()
		if err := rules.Validate(archiveRoot); err != nil {
			p.withLock(func() { s.addViolation(misreported, "the history's policy is refused: %v", err) })
		}
		p.withLock(func() { p.archives, p.deleteAfter = true, rules.DeleteAfter.Std() })
		var outcomes []archiver.ObjectResult
		config := archiver.Config{
			Policy:   &rules,
			OnResult: func(o archiver.ObjectResult) { outcomes = append(outcomes, o) },
			Sleep:    func(_ context.Context, d time.Duration) { p.withLock(func() { s.clock.Advance(d) }) },
		}
		if config.Source, err = source.Open(ctx, p.stores, &rules); err != nil {
			return err
		}
		defer config.Source.Close()
		if config.Catalog, err = catalog.Open(ctx, p.writerConfig()); err != nil {
			return err
		}
		a, err := archiver.New(ctx, config)
		if err != nil {
			return err
		}
		defer a.Close()
		err = a.Run(ctx, source.FullRange())
		updatesIndex := false
		p.withLock(func() {
			s.assertReportConsistent(p, &rules, a, outcomes)
			updatesIndex = s.drawPercent(60)
		})
		if err != nil || !updatesIndex {
			return err
		}
		// The coordinator does this at the end of a run, unless it is killed first.
		return config.Catalog.UpdateIndex(ctx)
	}
}

func (s *simulation) assertReportConsistent(p *process, rules *policy.Policy, a *archiver.Archiver, outcomes []archiver.ObjectResult) {
	t := a.Stats()
	s.logf("%s reports %s; refusal: %v", p.name, formatJSON(t), a.DeletionDisabledReason())
	if t.Listed != t.Archived+t.Skipped.Total()+t.Failed.Total() || int64(len(outcomes)) != t.Listed-t.Failed[archiver.ReasonRunStopped] {
		s.addViolation(misreported, "%d outcomes do not add up to %+v", len(outcomes), t)
	}
	if limit := rules.MaxObjectsPerRun; limit > 0 && max(t.Archived, t.Deleted) > limit {
		s.addViolation(misreported, "%s went past its cap of %d: %+v", p.name, limit, t)
	}
	if !rules.DeleteSource && p.deleteCount > 0 {
		s.addViolation(lost, "%s deleted without being asked to", p.name)
	}
	p.deletesFailed = t.Failed[archiver.ReasonNotDeleted] > 0
	s.coverIf(capped, a.IsCapped())
	s.coverIf(keptForDeleteAfter, t.Kept[archiver.KeptUntilDeleteAfter] > 0)
	s.coverIf(keptForAnnotations, t.Kept[archiver.KeptUnsupportedAttribute] > 0)
	s.coverIf(deletedWithSampling, t.Deleted > 0 && !rules.InspectsEveryObject())
	s.coverIf(deletionRefused, a.DeletionDisabledReason() != nil)
	s.coverIf(deletedOnEvidence, t.Deleted > t.Archived)
	s.coverIf(deletedDespiteBatches, t.Deleted > 0 && s.ignoredConditions == s3server.InBatches)
	s.coverIf(deletedWithoutTheTable, t.Deleted > 0 && s.archive.Table == "")
}

// Requests are told apart by their owners, so that a sweep knows whether it may overwrite.
func (s *simulation) startRestore() {
	request := restore.Request{Overwrite: s.drawPercent(20), KeepFor: new(policy.Duration(keepFor))}
	if s.drawPercent(50) {
		request.Prefixes = []address.Address{sourceRoot}
	} else {
		request.Objects = []address.Address{sourceRoot.Join(chooseOne(s.random, keys...))}
	}
	if s.drawPercent(15) {
		request.AsOf = s.clock.Now().Add(-chooseOne(s.random, 3*time.Second, time.Hour))
	}
	owner, submits := fmt.Sprint("overwrite-", request.Overwrite), s.drawPercent(80)
	s.startProcess(fmt.Sprintf("sweep restores; submit: %t %s", submits, formatJSON(request)), restoreBreakpoints, func(ctx context.Context, p *process) error {
		p.withLock(func() { p.mayOverwrite = request.Overwrite })
		c, err := p.openCatalog(ctx)
		if err != nil {
			return err
		}
		service := restore.New(c, p.stores)
		if submits {
			if _, err := service.Submit(ctx, owner, p.name, request); err != nil {
				return err
			}
		}
		return service.AdvanceOpenRequests(ctx, owner, restore.Options{})
	})
}

func (s *simulation) startReindex() {
	detach := s.archive.Table != "" && s.drawPercent(20)
	s.startProcess(fmt.Sprint("reindex; detach: ", detach), maintenanceBreakpoints, newReindexCommand(detach))
}

func newReindexCommand(detach bool) command {
	return func(ctx context.Context, p *process) error {
		config := p.writerConfig()
		if detach {
			config.Archive.Table = ""
		}
		repair, err := verify.Reindex(ctx, config, verify.ReindexOptions{Detach: detach, Retrieval: verify.RetrievalOptions{Tier: policy.TierBulk, Days: 1}})
		if err == nil {
			p.withLock(func() {
				p.simulation.coverIf(reindexed, repair.Written > 0)
				p.simulation.coverIf(retiredByReindex, repair.Tombstoned.BundleCount > 0)
			})
		}
		return err
	}
}
