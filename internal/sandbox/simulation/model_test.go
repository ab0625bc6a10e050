package simulation

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/manifest"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

const nullVersion = "null"

// fingerprint covers every attribute of an object that a restore must reproduce.
type fingerprint struct {
	sum                      [sha256.Size]byte
	attributes, tags, grants string
}

func (f fingerprint) String() string {
	return fmt.Sprintf("%x %s %s %s", f.sum[:3], f.attributes, f.tags, f.grants)
}

func fingerprintOfRow(row *manifest.Row) fingerprint {
	a := row.Attributes
	var grants []s3server.Grant
	for _, grant := range a.ACL.Grants {
		if grant.Grantee != a.ACL.Owner {
			grants = append(grants, s3server.Grant{Grantee: grant.Grantee, Permission: string(grant.Permission)})
		}
	}
	return fingerprint{row.SHA256, fmt.Sprint(a.Headers.ContentType, a.Metadata), fmt.Sprint(a.Tags), formatGrants(grants)}
}

func formatGrants(grants []s3server.Grant) string { return fmt.Sprintf("%.12s", grants) }

// version is one write to the source bucket.
type version struct {
	key, id string
	fingerprint
	body     []byte
	modified time.Time
	// annotatedTick is when the version got its first annotation, or zero.
	annotatedTick                int
	replicationStatus            string
	createdTick, lastCurrentTick int
	// reinstated is true for a version that became current again, and for a restored copy.
	reinstated bool
	firstRead  time.Time
	mutations  []mutation
	// hiddenBy is the process that put a delete marker on the version.
	hiddenBy *actor
}

// mutation is an in-place change of a version's tags or ACL.
type mutation struct {
	tick int
	// revealedBy is the operation whose response shows the change.
	revealedBy s3server.Op
	previous   fingerprint
}

func (v *version) String() string {
	return fmt.Sprintf("%q #%d (%.8s %s %s)", v.key, v.createdTick, v.id, v.fingerprint, v.replicationStatus)
}

func (v *version) awaitsReplication() bool {
	return v.replicationStatus == replicationPending || v.replicationStatus == replicationFailed
}

// hasChangedSince reports whether v's tags, ACL or annotations differ from what they were at tick.
func (v *version) hasChangedSince(tick int) bool {
	i := slices.IndexFunc(v.mutations, func(m mutation) bool { return m.tick > tick })
	return v.annotatedTick > tick || i >= 0 && v.mutations[i].previous != v.fingerprint
}

func (v *version) everHad(f fingerprint) bool {
	return v.fingerprint == f || slices.ContainsFunc(v.mutations, func(m mutation) bool { return m.previous == f })
}

// actor is the model's record of a process.
type actor struct {
	name                       string
	startedAt                  time.Time
	startTick, lastRequestTick int
	faultFree, ended           bool

	reads       []read
	checks      []check
	deleteCount int
	// versioningCheckTick is the last request for the source bucket's versioning state.
	versioningCheckTick int
	// holdCheckTicks are the reads of the archive's legal holds.
	holdCheckTicks []int
	// viewTick is the first listing of the tombstones or the journal, and manifestReadTick the last read of a manifest.
	viewTick, manifestReadTick int

	// mayOverwrite is true for a restore with the overwrite option.
	mayOverwrite     bool
	archives, prunes bool
	erasure          *erasureModel
	// isWritingIndex is true from a write of a segment until the next write of the root.
	isWritingIndex bool
	// inDoubt is true from the start of a deletion of versions until it ends without a fault.
	inDoubt     bool
	deleteAfter time.Duration
}

func (a *actor) hasRead(v *version) bool {
	return slices.ContainsFunc(a.reads, func(r read) bool { return r.version == v })
}

// read is a GetObject or HeadObject of a source version.
type read struct {
	*version
	tick int
}

// check is a request that shows a source attribute on which no delete can be conditional. A listing has no key.
type check struct {
	op   s3server.Op
	key  string
	tick int
}

// upload is a multipart upload that the owner has open on a source key.
type upload struct {
	id   string
	tick int
}

// model tracks both buckets by inspecting them after every request. It uses no report or state record of the product.
type model struct {
	eventLog
	coverage              coverage
	source, archiveBucket *s3server.Bucket
	versioning            s3server.Versioning
	// ticks is a logical clock that orders all events.
	ticks, versioningSwitchTick int

	sumsByETag map[string][sha256.Size]byte
	// stored are the versions that the source has, and written all that it ever had.
	stored, written map[string][]*version
	current         map[string]*version
	// intended is the version that the owner last made current, or nil after the owner's delete.
	intended map[string]*version
	uploads  map[string]upload
	// destroyed must be in the archive, and deleted must be the newest copy of its key.
	destroyed []*expectedCopy
	deleted   map[string]*expectedCopy
	actors    []*actor

	retention *policy.Retention
	bundles   []*bundleRecord
	removals  []*removal
	erasures  []*erasureModel
	holds     []*legalHold

	recordedDeletes []*recordedDelete
	// indexRoots are all contents that the root of the key index has had.
	indexRoots                        [][]byte
	isIndexRolledBack, hasLostSegment bool
	// damageTick is when an object of the archive was last lost or corrupted, or zero.
	damageTick int
	// restoreAttempted is true once a restore has announced its writes.
	restoreAttempted bool
}

func newModel(server *s3server.Server) *model {
	return &model{
		clock: &server.Clock, coverage: coverage{}, source: server.CreateBucket("logs"), archiveBucket: server.CreateBucket("archive"),
		sumsByETag: map[string][sha256.Size]byte{}, stored: map[string][]*version{}, written: map[string][]*version{},
		current: map[string]*version{}, intended: map[string]*version{}, uploads: map[string]upload{}, deleted: map[string]*expectedCopy{},
	}
}

