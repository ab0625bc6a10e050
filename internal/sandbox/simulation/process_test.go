package simulation

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/hashicorp/go-hclog"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/state/lease"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

// stallTimeout is real time, so a process that may meet a stall also gives up on some requests that are only slow.
const stallTimeout = 15 * time.Millisecond

// process is one command of the product. It runs up to a breakpoint and pauses there, before the request takes effect
// or before its response arrives, until a later step resumes or kills it.
type process struct {
	simulation *simulation
	*actor
	owner  lease.Owner
	cancel context.CancelFunc
	stores *opener.Opener

	// faultRate is the share of its requests that go wrong, in percent.
	faultRate int
	mayStall  bool
	faults    random

	breakpointKinds      []string
	stop                 *breakpoint
	paused, dead, exited bool
	err                  error
	// recordRemoved means that another process removed a pending record of this one's while it lived.
	recordRemoved bool
	deletesFailed bool
}

// breakpoint is the nth request of a kind.
type breakpoint struct {
	kind    string
	n       int
	applied bool
}

// The kinds of request at which a command pauses. A request is of a kind if its description holds that text.
var (
	archiveBreakpoints = []string{
		"", "GetObject logs", "GetObject logs", "GetObjectTagging logs", "ListObjectVersions logs", "ListObjectVersions logs",
		"DeleteObjects logs", "DeleteObjects logs", "DeleteObjects logs", "HeadObject logs", "archive/a/state/pending/",
		"archive/a/bundles/", "PutObject archive/a/manifests/", "archive/a/tombstones/", "table",
		"PutObject archive/a/manifests/", "GetObjectAcl logs", "ListObjectAnnotations logs", "ListMultipartUploads logs", "ListObjectsV2 logs",
		"PutObject archive/" + indexPrefix, journalPrefix,
	}
	deleteBreakpoints = []string{
		"PutObject archive/a/bundles/", "PutObject archive/a/manifests/", "ListObjectAnnotations logs", "ListMultipartUploads logs",
		"HeadObject logs", "DeleteObjects logs", "DeleteObjects logs",
	}
	uploadBreakpoints      = []string{"CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"}
	restoreBreakpoints     = []string{"", "PutObject logs", "archive/a/bundles/", "archive/a/state/holds/", "archive/a/tombstones/"}
	maintenanceBreakpoints = []string{"", "", "PutObject archive/", "DeleteObject archive/", "archive/a/bundles/", "archive/a/manifests/", "archive/a/tombstones/", "table", legalHoldsKey, indexPrefix, journalPrefix}
)

func (s *simulation) newBreakpoint(breakpointKinds []string) *breakpoint {
	b := &breakpoint{kind: chooseOne(s.random, breakpointKinds...), n: chooseOne(s.random, 1, 1, 1, 2, 3), applied: s.drawPercent(50)}
	if b.kind == "" {
		b.n = 1 + s.IntN(50)
	}
	return b
}

type command func(ctx context.Context, p *process) error

// startProcess runs a process with injected faults up to its first breakpoint. With only one kind, it pauses before the first such request.
func (s *simulation) startProcess(what string, breakpointKinds []string, do command) *process {
	p := s.newProcess(what)
	p.faultRate, p.faults = chooseOne(s.random, 0, 0, 3, 10, 25), newRandom(s.Uint64(), 0)
	p.breakpointKinds = breakpointKinds
	p.mayStall = p.faultRate > 0 && s.drawPercent(12)
	if len(breakpointKinds) == 1 {
		p.stop = &breakpoint{kind: breakpointKinds[0], n: 1}
	} else if s.drawPercent(85) {
		p.stop = s.newBreakpoint(breakpointKinds)
	}
	// As a later attempt at one job it treats the leases of earlier attempts as expired, even if they still run.
	if s.drawPercent(50) {
		p.owner.Job = "shared"
	}
	if len(s.suspended) > 0 {
		s.recordCoverage(processesOverlapped)
	}
	s.launchProcess(p, do)
	return p
}

// runWithoutFaults runs a process to its end with no faults, and reports whether it succeeded, as it must.
func (s *simulation) runWithoutFaults(what string, do command) bool {
	p := s.newProcess(what)
	p.faultFree = true
	if s.launchProcess(p, do); p.err != nil {
		s.addViolation(unconverged, "%s failed without an injected fault: %v", what, p.err)
	}
	return p.err == nil
}

func (s *simulation) newProcess(what string) *process {
	n := len(s.processes) + 1
	p := &process{simulation: s, actor: s.newActor(fmt.Sprint("P", n))}
	p.owner = lease.Owner{Job: p.name, Attempt: n}
	s.processes[p.name] = p
	s.logf("%s starts: %s", p.name, what)
	return p
}

func (s *simulation) launchProcess(p *process, do command) {
	var options opener.Options
	if p.mayStall {
		options.StallTimeout = stallTimeout
	}
	p.stores = opener.New(p.awsConfig(), options)
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(context.WithValue(hclog.WithContext(context.Background(), hclog.NewNullLogger()), processKey{}, p))
	go func() {
		defer p.cancel()
		err := do(ctx, p)
		s.mu.Lock()
		defer s.mu.Unlock()
		if p.exited, p.err = true, err; !p.dead {
			s.logf("%s exits: %v", p.name, err)
		}
		p.dead, p.ended = true, true
		s.stateChanged.Broadcast()
	}()
	s.waitForPauseOrExit(p)
}

