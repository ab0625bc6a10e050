package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/memtable"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
)

const (
	sourceRoot  address.Address = "s3://logs/"
	archiveRoot address.Address = "s3://archive/a/"

	day = 24 * time.Hour
	// maxJobDuration is when Batch ends a job.
	maxJobDuration = 14 * day
)

var startTime = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)

// searchableKey is long enough that it does not occur by chance, and shares no prefix with another key.
const searchableKey = "b customer"

// The last key is invalid in XML, so it cannot be part of a DeleteObjects request.
var keys = []string{"a", "a/1", searchableKey, "d/2", "d/\x10"}

// simulation is one history's S3 server, index table and processes, with the model that checks them.
type simulation struct {
	// mu makes each request atomic with its observation by the model. The history's goroutine holds it too, except
	// while it waits on stateChanged for a process to pause or exit.
	mu           sync.Mutex
	stateChanged *sync.Cond

	*model
	random
	s3    *s3server.Server
	table *memtable.Table

	focus             *focus
	archive           policy.Archive
	ignoredConditions s3server.DeleteScope
	// hasHugeObject adds a body that needs a multipart upload.
	hasHugeObject bool
	// hasRetention adds prunes, erasures, legal holds and damage to the archive.
	hasRetention bool
	// hasSmallIndexLimits makes a few keys fill several segments of the key index, so that updates merge them.
	hasSmallIndexLimits bool
	// hasACLs enables ACLs on the source bucket, and hasReplication gives new objects a replication status.
	hasACLs, hasReplication bool
	// activeKey is the source key of the latest request. The owner prefers it, to provoke races.
	activeKey string
	processes map[string]*process
	// recordWriters maps the key of a pending record to its writer.
	recordWriters map[string]*process
	// suspended are the processes that are paused between two steps.
	suspended    []*process
	lostObjects  []lostObject
	finalRunDone bool
}

func newSimulation(seed uint64) *simulation {
	s := &simulation{s3: s3server.New(), table: memtable.New(), processes: map[string]*process{}, recordWriters: map[string]*process{}, activeKey: keys[0]}
	s.stateChanged, s.random = sync.NewCond(&s.mu), newRandom(seed, 0)
	s.s3.Clock.Freeze()
	s.s3.Clock.Set(startTime)
	s.model = newModel(s.s3)
	s.s3.CreateBucket("out")
	s.s3.SetFaults(s.interceptRequest)
	s.table.Around = s.aroundTable

	s.archive = policy.Archive{Address: archiveRoot, Table: chooseOne(s.random, "", "index")}
	s.hasHugeObject, s.hasRetention, s.hasACLs, s.hasReplication = s.drawPercent(1), s.drawPercent(40), s.drawPercent(35), s.drawPercent(15)
	s.retention = s.randomRetention()
	s.hasSmallIndexLimits = s.drawPercent(60)
	if s.drawPercent(15) {
		s.ignoredConditions = chooseOne(s.random, s3server.InBatches, s3server.InBatches, s3server.Everywhere)
	}
	s.focus = getFocus(seed)
	s.focus.configure(s)
	if s.hasRetention && s.drawPercent(20) {
		s.retention.ObjectLock = &policy.ObjectLock{Mode: "COMPLIANCE", For: policy.Duration(lockPeriod)}
	}
	s.s3.Configure(func(o *s3server.Options) { o.IgnoreDeleteConditions, o.RetrievalDelay = s.ignoredConditions, time.Hour })
	if s.drawPercent(45) {
		s.setVersioning(s3server.Enabled)
	}
	if s.hasACLs {
		s.source.Configure(func(c *s3server.BucketConfig) { c.Ownership = "ObjectWriter" })
	}
	if locks := s.retention.ObjectLock != nil; s.drawPercent(25) || locks {
		s.archiveBucket.Configure(func(c *s3server.BucketConfig) { c.Versioning, c.ObjectLock = s3server.Enabled, locks })
	}
	s.logf("seed %d, focus %s, table %q, delete conditions ignored %d, huge object %t, ACLs %t, small index limits %t, retention %s",
		seed, s.focus.name, s.archive.Table, s.ignoredConditions, s.hasHugeObject, s.hasACLs, s.hasSmallIndexLimits, formatJSON(s.retention))
	return s
}

// populateSource writes the first objects. With retention it usually archives them, so that the steps start from bundles.
func (s *simulation) populateSource() {
	if s.hasHugeObject {
		s.writeObject(keys[0])
		// A later write or run would usually remove the object before its upload can be interrupted.
		rules := s.randomPolicy()
		rules.LargeObjects = policy.LargeObjects{}
		p := s.startProcess("archive "+formatJSON(rules), []string{chooseOne(s.random, uploadBreakpoints...)}, newArchiveCommand(rules))
		if !p.exited && s.drawPercent(50) {
			s.killProcess(p)
		}
	}
	for range 1 + s.IntN(4) {
		s.writeObject(chooseOne(s.random, keys...))
	}
	for round := 0; s.hasRetention && round < 2 && s.drawPercent(70); round++ {
		rules := s.randomPolicy()
		s.runWithoutFaults("archive "+formatJSON(rules), newArchiveCommand(rules))
		s.writeObject(s.activeKey)
	}
}

