package fs

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// setAccess sets the owner, the extended attributes and then the mode of an open file or directory. It lists in notSet
// what the process or the file system does not allow, and then narrows the mode so that nobody gains access.
func setAccess(file *os.File, mode fs.FileMode, owner store.FileOwner, xattrs map[string]string) (_ fs.FileMode, notSet []string, _ error) {
	if err := removeACLs(file, mode.IsDir()); err != nil {
		return 0, nil, err
	}
	isOwnerSet, isGroupSet, notSet := setOwner(file.Chown, owner)
	safeMode := mode & chmodBits
	if !isOwnerSet {
		safeMode &^= fs.ModeSetuid
	}
	if !isGroupSet {
		// A member of either group may now fall into the other class.
		common := (safeMode >> 3) & safeMode & 0o7
		safeMode = safeMode&^(fs.ModeSetgid|0o77) | common<<3 | common
	}
	// In reverse order user.* precedes system.*, which may remove the write permission that it needs.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(xattrs))) {
		isACL := strings.HasPrefix(name, "system.")
		// An ACL's entry for the owning group would apply to another group.
		if (isGroupSet || !isACL) && setFileXattr(file, name, xattrs[name]) == nil {
			continue
		}
		notSet = append(notSet, "extended attribute "+name)
		if isACL {
			safeMode &^= 0o77 // The group bits are the ACL's mask, and its entries may deny what others have.
		}
	}
	if safeMode != mode&chmodBits {
		notSet = append(notSet, fmt.Sprintf("mode %04o", store.UnixMode(mode)))
	}
	return safeMode, notSet, file.Chmod(safeMode)
}

// setOwner sets as much of owner as chown allows.
func setOwner(chown func(uid, gid int) error, owner store.FileOwner) (isOwnerSet, isGroupSet bool, notSet []string) {
	const unchanged = -1
	if !owner.IsKnown || chown(int(owner.UID), int(owner.GID)) == nil {
		return true, true, nil
	}
	isOwnerSet = chown(int(owner.UID), unchanged) == nil
	if !isOwnerSet {
		notSet = append(notSet, fmt.Sprintf("owner %d", owner.UID))
	}
	isGroupSet = chown(unchanged, int(owner.GID)) == nil
	if !isGroupSet {
		notSet = append(notSet, fmt.Sprintf("group %d", owner.GID))
	}
	return isOwnerSet, isGroupSet, notSet
}
