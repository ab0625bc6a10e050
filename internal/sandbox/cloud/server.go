// Package cloud defines what the tests and benchmarks need from the local server of a cloud other than AWS, and has the
// proxy that those servers share.
package cloud

import (
	"context"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
)

// StartFunc starts a Server on loopback.
type StartFunc func() (Server, error)

// Server is an emulator behind a strict front and a Proxy. It is safe for concurrent use.
type Server interface {
	Owner
	// Proxy handles every request of Env, RcloneEnv and OpenStore clients.
	Proxy() *Proxy
	// Root returns the address of bucket, with a trailing slash.
	Root(bucket string) address.Address
	// Env returns the NAME=value pairs that give a runner process this server's endpoint and dummy credentials.
	Env() []string
	// RcloneEnv returns the RCLONE_CONFIG_REMOTE_* pairs that define this server as the rclone remote "remote:".
	RcloneEnv() []string
	// OpenStore opens bucket with a new client of the product's back end. It does not read the process's environment.
	OpenStore(ctx context.Context, bucket string) (store.Store, error)
	// Close stops the proxy and the emulator.
	Close()
}

// Owner acts as the application that owns the buckets. Its requests pass the strict front and bypass the Proxy, so they
// are not delayed, counted or intercepted, and an Interceptor may make them. A missing key is store.ErrNotFound.
type Owner interface {
	CreateBucket(ctx context.Context, bucket string) error
	// PutObject creates or replaces object.Key unconditionally.
	PutObject(ctx context.Context, bucket string, object Object) error
	GetObject(ctx context.Context, bucket, key string) (Object, error)
	// SetMetadata replaces the user metadata of key, and leaves its content as it is.
	SetMetadata(ctx context.Context, bucket, key string, metadata map[string]string) error
	// ListKeys returns every current key that starts with prefix, sorted.
	ListKeys(ctx context.Context, bucket, prefix string) ([]string, error)
}

// Object has the attributes that every cloud stores.
type Object struct {
	Key         string
	Body        []byte
	ContentType string
	Metadata    map[string]string
}