// chooseAction returns a random action. The weights depend on whether a process is paused.
func (s *simulation) chooseAction() func() {
	if len(s.focus.steps) > 0 && s.drawPercent(focusedStepPercent) {
		step := chooseOne(s.random, s.focus.steps...)
		if len(s.bundles) == 0 && s.hasRetention {
			step = (*simulation).archiveAllKeys // The other steps need an archive.
		}
		return func() { step(s) }
	}
	type action struct {
		idleWeight, busyWeight int
		run                    func()
	}
	actions := []action{
		{20, 20, s.modifySource},
		{32, 20, s.startRun},
		{14, 3, s.raceWithDelete},
		{4, 3, s.switchVersioning},
		{0, 22, s.resumeOne},
		{0, 13, s.stopOne},
	}
	if len(s.bundles) > 0 {
		actions = append(actions, action{12, 5, s.startRestore}, action{3, 1, s.startReindex}, action{4, 3, s.switchTable}, action{2, 3, s.auditArchive})
		actions = append(actions, action{8, 6, s.startIndexUpdates}, action{7, 4, s.damageIndex}, action{8, 6, s.startRecordDelete})
		if s.hasRetention {
			actions = append(actions, action{40, 15, s.startPrune}, action{25, 12, s.startErase}, action{4, 3, s.placeRandomHold}, action{8, 1, s.damageArchive})
		}
		if s.hasRetiredBundle() {
			actions = append(actions, action{35, 8, s.damageArchive}, action{8, 3, s.placeRandomHold})
		}
	}
	if len(s.processes) > 0 {
		actions = append(actions, action{8, 6, s.advanceRandomly})
	}
	var weighted []func()
	for _, a := range actions {
		weight := a.idleWeight
		if len(s.suspended) > 0 {
			weight = a.busyWeight
		}
		for range weight {
			weighted = append(weighted, a.run)
		}
	}
	return chooseOne(s.random, weighted...)
}

// runStep performs one action, and often a second one that races with the process that the first has paused.
func (s *simulation) runStep() {
	s.s3.Clock.Advance(chooseOne(s.random, 0, 0, 300*time.Millisecond, 2*time.Second))
	suspendedCount := len(s.suspended)
	s.chooseAction()()
	if len(s.suspended) <= suspendedCount || s.drawPercent(45) {
		return
	}
	if p := s.suspended[len(s.suspended)-1]; p.prunes || p.erasure != nil {
		chooseOne(s.random, s.placeRandomHold, s.placeRandomHold, s.startRecordDelete)()
	} else {
		s.modifySource()
	}
}

func (s *simulation) hasRetiredBundle() bool {
	return slices.ContainsFunc(s.bundles, func(b *bundleRecord) bool { return !b.retiredAt.IsZero() && !b.purged })
}

func (s *simulation) switchVersioning() {
	if len(s.suspended) > 0 {
		s.recordCoverage(versioningSwitchedMidRun)
	}
	if s.versioning == s3server.Enabled {
		s.setVersioning(s3server.Suspended)
	} else {
		s.setVersioning(s3server.Enabled)
	}
}

func (s *simulation) switchTable() {
	if s.archive.Table == "" {
		return
	}
	s.recordCoverage(tableDropped)
	s.table.Drop()
	recreate := s.drawPercent(70)
	if recreate {
		s.table.Create()
	}
	s.logf("the table is dropped; created again: %t", recreate)
}

func (s *simulation) advanceRandomly() {
	s.advanceClock(chooseOne(s.random, time.Minute, lease.Duration+time.Minute, lease.Duration+time.Minute, 2*time.Hour, 2*day, 16*day, 100*day))
}

func (s *simulation) advanceClock(by time.Duration) {
	s.logf("the clock advances by %s", by)
	for _, p := range slices.Clone(s.suspended) {
		if s.clock.Now().Add(by).Sub(p.startedAt) >= maxJobDuration {
			s.killProcess(p)
		} else if by > lease.Duration {
			s.recordCoverage(leaseExpired)
		}
	}
	s.clock.Advance(by)
}

// random is the seeded generator of a step, or of a process's faults.
type random struct{ *rand.Rand }

func newRandom(a, b uint64) random { return random{rand.New(rand.NewPCG(a*0x9e3779b97f4a7c15, b))} }

func (d random) drawPercent(n int) bool { return d.IntN(100) < n }

func chooseOne[T any](d random, choices ...T) T { return choices[d.IntN(len(choices))] }

// eventLog records a history for the failure message.
type eventLog struct {
	clock      *s3server.Clock
	lines      []string
	violations []string
}

func (j *eventLog) logf(format string, args ...any) {
	j.lines = append(j.lines, j.clock.Now().Format("Jan _2 15:04:05.000 ")+fmt.Sprintf(format, args...))
}

// violationKind classifies a violation, and starts its message.
type violationKind string

const (
	lost violationKind = "LOST"
	// stale means that a reader gets an older version than the newest.
	stale violationKind = "STALE"
	// unprotected means that a legal hold, Object Lock or the purge delay was not honoured.
	unprotected violationKind = "UNPROTECTED"
	unerased    violationKind = "UNERASED"
	// wrongAnswer means that a reader disagrees with the stored manifests and tombstones.
	wrongAnswer violationKind = "WRONG_ANSWER"
	unexpired   violationKind = "UNEXPIRED"
	// unconverged means that fault-free commands did not finish the work.
	unconverged violationKind = "UNCONVERGED"
	misreported violationKind = "MISREPORTED"
)

func (j *eventLog) addViolation(kind violationKind, format string, args ...any) {
	j.violations = append(j.violations, "violation "+string(kind)+": "+fmt.Sprintf(format, args...))
	j.logf("%s", j.violations[len(j.violations)-1])
}

func (j *eventLog) String() string { return strings.Join(j.lines, "\n") }