func (s *simulation) waitForPauseOrExit(p *process) {
	s.suspended = slices.DeleteFunc(s.suspended, func(other *process) bool { return other == p })
	s.stateChanged.Broadcast()
	for !p.exited && !p.paused {
		s.stateChanged.Wait()
	}
	if !p.exited {
		s.suspended = append(s.suspended, p)
	}
}

func (s *simulation) resumeProcess(p *process, until *breakpoint) {
	s.logf("%s resumes", p.name)
	p.stop, p.paused = until, false
	s.waitForPauseOrExit(p)
}

func (s *simulation) resumeOne() {
	p := chooseOne(s.random, s.suspended...)
	s.resumeProcess(p, chooseOne(s.random, nil, s.newBreakpoint(p.breakpointKinds)))
}

func (s *simulation) stopOne() {
	p := chooseOne(s.random, s.suspended...)
	if s.drawPercent(80) {
		s.killProcess(p)
		return
	}
	s.recordCoverage(terminated)
	s.logf("%s is asked to stop", p.name)
	p.cancel()
	s.resumeProcess(p, nil)
}

// killProcess is a crash: no further request of the process arrives, not even one that cleans up.
func (s *simulation) killProcess(p *process) {
	if p.stop != nil && p.stop.applied {
		s.recordCoverage(killedAfterRequest)
	} else {
		s.recordCoverage(killedBeforeRequest)
	}
	s.coverIf(killedMidIndexUpdate, p.isWritingIndex)
	if len(s.archiveBucket.Uploads()) > 0 {
		s.recordCoverage(killedMidUpload)
	}
	s.logf("%s is killed", p.name)
	p.dead, p.paused = true, false
	p.cancel()
	s.waitForPauseOrExit(p)
}

// withLock runs do under the simulation's lock, unless the process was killed.
func (p *process) withLock(do func()) {
	p.simulation.mu.Lock()
	defer p.simulation.mu.Unlock()
	if p.waitWhilePaused() {
		do()
	}
}

// waitWhilePaused waits while the process is paused, and reports whether it is then alive.
func (p *process) waitWhilePaused() bool {
	for p.paused && !p.dead {
		p.simulation.stateChanged.Wait()
	}
	return !p.dead
}

// passBreakpoint is called twice for each request, with the simulation locked.
func (p *process) passBreakpoint(request string, applied bool) bool {
	if !p.waitWhilePaused() {
		return false
	}
	if b := p.stop; b != nil && b.applied == applied && strings.Contains(request, b.kind) {
		if b.n--; b.n == 0 {
			p.simulation.logf("%s pauses at %s (applied: %t)", p.name, request, applied)
			p.paused = true
			p.simulation.stateChanged.Broadcast()
		}
	}
	return p.waitWhilePaused()
}

// interceptRequest takes an S3 request through its process's breakpoint and faults, and shows the model what it did.
func (s *simulation) interceptRequest(r *s3server.Request) s3server.Fault {
	if r.AccessKey == s3server.AccessKey {
		return s3server.Fault{} // The bucket's owner, who already holds s.mu.
	}
	s.mu.Lock()
	p := s.processes[r.AccessKey]
	sourceKeys := slices.DeleteFunc(append([]string{r.Key}, r.Keys...), func(key string) bool {
		return r.Bucket != s.source.Name || !slices.Contains(keys, key)
	})
	request := fmt.Sprintf("%s %s/%s", r.Op, r.Bucket, r.Key)
	if strings.Contains(r.Key+r.Query.Get("prefix")+strings.Join(r.Keys, ""), store.ProbeName) {
		request = fmt.Sprintf("%s of a probe", r.Op)
	} else if r.Op == s3server.DeleteObjects {
		request += fmt.Sprintf("%q", r.Keys)
	} else {
		request += r.Query.Get("prefix")
	}
	if len(sourceKeys) > 0 {
		s.activeKey = chooseOne(s.random, sourceKeys...)
	}
	if !p.passBreakpoint(request, false) {
		s.mu.Unlock()
		return s3server.Fault{Drop: true}
	}
	s.clock.Advance(5 * time.Millisecond)
	fault, kind := p.drawFault(r)
	if !p.faultFree && (kind != "" || r.Op != s3server.HeadBucket && !strings.HasSuffix(request, "probe")) {
		s.logf("    %s %s %s %s", p.name, request, r.Version, kind)
	}
	fault.After = func() {
		defer s.mu.Unlock()
		s.observeRequest(p.actor, r, sourceKeys)
		s.trackPendingRecords(p, r)
		p.passBreakpoint(request, true)
	}
	return fault
}

