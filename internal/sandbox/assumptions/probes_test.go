// Package assumptions_test tries each line of the guide "Assumed about AWS": against the sandbox in make test, and
// against a real account in make test-aws.
package assumptions_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// probe tries one assumption. It has either run or prepare.
type probe struct {
	// id is the first column of the assumption's row in the guide.
	id string
	// run returns nil if the assumption holds, newRefutation if it does not, and any other error if it cannot tell.
	run func(*account) error
	// prepare is called before the first probe runs, to start what takes hours. It returns run.
	prepare func(*account) func(*account) error
}

// probes run in this order. service-linked-roles must be the first that deploys, and deployer-policy the last
// that uses the stack, because it destroys it.
var probes = []probe{
	{id: "batch-delete-etag", run: probeBatchDeleteETag},
	{id: "unquoted-etag", run: probeUnquotedETag},
	{id: "partition-rates", run: probePartitionRates},
	{id: "connection-reuse", run: probeConnectionReuse},
	{id: "annotation-regions", run: probeAnnotationRegions},
	{id: "delete-marker-time", run: probeDeleteMarkerTime},
	{id: "delete-marker-header", run: probeDeleteMarkerHeader},
	{id: "delete-marker-replication", run: probeDeleteMarkerReplication},
	{id: "rewrite-time", run: probeRewriteTime},
	{id: "metadata-words", run: probeMetadataWords},
	{id: "offline-checksum", run: probeOfflineChecksum},
	{id: "missing-key-prefix", run: probeMissingKeyPrefix},
	{id: "head-bucket-region", run: probeHeadBucketRegion},
	{id: "condition-keys", run: probeConditionKeys},
	{id: "batch-version-id", run: probeBatchVersionID},
	{id: "notification-filter", run: probeNotificationFilter},
	{id: "conditional-copy", run: probeConditionalCopy},
	{id: "retrieval-upgrade", run: probeRetrievalUpgrade},
	{id: "rejected-grants", run: probeRejectedGrants},
	{id: "grant-header-keys", run: probeGrantHeaderKeys},
	{id: "listing-order", run: probeListingOrder},
	{id: "athena-columns", run: probeAthenaColumns},
	{id: "get-size-limit", run: probeGetSizeLimit},
	{id: "plus-in-path", run: probePlusInPath},

	{id: "service-linked-roles", run: probeServiceLinkedRoles},
	{id: "role-propagation", run: probeRolePropagation},
	{id: "writable-tmp", run: probeWritableTmp},
	{id: "overrides-size", run: probeOverridesSize},

	{id: "function-url-streaming", run: probeFunctionURLStreaming},
	{id: "function-url-path", run: probeFunctionURLPath},
	{id: "function-url-permissions", run: probeFunctionURLPermissions},
	{id: "cloudfront-failover", run: probeCloudFrontFailover},

	{id: "deployer-policy", run: probeDeployerPolicy},

	{id: "batch-delete-logs", prepare: prepareBatchDeleteLogs},
	{id: "cloudwatch-access-logs", prepare: prepareCloudWatchAccessLogs},
}

// The verdicts. An inconclusive probe failed before it could observe the behaviour.
const (
	holds        = "holds"
	doesNotHold  = "does not hold"
	untriable    = "cannot be tried automatically"
	inconclusive = "inconclusive"
)

var (
	errRefuted   = errors.New(doesNotHold)
	errUntriable = errors.New(untriable)
)

func newRefutation(format string, arguments ...any) error {
	return fmt.Errorf("%w: %s", errRefuted, fmt.Sprintf(format, arguments...))
}

// setupFailure is the panic with which must ends a probe.
type setupFailure struct{ error }

// must makes the running probe inconclusive if err is not nil.
func must[T any](value T, err error) T {
	if err != nil {
		panic(setupFailure{err})
	}
	return value
}

func getError[T any](_ T, err error) error { return err }

type result struct{ id, verdict, detail string }

func (r result) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%-26s %s: %s", r.id, r.verdict, r.detail), ": ")
}

func (p probe) getResult(a *account) (r result) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case setupFailure:
			r = result{p.id, inconclusive, failure.Error()}
		default:
			// An unexpected response must not cost the other verdicts, or the cleanup.
			r = result{p.id, inconclusive, fmt.Sprint("panic: ", failure)}
		}
	}()
	err := p.run(a)
	if err == nil {
		return result{p.id, holds, ""}
	}
	for _, verdict := range []error{errRefuted, errUntriable} {
		if errors.Is(err, verdict) {
			return result{p.id, verdict.Error(), strings.TrimPrefix(err.Error(), verdict.Error()+": ")}
		}
	}
	return result{p.id, inconclusive, err.Error()}
}

// prepareRun sets p.run from p.prepare. After a failure of prepare, the probe is inconclusive.
func (p *probe) prepareRun(a *account) {
	preparation := probe{run: func(a *account) error { p.run = p.prepare(a); return nil }}
	if r := preparation.getResult(a); r.verdict != holds {
		p.run = func(*account) error { return errors.New(r.detail) }
	}
}

// runProbes logs each verdict as it is known.
func runProbes(t *testing.T, a *account) []result {
	prepared := slices.Clone(probes)
	for i := range prepared {
		if prepared[i].prepare != nil {
			prepared[i].prepareRun(a)
		}
	}
	var results []result
	for _, p := range prepared {
		r := p.getResult(a)
		t.Log(r)
		results = append(results, r)
	}
	return results
}
