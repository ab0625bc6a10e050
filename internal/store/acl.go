package store

import (
	"cmp"
	"slices"
)

// ACL is an S3 object's access control list, as NewACL normalizes it. The zero ACL is the default one, which gives
// full control to the object's owner and nothing to anyone else.
type ACL struct {
	// Owner is the canonical user ID of the object's owner.
	Owner string
	// Grants are sorted, and include the owner's own.
	Grants []Grant
}

// Grant gives one permission to one grantee.
type Grant struct {
	GranteeType GranteeType
	Grantee     string
	Permission  Permission
}

// GranteeType says what Grant.Grantee is, in the spelling of the x-amz-grant-* headers.
type GranteeType string

// The grantee types.
const (
	GranteeID    GranteeType = "id"
	GranteeURI   GranteeType = "uri"
	GranteeEmail GranteeType = "emailAddress"
	// GranteeEntity is a Cloud Storage entity, such as "allUsers". Its permission is READER or OWNER.
	GranteeEntity GranteeType = "entity"
)

// Permission is READ, WRITE, READ_ACP, WRITE_ACP or FULL_CONTROL.
type Permission string

// FullControl includes every other permission.
const FullControl Permission = "FULL_CONTROL"

// NewACL sorts grants in place and removes duplicates. It returns the zero ACL if only owner has a grant.
func NewACL(owner string, grants []Grant) ACL {
	if !slices.ContainsFunc(grants, func(g Grant) bool { return g.GranteeType != GranteeID || g.Grantee != owner }) {
		return ACL{}
	}
	slices.SortFunc(grants, func(a, b Grant) int {
		return cmp.Or(cmp.Compare(a.GranteeType, b.GranteeType), cmp.Compare(a.Grantee, b.Grantee), cmp.Compare(a.Permission, b.Permission))
	})
	return ACL{Owner: owner, Grants: slices.Compact(grants)}
}

// IsDefault reports whether only the object's owner has access.
func (a ACL) IsDefault() bool { return len(a.Grants) == 0 }

// Equal compares two normalized ACLs.
func (a ACL) Equal(b ACL) bool { return a.Owner == b.Owner && slices.Equal(a.Grants, b.Grants) }
