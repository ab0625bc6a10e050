package s3server

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// findVersion returns the index in h of the version that t names. A delete marker is an error, and sets its reply headers.
func (c *call) findVersion(h history, t target) (int, *apiError) {
	i := h.findIndex(t.version)
	switch {
	case i >= 0 && !h.versions[i].marker:
		return i, nil
	case i >= 0:
		c.setHeader("X-Amz-Delete-Marker", "true")
		c.setHeader("X-Amz-Version-Id", h.versions[i].id)
		if t.version != "" || slices.Contains([]Op{GetObjectTagging, PutObjectTagging, DeleteObjectTagging, PutObjectACL}, c.Op) {
			return 0, newMethodNotAllowedError("The version is a delete marker.")
		}
	case t.version != "":
		return 0, newNotFoundError("NoSuchVersion")
	}
	return 0, newNotFoundError("NoSuchKey")
}

// checkVersionID rejects an id other than null in a bucket that was never versioned.
func (b *Bucket) checkVersionID(id string) *apiError {
	if id != "" && id != nullVersion && b.config.Load().Versioning == Unversioned {
		return newBadRequestError(codeInvalidArgument, "The version id is invalid.")
	}
	return nil
}

// readVersion returns the version that t names. A missing key gives 404 with s3:ListBucket, otherwise 403.
func (c *call) readVersion(b *Bucket, t target) (*version, *apiError) {
	if err := b.checkVersionID(t.version); err != nil {
		return nil, err
	}
	h := b.getHistory(t.key)
	i, err := c.findVersion(h, t)
	if err == nil {
		return h.versions[i].atTime(c.now), nil
	}
	if err.code == "NoSuchKey" && !c.hasPermission(actionList, t) {
		return nil, newAccessDeniedError("Access is denied.")
	}
	return nil, err
}

// readTarget reads the request's own object, and names its version in the reply.
func (c *call) readTarget() (*version, *apiError) {
	v, err := c.readVersion(c.bucket, c.getTarget())
	if err == nil {
		c.setHeader("X-Amz-Version-Id", c.config.getVisibleVersionID(v))
	}
	return v, err
}

// editVersion replaces the version that the request names with a copy that change has edited, unless change fails. It
// sets X-Amz-Version-Id.
func (c *call) editVersion(change func(*version) *apiError) *apiError {
	return c.bucket.updateHistory(c.Key, func(h history) (history, *apiError) {
		i, err := c.findVersion(h, c.getTarget())
		if err != nil {
			return h, err
		}
		v := h.versions[i].atTime(c.now).clone()
		c.setHeader("X-Amz-Version-Id", c.config.getVisibleVersionID(v))
		return h.withVersionAt(i, v), change(v)
	})
}

func (c *call) serveGetOrHeadObject() *apiError {
	v, err := c.readTarget()
	if err != nil {
		return err
	}
	if err := cmp.Or(c.checkCustomerKey(v, "X-Amz-"), c.checkConditions(v, "")); err != nil {
		return err
	}
	isChecksumRequested := c.getHeader("X-Amz-Checksum-Mode") == "ENABLED"
	if c.Op == GetObject && v.isOffline(c.now) {
		return newInvalidStateError()
	}
	if c.Op == GetObject || isChecksumRequested {
		if err := c.requireKMSPermission("kms:Decrypt", v.kmsKey); err != nil {
			return err
		}
	}
	size := v.body.countBytes()
	offset, length, partial := parseRange(c.getHeader("Range"), size)
	if partial {
		if length <= 0 {
			return &apiError{http.StatusRequestedRangeNotSatisfiable, "InvalidRange", "The range lies outside the object."}
		}
		c.status = http.StatusPartialContent
		c.setHeader("Content-Range", fmt.Sprintf("bytes %d-%d/%d", offset, offset+length-1, size))
	}
	if isChecksumRequested && length == size {
		c.setChecksumHeaders(v.checksum)
	}
	c.setObjectHeaders(v)
	for parameter := range c.Query {
		if name, isOverride := strings.CutPrefix(parameter, "response-"); isOverride {
			c.setHeader(http.CanonicalHeaderKey(name), c.Query.Get(parameter))
		}
	}
	c.setHeader("Content-Length", strconv.FormatInt(length, 10))
	if c.Op == GetObject {
		c.body = v.body.sliceRange(offset, length)
	}
	return nil
}

