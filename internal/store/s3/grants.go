package s3

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

const grantHeaderPrefix = "X-Amz-Grant-"

// addGrantHeaders makes the ACL part of the write, so that the object is never visible without it.
func addGrantHeaders(header http.Header, a store.ACL) {
	for _, grant := range a.Grants {
		name := grantHeaderPrefix + strings.ReplaceAll(string(grant.Permission), "_", "-")
		header.Set(name, joinValues(header.Get(name), string(grant.GranteeType)+"="+strconv.Quote(grant.Grantee)))
	}
}

// aclRefusalCodes are S3's responses if the bucket has ACLs disabled or blocks public ones, if the role lacks
// s3:PutObjectAcl, or if a grantee no longer exists.
var aclRefusalCodes = []string{
	"AccessControlListNotSupported", "AccessDenied", "InvalidArgument", "AmbiguousGrantByEmailAddress", "UnresolvableGrantByEmailAddress",
}

// dropRefusedACL removes the grant headers if they may have caused err, and reports whether to send the write again.
// Any other error fails the write, since it may be transient and a second attempt would then lose the ACL.
func (w *write) dropRefusedACL(err error) bool {
	if err == nil || w.options.Attributes.ACL.IsDefault() || w.notSet != "" || w.bucket.retryer.IsErrorRetryable(err) {
		return false
	}
	if !slices.Contains(aclRefusalCodes, getErrorCode(err)) && !isNotImplemented(err) {
		return false
	}
	maps.DeleteFunc(w.header, func(name string, _ []string) bool { return strings.HasPrefix(name, grantHeaderPrefix) })
	w.notSet = "ACL (" + getErrorCode(err) + ")"
	return true
}
