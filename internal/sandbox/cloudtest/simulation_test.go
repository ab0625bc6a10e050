package cloudtest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/cloud"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/storetest"
)

const (
	keyCount   = 12
	roundCount = 3
	// faultPercent of the requests fail, and racePercent of those that read or delete a source follow a change to it.
	faultPercent = 4
	racePercent  = 30
)

// The events besides changeKinds that a series of histories must have.
const (
	eventKill           = "kills"
	eventOverlap        = "overlapping runs"
	eventErrorStatus    = "error responses"
	eventDroppedRequest = "dropped requests"
	eventDroppedReply   = "dropped replies"
)

// killPoint selects the requests at one of which a process is killed.
type killPoint struct {
	operation cloud.Operation
	keyPart   string
	// maxCount is about how many such requests a run makes.
	maxCount int
}

var killPoints = []killPoint{
	{cloud.OperationPut, "manifests/", 2},
	{cloud.OperationDelete, "", 6},
	{cloud.OperationPut, "bundles/", 2},
	{cloud.OperationPut, "state/", 4},
	{cloud.OperationPut, "index/", 1},
	{cloud.OperationGet, "", 6},
}

// history is a seeded series of rounds. In each, the owner writes, and then one or two real runners archive and delete
// while the owner races them, requests fail, and one of them is killed. The seed does not fix the order of requests.
type history struct {
	t               *testing.T
	server          cloud.Server
	runner          *runner
	source, archive *testBucket
	// isRacingEveryDelete precedes each delete with metadata updates, which every planted fault then loses.
	isRacingEveryDelete bool
	// beforeDelete, if set, runs between the race and the delete request.
	beforeDelete func(*http.Request)

	mu     sync.Mutex
	random *rand.Rand
	model  model
	events map[string]int
	// victim is killed at the request that killCountdown counts down to.
	victim        *exec.Cmd
	killPoint     killPoint
	killCountdown int
}

func newHistory(t *testing.T, server cloud.Server, seed uint64, events map[string]int) *history {
	h := &history{
		t: t, server: server, runner: newRunner(t, server.Env()), random: rand.New(rand.NewPCG(seed, 0)), events: events,
		source: newBucket(t, server, "source"), archive: newBucket(t, server, "archive"),
	}
	h.model = model{t: t, owner: server, bucket: h.source.name, latest: map[string]cloud.Object{}}
	return h
}

func formatKey(index int) string { return fmt.Sprintf("dir%d/key%02d", index%3, index) }

func (h *history) pickChangeKind() changeKind {
	if h.isRacingEveryDelete {
		return newMetadata
	}
	return changeKinds[h.random.IntN(len(changeKinds))]
}

func (h *history) isDrawn(percent int) bool { return h.random.IntN(100) < percent }

func (h *history) getArchiveArgs() []string {
	return []string{"archive", h.source.url, h.archive.url, "--delete-source", "--storage-class", "STANDARD", "--bundle-objects", "5"}
}

func (h *history) interceptRequest(request cloud.Request, raw *http.Request) cloud.Action {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.raceRequest(request)
	if h.beforeDelete != nil && request.Operation == cloud.OperationDelete {
		h.beforeDelete(raw)
	}
	if h.victim != nil && request.Operation == h.killPoint.operation && strings.Contains(request.Key, h.killPoint.keyPart) {
		if h.killCountdown--; h.killCountdown == 0 {
			process := h.victim.Process
			killProcess := func() { _ = process.Kill() } // It may have exited.
			if h.isDrawn(50) {
				return cloud.Action{BeforeReply: killProcess}
			}
			killProcess()
			return cloud.Action{DropRequest: true}
		}
	}
	if !h.isDrawn(faultPercent) {
		return cloud.Action{}
	}
	switch h.random.IntN(3) {
	case 0:
		h.events[eventErrorStatus]++
		return cloud.Action{Status: []int{http.StatusInternalServerError, http.StatusServiceUnavailable}[h.random.IntN(2)]}
	case 1:
		h.events[eventDroppedRequest]++
		return cloud.Action{DropRequest: true}
	}
	h.events[eventDroppedReply]++
	return cloud.Action{DropReply: true}
}

