package store

import "unsafe"

// The heap bytes of a small map of strings and of each entry, besides the strings' contents.
const (
	mapOverheadBytes      = 256
	mapEntryOverheadBytes = 80
)

// HeapBytes estimates the memory that the object's strings occupy.
func (o *Object) HeapBytes() int64 { return int64(len(o.Key) + len(o.Version) + len(o.ETag)) }

// HeapBytes estimates the memory that the attributes occupy. It counts every field of variable length.
func (a *Attributes) HeapBytes() int64 {
	h := &a.Headers
	byteCount := int(unsafe.Sizeof(*a)) + len(a.KMSKey) + len(h.ContentType) + len(h.ContentEncoding) + len(h.ContentLanguage) +
		len(h.ContentDisposition) + len(h.CacheControl) + len(h.Expires) + len(h.WebsiteRedirect) + len(h.CustomTime)
	byteCount += a.File.ByteCount() + len(a.ACL.Owner)
	for _, grant := range a.ACL.Grants {
		byteCount += int(unsafe.Sizeof(grant)) + len(grant.Grantee)
	}
	return int64(byteCount) + MapHeapBytes(a.Metadata) + MapHeapBytes(a.Tags)
}

// MapHeapBytes estimates the memory that a map of strings occupies.
func MapHeapBytes(pairs map[string]string) int64 {
	if len(pairs) == 0 {
		return 0
	}
	byteCount := mapOverheadBytes
	for name, value := range pairs {
		byteCount += mapEntryOverheadBytes + len(name) + len(value)
	}
	return int64(byteCount)
}
