package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
)

// A Store implements the interfaces in this file only if its back end has the feature. The function after each
// interface calls it if it is implemented, and otherwise returns the result that holds for a store without the feature.
// A type that embeds a Store hides these interfaces, so it must implement those that it needs.

// Retriever is implemented by a Store with storage classes that cannot be read directly.
type Retriever interface {
	// RequestRetrieval requests a readable copy of key for days. A repeated request is not an error.
	RequestRetrieval(ctx context.Context, key string, tier policy.Tier, days int) error
}

// RequestRetrieval calls Retriever.RequestRetrieval, or only checks that key exists.
func RequestRetrieval(ctx context.Context, s Store, key string, tier policy.Tier, days int) error {
	if retriever, ok := s.(Retriever); ok {
		return retriever.RequestRetrieval(ctx, key, tier, days)
	}
	_, err := s.Head(ctx, Ref{Key: key})
	return err
}

// Copier is implemented by a Store with server-side copy.
type Copier interface {
	// Copy copies ref in from to key without transferring its content through this process. The result has the
	// SHA-256 that the store computed. It fails with ErrUnsupported if either is not possible.
	Copy(ctx context.Context, from Store, ref Ref, key string, options PutOptions) (PutResult, error)
}

// Copy calls Copier.Copy on to, or fails with ErrUnsupported.
func Copy(ctx context.Context, to, from Store, ref Ref, key string, options PutOptions) (PutResult, error) {
	if copier, ok := to.(Copier); ok {
		return copier.Copy(ctx, from, ref, key, options)
	}
	return PutResult{}, fmt.Errorf("copy to %s: %w", to.Root().Join(key).Printable(), ErrUnsupported)
}

// Inspector is implemented by a Store whose objects have attributes that Get does not return.
type Inspector interface {
	GetTags(ctx context.Context, ref Ref) (map[string]string, error)
	// HasACLs reports whether objects can have an ACL. If false, GetACL returns the zero ACL without a request.
	HasACLs(ctx context.Context) (bool, error)
	GetACL(ctx context.Context, ref Ref) (ACL, error)
	// FindUnsupportedAttributes names the attributes of ref that Attributes cannot represent (annotations), or
	// returns "". It fails with ErrUnsafeDelete if the store does not answer.
	FindUnsupportedAttributes(ctx context.Context, ref Ref) (string, error)
}

// GetTags calls Inspector.GetTags, or returns no tags.
func GetTags(ctx context.Context, s Store, ref Ref) (map[string]string, error) {
	if inspector, ok := s.(Inspector); ok {
		return inspector.GetTags(ctx, ref)
	}
	return nil, nil
}

// HasACLs calls Inspector.HasACLs, or returns false.
func HasACLs(ctx context.Context, s Store) (bool, error) {
	if inspector, ok := s.(Inspector); ok {
		return inspector.HasACLs(ctx)
	}
	return false, nil
}

// GetACL calls Inspector.GetACL, or returns the zero ACL.
func GetACL(ctx context.Context, s Store, ref Ref) (ACL, error) {
	if inspector, ok := s.(Inspector); ok {
		return inspector.GetACL(ctx, ref)
	}
	return ACL{}, nil
}

// FindUnsupportedAttributes calls Inspector.FindUnsupportedAttributes, or returns "".
func FindUnsupportedAttributes(ctx context.Context, s Store, ref Ref) (string, error) {
	if inspector, ok := s.(Inspector); ok {
		return inspector.FindUnsupportedAttributes(ctx, ref)
	}
	return "", nil
}

// UploadLister is implemented by a Store in which a delete can discard another writer's unfinished upload.
type UploadLister interface {
	// FindOpenUploads returns those of sortedKeys that have an unfinished multipart upload.
	FindOpenUploads(ctx context.Context, sortedKeys []string) (map[string]bool, error)
}

// FindOpenUploads calls UploadLister.FindOpenUploads, or returns no keys.
func FindOpenUploads(ctx context.Context, s Store, sortedKeys []string) (map[string]bool, error) {
	if lister, ok := s.(UploadLister); ok {
		return lister.FindOpenUploads(ctx, sortedKeys)
	}
	return nil, nil
}

// ConditionalDeleter is implemented by a Store that can delete an object only if it is unchanged. The precondition is
// the object's ETag and Version, which are opaque above the back end. No source is deleted from any other Store.
type ConditionalDeleter interface {
	// NewDeleter verifies that conditional deletes work under prefix, or fails with ErrUnsafeDelete.
	NewDeleter(ctx context.Context, prefix string) (Deleter, error)
}