// checkConditions evaluates the If- headers whose names start with prefix against v. It returns 412 or, for an empty prefix only, 304.
func (c *call) checkConditions(v *version, prefix string) *apiError {
	if match := c.getHeader(prefix + "If-Match"); match != "" && !etagMatches(match, v.etag) {
		return newPreconditionFailedError()
	}
	if since := c.getHeader(prefix + "If-Unmodified-Since"); since != "" && c.getHeader(prefix+"If-Match") == "" {
		if t, err := http.ParseTime(since); err == nil && v.getLastModified().After(t) {
			return newPreconditionFailedError()
		}
	}
	match := c.getHeader(prefix + "If-None-Match")
	isNotModified := match != "" && etagMatches(match, v.etag)
	if since := c.getHeader(prefix + "If-Modified-Since"); since != "" && match == "" {
		t, err := http.ParseTime(since)
		isNotModified = err == nil && !v.getLastModified().After(t)
	}
	if isNotModified {
		if prefix != "" {
			return newPreconditionFailedError()
		}
		return &apiError{http.StatusNotModified, "NotModified", "The object has not changed."}
	}
	return nil
}

// parseRange returns the bytes that a Range header selects. As in S3, anything but one well-formed range selects the whole object.
func parseRange(header string, size int64) (offset, length int64, partial bool) {
	spec, ok := strings.CutPrefix(header, "bytes=")
	if !ok {
		return 0, size, false
	}
	from, to, _ := strings.Cut(spec, "-")
	first, firstErr := strconv.ParseInt(from, 10, 64)
	last, lastErr := strconv.ParseInt(to, 10, 64)
	switch {
	case from == "" && lastErr == nil:
		return max(size-last, 0), min(last, size), true
	case firstErr == nil && to == "":
		return first, size - first, true
	case firstErr == nil && lastErr == nil && first <= last:
		return first, min(last, size-1) - first + 1, true
	}
	return 0, size, false
}

// setObjectHeaders sets the headers that GET and HEAD share.
func (c *call) setObjectHeaders(v *version) {
	c.setHeader("Etag", quoteETag(v.etag))
	c.setHeader("Last-Modified", formatHTTPTime(v.getLastModified()))
	c.setHeader("Accept-Ranges", "bytes")
	c.setHeader("Content-Type", "binary/octet-stream")
	c.setEncryptionHeaders(v.details)
	if v.class != classStandard {
		c.setHeader("X-Amz-Storage-Class", v.class)
	}
	if v.details == noDetails {
		return
	}
	for name, value := range v.headers {
		c.setHeader(http.CanonicalHeaderKey(name), value)
	}
	c.setMetadataHeaders(v.metadata)
	c.setHeader("X-Amz-Restore", v.formatRestoreHeader(c.now))
	c.setHeader("X-Amz-Replication-Status", v.replicationStatus)
	if c.Op == HeadObject {
		c.setHeader("X-Amz-Archive-Status", v.archiveStatus)
	}
	if len(v.tags) > 0 && c.hasPermission(actionTags, c.getTarget()) {
		c.setHeader("X-Amz-Tagging-Count", strconv.Itoa(len(v.tags)))
	}
	if v.lockMode != "" && c.hasPermission("s3:GetObjectRetention", c.getTarget()) {
		c.setHeader("X-Amz-Object-Lock-Mode", v.lockMode)
		c.setHeader("X-Amz-Object-Lock-Retain-Until-Date", v.lockUntil.UTC().Format(time.RFC3339))
	}
	if v.legalHold && c.hasPermission("s3:GetObjectLegalHold", c.getTarget()) {
		c.setHeader("X-Amz-Object-Lock-Legal-Hold", "ON")
	}
}

func (c *call) serveGetObjectAttributes() *apiError {
	if err := c.requirePermission(actionGet, c.getTarget()); err != nil {
		return err
	}
	v, err := c.readTarget()
	if err != nil {
		return err
	}
	if err := cmp.Or(c.checkCustomerKey(v, "X-Amz-"), c.requireKMSPermission("kms:Decrypt", v.kmsKey)); err != nil {
		return err
	}
	c.setHeader("Last-Modified", formatHTTPTime(v.getLastModified()))
	d := newDocument("GetObjectAttributesResponse")
	for name := range strings.SplitSeq(strings.Join(c.Header["X-Amz-Object-Attributes"], ","), ",") {
		switch name = strings.TrimSpace(name); {
		case name == "ETag":
			d.writeText(name, v.etag)
		case name == "ObjectSize":
			d.writeNumber(name, v.body.countBytes())
		case name == "StorageClass":
			d.writeText(name, v.class)
		case name == "Checksum" && v.checksum.algorithm != "":
			value, _, _ := strings.Cut(v.checksum.value, "-")
			d.openElement(name)
			d.writeText("Checksum"+v.checksum.algorithm, value)
			d.writeText("ChecksumType", v.checksum.getType())
			d.closeElement(name)
		case name == "ObjectParts" && v.parts > 0:
			d.openElement(name)
			d.writeNumber("PartsCount", int64(v.parts))
			d.closeElement(name)
		}
	}
	c.sendDocument(d)
	return nil
}