func (m *model) recordCoverage(point coveragePoint) { m.coverage[point]++ }

func (m *model) coverIf(point coveragePoint, reached bool) {
	if reached {
		m.recordCoverage(point)
	}
}

func (m *model) nextTick() int {
	m.ticks++
	return m.ticks
}

func (m *model) newActor(name string) *actor {
	a := &actor{name: name, startedAt: m.clock.Now(), startTick: m.nextTick()}
	m.actors = append(m.actors, a)
	return a
}

func (m *model) setVersioning(state s3server.Versioning) {
	m.logf("versioning is %s", state)
	m.versioning, m.versioningSwitchTick = state, m.nextTick()
	m.source.Configure(func(c *s3server.BucketConfig) { c.Versioning = state })
}

func (m *model) fingerprintOf(o *s3server.Object) fingerprint {
	if _, cached := m.sumsByETag[o.ETag]; !cached {
		m.sumsByETag[o.ETag] = sha256.Sum256(o.Body)
	}
	return fingerprint{m.sumsByETag[o.ETag], fmt.Sprint(o.Headers["Content-Type"], o.Metadata), fmt.Sprint(o.Tags), formatGrants(o.Grants)}
}

// refreshKey reads the versions of key from the source bucket, and returns those that were removed and the one added.
func (m *model) refreshKey(key string) (removed []*version, added *version) {
	removed, m.stored[key], m.current[key] = m.stored[key], nil, nil
	for _, o := range m.source.Versions(key) {
		if o.Key != key || o.DeleteMarker {
			continue
		}
		v := &version{
			key: key, id: cmp.Or(o.Version, nullVersion), fingerprint: m.fingerprintOf(&o),
			body: o.Body, modified: o.LastModified, replicationStatus: o.ReplicationStatus,
		}
		annotated := len(o.Annotations) > 0
		if i := slices.IndexFunc(removed, func(old *version) bool {
			return old.id == v.id && old.fingerprint == v.fingerprint && old.modified.Equal(v.modified) &&
				old.replicationStatus == v.replicationStatus && (old.annotatedTick > 0) == annotated
		}); i >= 0 {
			v = removed[i]
			removed = slices.Delete(removed, i, i+1)
		} else {
			v.createdTick, added = m.nextTick(), v
			m.written[key] = append(m.written[key], v)
			if annotated {
				v.annotatedTick = v.createdTick
			}
		}
		m.stored[key] = append(m.stored[key], v)
		if o.Latest {
			m.current[key], v.lastCurrentTick = v, m.nextTick()
		}
	}
	return removed, added
}

func (m *model) observeOwnerChange(key string) {
	m.refreshKey(key)
	m.markIntended(key)
}

func (m *model) markIntended(key string) {
	m.intended[key] = m.current[key]
	delete(m.deleted, key)
}

// observeRequest updates the model after a request of the product. sourceKeys are the source keys that it names.
func (m *model) observeRequest(a *actor, r *s3server.Request, sourceKeys []string) {
	a.lastRequestTick = m.nextTick()
	switch r.Bucket {
	case m.archiveBucket.Name:
		m.observeArchiveRequest(a, r)
	case m.source.Name:
		m.observeSourceRequest(a, r, slices.Compact(slices.Sorted(slices.Values(sourceKeys))))
	}
}

func (m *model) observeSourceRequest(a *actor, r *s3server.Request, sourceKeys []string) {
	switch r.Op {
	case s3server.GetBucketVersioning:
		a.versioningCheckTick = m.nextTick()
	case s3server.ListObjectsV2, s3server.ListObjectVersions:
		a.checks = append(a.checks, check{op: s3server.ListObjectsV2, tick: m.nextTick()})
	case s3server.ListMultipartUploads, s3server.GetObjectTagging, s3server.GetObjectACL, s3server.ListObjectAnnotations:
		a.checks = append(a.checks, check{r.Op, r.Key, m.nextTick()})
	}
	for _, key := range sourceKeys {
		switch r.Op {
		case s3server.GetObject, s3server.HeadObject:
			for _, v := range m.stored[key] {
				if r.Header.Get("Range") == "" && (v.id == r.Version || r.Version == "" && v == m.current[key]) {
					a.reads = append(a.reads, read{v, m.nextTick()})
					v.firstRead = cmp.Or(v.firstRead, m.clock.Now())
				}
			}
		case s3server.DeleteObject, s3server.DeleteObjects:
			a.deleteCount++
			m.observeDelete(a, key)
		case s3server.PutObject, s3server.CompleteMultipartUpload:
			m.observeRestore(a, key)
		}
	}
}

func (m *model) observeRestore(a *actor, key string) {
	before := m.current[key]
	_, added := m.refreshKey(key)
	if added == nil {
		return
	}
	m.recordCoverage(restoredToSource)
	added.reinstated = true
	m.logf("        %s is restored", added)
	if before != nil && !a.mayOverwrite {
		m.addViolation(lost, "%s restored over %s without the overwrite option", a.name, before)
	}
	originals := slices.DeleteFunc(slices.Clone(m.written[key]), func(v *version) bool { return v == added || !v.everHad(added.fingerprint) })
	if len(originals) == 0 {
		m.addViolation(lost, "%s restored %s, which matches no version of the key", a.name, added)
	} else if !slices.ContainsFunc(originals, func(v *version) bool { return !m.isErased(key, v.modified, a.startTick) }) {
		m.addViolation(unerased, "%s restored %s, which was erased before it started", a.name, added)
	}
	m.markIntended(key)
}