func (s *simulation) trackPendingRecords(p *process, r *s3server.Request) {
	if !strings.HasPrefix(r.Key, pendingPrefix) {
		return
	}
	if r.Op == s3server.PutObject {
		s.recordWriters[r.Key] = p
	} else if writer := s.recordWriters[r.Key]; r.Op == s3server.DeleteObject && writer != nil && writer != p && !writer.dead {
		writer.recordRemoved = true
	}
	p.inDoubt = p.inDoubt && (p.faultRate > 0 || p.recordRemoved) || slices.ContainsFunc(s.archiveBucket.Keys(pendingPrefix), func(key string) bool {
		return s.recordWriters[key] == p && strings.HasSuffix(key, ".deletion.json")
	})
}

func (p *process) drawFault(r *s3server.Request) (fault s3server.Fault, kind coveragePoint) {
	if p.faultRate == 0 {
		return fault, ""
	}
	// Deletes are few, and are where a fault matters most.
	if isDelete := r.Op == s3server.DeleteObjects; !p.faults.drawPercent(p.faultRate) && (!isDelete || !p.faults.drawPercent(25)) {
		return fault, ""
	}
	kinds := []coveragePoint{requestDropped, replyLost, replyLost, throttled, failedButApplied}
	if p.faults.drawPercent(30) {
		kinds = append(kinds, requestRejected)
	}
	switch r.Op {
	case s3server.GetObject, s3server.ListObjectsV2, s3server.ListObjectVersions:
		if kinds = append(kinds, bodyCut, bodyCut); p.mayStall {
			kinds = append(kinds, bodyStalled, bodyStalled)
		}
	case s3server.DeleteObjects:
		kinds = append(kinds, bodyCut, keyFailedIn200, keyFailedIn200, errorIn200)
	case s3server.CopyObject, s3server.CompleteMultipartUpload:
		kinds = append(kinds, errorIn200, errorIn200)
	}
	switch kind = chooseOne(p.faults, kinds...); kind {
	case requestDropped:
		fault.Drop = true
	case replyLost:
		fault.LoseReply = true
	case throttled:
		fault.Status, fault.Code = http.StatusServiceUnavailable, "SlowDown"
	case failedButApplied:
		fault.Status, fault.Code, fault.Apply = http.StatusInternalServerError, "InternalError", true
	case requestRejected:
		// No retry follows, so the caller's own handling of an error is tried.
		fault.Status, fault.Code = http.StatusBadRequest, "InvalidRequest"
	case bodyCut, bodyStalled:
		fault.CutBody, fault.StallBody, fault.BodyBytes = kind == bodyCut, kind == bodyStalled, p.faults.Int64N(20)
	case keyFailedIn200:
		fault.KeyErrors = map[string]string{chooseOne(p.faults, r.Keys...): chooseOne(p.faults, "InternalError", "SlowDown", "InvalidRequest")}
	case errorIn200:
		fault.Status, fault.Code, fault.Apply = http.StatusOK, "InternalError", p.faults.drawPercent(50)
	}
	p.simulation.recordCoverage(kind)
	return fault, kind
}

// deadError is never retried.
type deadError struct{}

func (deadError) Error() string       { return "the process is dead" }
func (deadError) CanceledError() bool { return true }

// RoundTrip discards the response to the last request of a killed process.
func (p *process) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := p.simulation.s3.RoundTrip(r)
	alive := false
	if p.withLock(func() { alive = true }); !alive {
		return nil, deadError{}
	}
	return response, err
}

func (p *process) awsConfig() aws.Config {
	config := p.simulation.s3.Config()
	config.Credentials = credentials.NewStaticCredentialsProvider(p.name, s3server.SecretKey, "")
	config.HTTPClient = &http.Client{Transport: p}
	config.ServiceOptions = append(config.ServiceOptions, useSharedEndpoints)
	return config
}

var errTable = errors.New("the table's reply was lost")

type processKey struct{}

// aroundTable is intercept for the table.
func (s *simulation) aroundTable(ctx context.Context, call func() error) error {
	p, _ := ctx.Value(processKey{}).(*process)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !p.passBreakpoint("table", false) {
		return deadError{}
	}
	fails := p.faultRate > 0 && p.faults.drawPercent(p.faultRate/2)
	var err error
	if !fails || p.faults.drawPercent(50) {
		err = call()
	}
	if !p.faultFree {
		s.logf("    %s table, fails: %t", p.name, fails)
	}
	if fails {
		s.recordCoverage(tableCallFailed)
		err = errTable
	}
	if !p.passBreakpoint("table", true) {
		return deadError{}
	}
	return err
}

// writerConfig is for a process that may create the archive. Others give only its address.
func (p *process) writerConfig() catalog.Config {
	s := p.simulation
	return catalog.Config{AWS: p.awsConfig(), Stores: p.stores, Archive: s.archive, Create: true, Owner: p.owner, Tables: s.table.Open, HasMinimalIndex: s.hasSmallIndexLimits}
}

func (p *process) openCatalog(ctx context.Context) (*catalog.Catalog, error) {
	config := p.writerConfig()
	config.Create, config.Archive = false, policy.Archive{Address: archiveRoot}
	return catalog.Open(ctx, config)
}
