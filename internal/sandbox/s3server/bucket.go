package s3server

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/btree"
)

// Bucket gives tests its objects directly: no request is counted, checked or delayed.
type Bucket struct {
	Name string

	server *Server
	config atomic.Pointer[BucketConfig]

	mu      sync.RWMutex
	keys    *btree.BTreeG[history]
	uploads map[string]*upload
}

// Versioning is a bucket's versioning state.
type Versioning string

// The versioning states.
const (
	Unversioned Versioning = ""
	Enabled     Versioning = "Enabled"
	Suspended   Versioning = "Suspended"
)

// OwnerEnforced is the ownership setting that turns ACLs off, and that of a new bucket.
const OwnerEnforced = "BucketOwnerEnforced"

// BucketConfig holds a bucket's settings.
type BucketConfig struct {
	Region string
	// Owner is an account id.
	Owner      string
	Versioning Versioning
	// Ownership is "" in a bucket that has no ownership controls.
	Ownership     string
	RequesterPays bool
	ObjectLock    bool
	// DefaultRetention locks each write that names no retention period of its own, in DefaultLockMode.
	DefaultRetention time.Duration
	// DefaultLockMode is "GOVERNANCE" or "COMPLIANCE", which "" also means.
	DefaultLockMode string
	// KMSKey makes SSE-KMS the default encryption.
	KMSKey    string
	BucketKey bool
	// DefaultClass is the class of a write that names none.
	DefaultClass string
	// LifecycleXML is a LifecycleConfiguration document. It is served, not carried out.
	LifecycleXML string
	// ReplicationXML is a ReplicationConfiguration document. It is served, not carried out.
	ReplicationXML string

	// isRetentionInYears is set if DefaultRetention was given in years.
	isRetentionInYears bool
	// documents are the settings that are only stored, by query parameter.
	documents map[string]string
}

// getVisibleVersionID returns v's ID as replies show it: "" in a bucket that was never versioned.
func (c *BucketConfig) getVisibleVersionID(v *version) string {
	if c.Versioning == Unversioned {
		return ""
	}
	return v.id
}

func newBucket(s *Server, name string) *Bucket {
	const degree = 32
	b := &Bucket{
		Name: name, server: s, uploads: map[string]*upload{},
		keys: btree.NewG(degree, func(a, b history) bool { return a.key < b.key }),
	}
	b.config.Store(&BucketConfig{Region: Region, Owner: Account, Ownership: OwnerEnforced})
	return b
}

// Configure edits the bucket's settings.
func (b *Bucket) Configure(edit func(*BucketConfig)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	config := *b.config.Load()
	edit(&config)
	b.config.Store(&config)
}

// PutBytes stores a plain object.
func (b *Bucket) PutBytes(key string, body []byte) Object {
	return b.Put(Object{Key: key, Body: body})
}

// Put stores a new version and returns it. The body is not copied, and must not be changed afterwards.
func (b *Bucket) Put(o Object) Object {
	stored := b.PutParts(o, [][]byte{o.Body})
	stored.Body = o.Body
	return stored
}

// PutParts is Put for a body in parts. One slice may be given many times, to make a huge object in little memory.
// The result has no Body.
func (b *Bucket) PutParts(o Object, parts [][]byte) Object {
	if o.LastModified.IsZero() {
		o.LastModified = b.server.Clock.Now()
	}
	o.KMSKey = cmp.Or(o.KMSKey, b.config.Load().KMSKey)
	v := o.toVersion(parts)
	v.etag = b.server.computeETag(v.body, v.details)
	v.checksum = v.body.computeChecksum(defaultAlgorithm)
	_ = b.updateHistory(o.Key, func(h history) (history, *apiError) { return b.pushVersion(h, v), nil })
	return b.toObjectWithoutBody(o.Key, v, true)
}

// Update edits the current version in place, and reports whether there is one. The ETag and the checksum stay as edit
// leaves them, so a changed body is damage that the server does not know of. Edit must not use the bucket.
func (b *Bucket) Update(key string, edit func(*Object)) bool {
	return nil == b.updateHistory(key, func(h history) (history, *apiError) {
		old := h.getCurrent()
		if old == nil {
			return h, newNotFoundError("NoSuchKey")
		}
		o := b.toObject(key, old, true)
		edit(&o)
		v := o.toVersion(content{o.Body})
		v.id = old.id
		return h.withVersionAt(0, v), nil
	})
}

// Get returns the current version of a key.
func (b *Bucket) Get(key string) (Object, bool) {
	v := b.getHistory(key).getCurrent()
	if v == nil {
		return Object{}, false
	}
	return b.toObject(key, v, true), true
}

// Delete deletes key as DeleteObject without a version ID does: a versioned bucket gets a delete marker.
func (b *Bucket) Delete(key string) {
	_ = b.updateHistory(key, func(h history) (history, *apiError) {
		h, _ = b.deleteCurrent(h)
		return h, nil
	})
}

// DeleteVersion removes a version, even a locked one. An empty id means the null version.
func (b *Bucket) DeleteVersion(key, id string) {
	_ = b.updateHistory(key, func(h history) (history, *apiError) { return h.withoutVersion(cmp.Or(id, nullVersion)), nil })
}

// Keys returns the keys under prefix that have a current version, in order.
func (b *Bucket) Keys(prefix string) []string {
	var keys []string
	b.ascendKeys(prefix, "", func(h history) bool {
		if h.getCurrent() != nil {
			keys = append(keys, h.key)
		}
		return true
	})
	return keys
}

// Objects returns the current versions under prefix, in order.
func (b *Bucket) Objects(prefix string) []Object {
	return slices.DeleteFunc(b.Versions(prefix), func(o Object) bool { return !o.Latest || o.DeleteMarker })
}

// Versions returns every version and delete marker under prefix, by key and then newest first.
func (b *Bucket) Versions(prefix string) []Object {
	var objects []Object
	b.ascendKeys(prefix, "", func(h history) bool {
		for i, v := range h.versions {
			objects = append(objects, b.toObject(h.key, v, i == 0))
		}
		return true
	})
	return objects
}

// Usage counts the versions and delete markers under prefix, and their bytes.
func (b *Bucket) Usage(prefix string) (versions, bytes int64) {
	b.ascendKeys(prefix, "", func(h history) bool {
		for _, v := range h.versions {
			versions, bytes = versions+1, bytes+v.body.countBytes()
		}
		return true
	})
	return versions, bytes
}

// Uploads returns the key of each unfinished multipart upload, in order.
func (b *Bucket) Uploads() []string {
	var keys []string
	for _, u := range b.listSortedUploads() {
		keys = append(keys, u.key)
	}
	return keys
}
