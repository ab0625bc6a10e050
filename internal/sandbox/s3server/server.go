// Package s3server is a strict, fast, in-memory S3 for tests, the demo and the benchmarks.
//
// It follows what AWS documents, and answers NotImplemented to the rest. Requests are path style. A Server is an
// http.Handler, which must not sit behind a router that cleans paths, and an http.RoundTripper that needs no socket.
package s3server

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// The account and region of a new bucket, and the one key pair whose signatures are verified.
// Signatures of any other access key are not verified.
const (
	Account   = "123456789012"
	Region    = "us-east-1"
	AccessKey = "sandbox"
	SecretKey = "sandbox-secret"
)

// Server holds buckets. It is safe for concurrent use.
type Server struct {
	Clock Clock

	options  atomic.Pointer[Options]
	faults   atomic.Pointer[func(*Request) Fault]
	sequence atomic.Uint64
	counter  counter
	limiter  limiter

	mu      sync.RWMutex
	buckets map[string]*Bucket
}

// Options change how the server behaves. The zero value is AWS with no latency and no limits.
type Options struct {
	// Latency delays every request but listings, which take ListLatency.
	Latency, ListLatency time.Duration
	// RetrievalDelay replaces the documented time of every retrieval tier. It passes by the server's clock.
	RetrievalDelay time.Duration
	// NoExpedited rejects expedited retrievals with a capacity error.
	NoExpedited bool
	// IgnoreDeleteConditions emulates stores that ignore a delete's ETag condition.
	IgnoreDeleteConditions DeleteScope
	// NotImplemented emulates stores that lack these operations.
	NotImplemented []Op
	// ReadsPerSecond and WritesPerSecond limit each partition, in real time. Each key of a batch is a write.
	ReadsPerSecond, WritesPerSecond int
	// Partition names the partition of a key. By default that is the key up to its last slash.
	Partition func(key string) string
	// OpaqueETags saves the server the time of an MD5. Equal bytes still get equal ETags.
	OpaqueETags bool
	// OwnConnections serves each HTTP/1.1 connection in a quicker loop from its first request on, until the client
	// closes it. The connection must carry nothing but S3.
	OwnConnections bool
	// MaxRequestsPerConnection closes a connection after that many responses, as S3 does. It needs OwnConnections.
	MaxRequestsPerConnection int
	// Authorize is called for every permission that a request needs. Nil allows all.
	Authorize func(Access) bool
	// Validate is called for every request that arrives whole, with its percent-encoded uri and its decoded body.
	Validate func(method, uri string, header http.Header, body []byte)
	// Observe is called after every request, with the size of its reply's body.
	Observe func(r *Request, replyBytes int64)
}

// DeleteScope selects the delete operations whose conditions are ignored.
type DeleteScope uint8

// The values of DeleteScope.
const (
	Nowhere DeleteScope = iota
	InBatches
	Everywhere
)

// New returns a server without buckets, whose clock shows the real time.
func New() *Server {
	s := &Server{buckets: map[string]*Bucket{}}
	s.options.Store(&Options{})
	return s
}

// Configure edits the options for the requests that start from now on.
func (s *Server) Configure(edit func(*Options)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	options := *s.options.Load()
	edit(&options)
	s.options.Store(&options)
}

// CreateBucket returns the bucket of that name, making it if need be.
func (s *Server) CreateBucket(name string) *Bucket {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.buckets[name] == nil {
		s.buckets[name] = newBucket(s, name)
	}
	return s.buckets[name]
}

// Bucket returns the bucket called name, or nil.
func (s *Server) Bucket(name string) *Bucket {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.buckets[name]
}

// Buckets returns the names of all buckets, sorted.
func (s *Server) Buckets() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.buckets))
}

// handleRequest runs one request with its latency and injected fault, counts it, and returns the call with its unsent
// reply. The reply's headers go to header.
func (s *Server) handleRequest(r *http.Request, header http.Header) *call {
	c := &call{server: s, options: s.options.Load(), http: r, status: http.StatusOK, header: header}
	err := c.parseRequest()
	if !c.waitForLatency() {
		c.fault.Drop = true
		return c
	}
	if faults := s.faults.Load(); faults != nil && *faults != nil {
		c.fault = (*faults)(&c.Request)
	}
	if c.fault.Before != nil {
		c.fault.Before()
	}
	c.now = s.Clock.Now()
	if err == nil && c.fault.allowsOperation() {
		err = c.runOperation()
	}
	if c.fault.After != nil {
		c.fault.After()
	}
	if c.fault.Status != 0 {
		clear(header)
		err = &apiError{c.fault.Status, c.fault.Code, "This fault was injected."}
	}
	if err != nil {
		c.writeError(err)
	}
	c.setHeader("Date", formatHTTPTime(c.now))
	s.counter.countCall(c, err)
	if c.options.Observe != nil {
		c.options.Observe(&c.Request, c.body.countBytes())
	}
	return c
}

// waitForLatency sleeps for the configured latency, and reports whether the client is still connected.
func (c *call) waitForLatency() bool {
	latency := c.options.Latency
	if c.Op == ListObjectsV2 || c.Op == ListObjects || c.Op == ListObjectVersions {
		latency = c.options.ListLatency
	}
	time.Sleep(latency)
	return c.http.Context().Err() == nil
}

// runOperation makes the checks that all operations share, then runs the operation.
func (c *call) runOperation() *apiError {
	if c.operation.run == nil && c.Bucket == "" {
		c.setHeader("Allow", http.MethodGet)
		return newMethodNotAllowedError("The service's root allows only GET.")
	}
	if c.operation.run == nil || slices.Contains(c.options.NotImplemented, c.Op) {
		return newNotImplementedError("This operation")
	}
	if err := c.authenticateAndFindBucket(); err != nil {
		return err
	}
	if err := c.checkRateLimit(); err != nil {
		return err
	}
	return c.operation.run(c)
}
