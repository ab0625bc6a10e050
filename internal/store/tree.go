package store

import (
	"context"
	"io/fs"
	"time"
)

// Tree is a directory store that also treats symbolic links and empty directories as objects, and reads
// FileAttributes. An empty directory's key ends in a slash. A directoryKey ends in a slash, or is "" for the root.
type Tree interface {
	Store
	// Link makes key a hard link to the file at existing.Key. It fails with ErrNotFound unless that file has
	// existing's size and modified time.
	Link(ctx context.Context, existing Object, key string, options PutOptions) error
	// MakeDirectory creates a directory unless it exists, and returns its mode. isPrivate selects mode 0700.
	MakeDirectory(ctx context.Context, directoryKey string, isPrivate bool) (isNew bool, mode fs.FileMode, err error)
	// SetDirectoryAccess sets the owner, extended attributes and mode. It returns the mode that it could set safely.
	SetDirectoryAccess(ctx context.Context, directoryKey string, directory Directory) (mode fs.FileMode, notSet []string, err error)
	// SetDirectoryModeAndTime leaves the modified time unchanged if modified is zero.
	SetDirectoryModeAndTime(ctx context.Context, directoryKey string, mode fs.FileMode, modified time.Time) error
}

// TreeProvider is implemented by a Store whose objects are files.
type TreeProvider interface {
	// NewTree returns a Tree over the same directory, for one run or restore.
	NewTree() Tree
}

// NewTree calls TreeProvider.NewTree, or returns false.
func NewTree(s Store) (Tree, bool) {
	if provider, ok := s.(TreeProvider); ok {
		return provider.NewTree(), true
	}
	return nil, false
}
