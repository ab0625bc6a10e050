package store

import (
	"strconv"
	"strings"
	"time"
)

// GetExistenceTime returns the time since which the object has been at its key as it is. For a file that is the ctime
// in its ETag, because copying a file into a directory can preserve its modified time. S3's ETags contain no dot.
func (o *Object) GetExistenceTime() time.Time {
	if strings.Count(o.ETag, ".") == 2 {
		if nanos, err := strconv.ParseInt(o.ETag[strings.LastIndexByte(o.ETag, '.')+1:], 36, 64); err == nil && nanos > 0 {
			return time.Unix(0, nanos).UTC()
		}
	}
	return o.LastModified
}