// raceRequest may change the sources that request is about to read or delete. A batch names no key, so it may have any.
func (h *history) raceRequest(request cloud.Request) {
	_, isSource := h.model.latest[request.Key]
	var keys []string
	switch {
	case isSource && request.Bucket == h.source.name && request.Operation != cloud.OperationDelete:
		if h.isDrawn(racePercent / 3) {
			keys = []string{request.Key}
		}
	case request.Operation != cloud.OperationDelete || !h.isRacingEveryDelete && !h.isDrawn(racePercent):
	case isSource:
		keys = []string{request.Key}
	case request.Key == "":
		for _, index := range h.random.Perm(keyCount)[:keyCount/2] {
			keys = append(keys, formatKey(index))
		}
	}
	for _, key := range keys {
		// A deleted key stays deleted until the next round.
		if kind := h.pickChangeKind(); h.model.checkExists(key) && h.model.changeObject(key, kind) {
			h.events[string(kind)]++
		}
	}
}

func (h *history) runRound(point killPoint) {
	h.mu.Lock()
	for index := range keyCount {
		if key := formatKey(index); h.model.latest[key].Key == "" || h.isDrawn(60) {
			h.model.changeObject(key, h.pickChangeKind())
		}
	}
	commands := make([]*exec.Cmd, 1+h.random.IntN(2))
	outputs := make([]bytes.Buffer, len(commands))
	h.events[eventOverlap] += len(commands) - 1
	h.server.Proxy().SetInterceptor(h.interceptRequest)
	for i := range commands {
		commands[i] = h.runner.newCommand(h.getArchiveArgs()...)
		commands[i].Stdout, commands[i].Stderr = &outputs[i], &outputs[i]
		if err := commands[i].Start(); err != nil {
			h.mu.Unlock()
			h.t.Fatal(err)
		}
	}
	h.victim = nil
	if point.maxCount > 0 {
		h.victim, h.killPoint, h.killCountdown = commands[0], point, 1+h.random.IntN(point.maxCount)
	}
	h.mu.Unlock()

	killCount := 0
	for i, command := range commands {
		if err := command.Wait(); command.ProcessState.ExitCode() < 0 {
			killCount++
		} else if err != nil {
			h.t.Errorf("a run that was not killed failed: %v\n%s", err, &outputs[i])
		}
	}
	h.server.Proxy().WaitUntilIdle()
	h.server.Proxy().SetInterceptor(nil)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events[eventKill] += killCount
}

// finishAndCheck makes one run without faults, restores the archive, and returns the oracle's findings.
func (h *history) finishAndCheck() []string {
	h.runner.runCommand(h.getArchiveArgs()...)
	h.runner.runCommand("verify", h.archive.url, "--deep")
	newest, all := newBucket(h.t, h.server, "newest"), newBucket(h.t, h.server, "all")
	h.runner.runCommand("restore", h.archive.url, "--prefix", h.source.url, "--to", newest.url)
	h.runner.runCommand("restore", h.archive.url, "--prefix", h.source.url, "--to", all.url, "--all-versions")
	violations := h.model.findViolations(newest.readObjects(""), all.readObjects(""))
	for _, object := range h.source.readObjects("") {
		violations = append(violations, "left in the source: "+formatObject(object))
	}
	return violations
}

// runHistories runs count histories on each cloud, with the seeds from firstSeed on.
func runHistories(t *testing.T, firstSeed, count uint64) {
	runOnEachCloud(t, func(t *testing.T, c *testCloud) {
		events := map[string]int{}
		for seed := firstSeed; seed < firstSeed+count && !t.Failed(); seed++ {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				h := newHistory(t, c.openServer(t), seed, events)
				for round := range roundCount {
					h.runRound(killPoints[(int(seed)*roundCount+round)%len(killPoints)])
				}
				storetest.AssertEqual(t, "violations", h.finishAndCheck(), nil)
			})
		}
		t.Log(events)
		for _, event := range []string{
			eventKill, eventOverlap, eventErrorStatus, eventDroppedRequest, eventDroppedReply, string(newContent), string(sameContent), string(newMetadata),
		} {
			if events[event] == 0 {
				t.Errorf("the histories had no %s", event)
			}
		}
	})
}

func TestNoVersionIsLostOrWrong(t *testing.T) { runHistories(t, 0, 2) }

func TestOracleDetectsPlantedFaults(t *testing.T) {
	runOnEachCloud(t, func(t *testing.T, c *testCloud) {
		for name, plantFault := range c.plantedFaults {
			t.Run(name, func(t *testing.T) {
				h := newHistory(t, c.openServer(t), 0, map[string]int{})
				plantFault(h)
				h.isRacingEveryDelete = true
				h.runRound(killPoint{})
				violations := h.finishAndCheck()
				if !slices.ContainsFunc(violations, func(violation string) bool { return strings.HasPrefix(violation, "lost: ") }) {
					t.Errorf("the oracle found no lost version, only %q", violations)
				}
			})
		}
	})
}