// NewDeleter calls ConditionalDeleter.NewDeleter, or fails with ErrUnsafeDelete.
func NewDeleter(ctx context.Context, s Store, prefix string) (Deleter, error) {
	if deleter, ok := s.(ConditionalDeleter); ok {
		return deleter.NewDeleter(ctx, prefix)
	}
	return nil, fmt.Errorf("%w: %s has no conditional delete", ErrUnsafeDelete, s.Root().Printable())
}

// VersionRemover is implemented by a Store that can keep the earlier versions of an overwritten key.
type VersionRemover interface {
	// RemoveNoncurrentVersions deletes the noncurrent versions of one of the archive's own keys. A concurrent overwrite
	// stays, unless the bucket's versioning is suspended during the call, so the key must hold derived data. A missing
	// key is not an error.
	RemoveNoncurrentVersions(ctx context.Context, key string) error
}

// RemoveNoncurrentVersions calls VersionRemover.RemoveNoncurrentVersions, or does nothing.
func RemoveNoncurrentVersions(ctx context.Context, s Store, key string) error {
	if remover, ok := s.(VersionRemover); ok {
		return remover.RemoveNoncurrentVersions(ctx, key)
	}
	return nil
}

// SettingsReader is implemented by a Store with a bucket configuration. Each method needs its own permissions.
type SettingsReader interface {
	// Region returns the region that the bucket reports, or "".
	Region() string
	// GetSettings returns the settings that it could read, even with an error.
	GetSettings(ctx context.Context) (Settings, error)
	// GetLifecycleRules returns the enabled rules.
	GetLifecycleRules(ctx context.Context) ([]LifecycleRule, error)
	// GetReplicationRules returns the enabled rules.
	GetReplicationRules(ctx context.Context) ([]ReplicationRule, error)
	GetNotifications(ctx context.Context) (Notifications, error)
}

// GetRegion calls SettingsReader.Region, or returns "".
func GetRegion(s Store) string {
	if reader, ok := s.(SettingsReader); ok {
		return reader.Region()
	}
	return ""
}

// GetSettings calls SettingsReader.GetSettings, or returns the zero Settings.
func GetSettings(ctx context.Context, s Store) (Settings, error) {
	if reader, ok := s.(SettingsReader); ok {
		return reader.GetSettings(ctx)
	}
	return Settings{}, nil
}

// GetReplicationRules calls SettingsReader.GetReplicationRules, or returns no rules.
func GetReplicationRules(ctx context.Context, s Store) ([]ReplicationRule, error) {
	if reader, ok := s.(SettingsReader); ok {
		return reader.GetReplicationRules(ctx)
	}
	return nil, nil
}

// BatchAborter is implemented by a Store that aborts the uploads of many keys faster than one key at a time.
type BatchAborter interface {
	AbortAllUploads(ctx context.Context, keys []string) error
}

// AbortAllUploads calls BatchAborter.AbortAllUploads, or Store.AbortUploads for each key.
func AbortAllUploads(ctx context.Context, s Store, keys []string) error {
	if aborter, ok := s.(BatchAborter); ok {
		return aborter.AbortAllUploads(ctx, keys)
	}
	var err error
	for _, key := range keys {
		err = errors.Join(err, s.AbortUploads(ctx, key))
	}
	return err
}

// VersioningReader is implemented by a Store that can keep versions.
type VersioningReader interface {
	// IsVersioned reports whether a write to an existing key keeps the previous object as a noncurrent version.
	IsVersioned(ctx context.Context) (bool, error)
}

// IsVersioned calls VersioningReader.IsVersioned, or returns false.
func IsVersioned(ctx context.Context, s Store) (bool, error) {
	if reader, ok := s.(VersioningReader); ok {
		return reader.IsVersioned(ctx)
	}
	return false, nil
}

// Presigner is implemented by a Store that can delegate a read through a URL.
type Presigner interface {
	// PresignGet returns a URL that downloads ref as an attachment, until expiry has passed or the credentials expire.
	PresignGet(ctx context.Context, ref Ref, expiry time.Duration) (string, error)
}

// PresignGet calls Presigner.PresignGet, or fails with ErrUnsupported.
func PresignGet(ctx context.Context, s Store, ref Ref, expiry time.Duration) (string, error) {
	if presigner, ok := s.(Presigner); ok {
		return presigner.PresignGet(ctx, ref, expiry)
	}
	return "", fmt.Errorf("presign %s: %w", s.Root().Join(ref.Key).Printable(), ErrUnsupported)
}
