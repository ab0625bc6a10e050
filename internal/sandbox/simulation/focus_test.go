package simulation

import (
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

// focusedStepPercent is the share of a focused history's steps that its focus chooses.
const focusedStepPercent = 65

// focus biases a history towards one feature, whose rare interleavings uniform steps seldom reach.
type focus struct {
	name string
	// configure changes the history's settings before they are applied.
	configure func(*simulation)
	steps     []func(*simulation)
}

var (
	noFocus = &focus{name: "none", configure: func(*simulation) {}}

	deleteFocus = &focus{
		name: "delete",
		configure: func(s *simulation) {
			s.hasRetention = false
			s.ignoredConditions = chooseOne(s.random, s.ignoredConditions, s.ignoredConditions, s3server.InBatches)
		},
		steps: []func(*simulation){(*simulation).raceWithDelete},
	}
	expiryFocus = &focus{
		name: "expiry",
		configure: func(s *simulation) {
			s.hasRetention = true
			if s.drawPercent(50) {
				s.retention.TTLTag = ttlTag
			}
		},
		steps: []func(*simulation){(*simulation).archiveNewVersion, (*simulation).archiveNewVersion, (*simulation).startPrune, (*simulation).raceWithPrune},
	}
	erasureFocus = &focus{
		name:      "erasure",
		configure: func(s *simulation) { s.hasRetention = true },
		steps:     []func(*simulation){(*simulation).archiveAllKeys, (*simulation).startErase, (*simulation).startErase, (*simulation).startRecordDelete},
	}
	purgeFocus = &focus{
		name: "purge",
		configure: func(s *simulation) {
			s.hasRetention = true
			// An object that has expired has no last copy to lose.
			if s.drawPercent(60) {
				s.retention = &policy.Retention{Transitions: s.retention.Transitions}
			}
		},
		steps: []func(*simulation){(*simulation).retireOrDamageBundle},
	}

	focuses = []*focus{deleteFocus, expiryFocus, erasureFocus, purgeFocus}
)

// getFocus gives three seeds in five no focus.
func getFocus(seed uint64) *focus {
	if index := seed % 10; index < uint64(len(focuses)) {
		return focuses[index]
	}
	return noFocus
}

// archiveNewVersion overwrites the active key, and archives and deletes it.
func (s *simulation) archiveNewVersion() {
	s.writeObject(s.activeKey)
	s.archiveAndDelete()
}

// archiveAllKeys writes each key that has no current version, so that a bundle has several, and archives and deletes them.
func (s *simulation) archiveAllKeys() {
	for _, key := range keys {
		if s.current[key] == nil && s.drawPercent(70) {
			s.writeObject(key)
		}
	}
	s.archiveAndDelete()
}

// archiveAndDelete runs to its end with no injected fault. It may still fail, for example during a suspended reindex.
func (s *simulation) archiveAndDelete() {
	rules := s.randomPolicy()
	rules.DeleteSource, rules.DeleteAfter, rules.Select.Tags = true, 0, nil
	rules.Bundle.StorageClass, rules.Bundle.Size, rules.Bundle.Objects = policy.Standard, bundleBytes, 100
	s.launchProcess(s.newProcess("archive "+formatJSON(rules)), newArchiveCommand(rules))
}

// raceWithPrune pauses a prune after it has read the legal holds, places a hold, and resumes it.
func (s *simulation) raceWithPrune() {
	key := s.activeKey
	s.advanceClock(chooseOne(s.random, time.Hour, 2*day, 16*day))
	p := s.newProcess("prune")
	p.stop = &breakpoint{kind: "GetObject archive/" + legalHoldsKey, n: 1 + s.IntN(3), applied: s.drawPercent(50)}
	if s.launchProcess(p, runPrune); !p.exited {
		s.recordCoverage(holdPlacedMidPrune)
		s.placeLegalHold(key)
		s.resumeProcess(p, nil)
	}
}

// retireOrDamageBundle damages the archive if it has a retired bundle, and otherwise retires one by an erasure.
func (s *simulation) retireOrDamageBundle() {
	if s.hasRetiredBundle() && s.drawPercent(80) {
		s.damageArchive()
		return
	}
	s.archiveAllKeys()
	what, erase := s.newEraseCommand()
	s.launchProcess(s.newProcess(what), erase)
}
