package simulation

import (
	"context"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/auth"
	endpoints "github.com/aws/smithy-go/endpoints"
)

// tuneRuntime reduces the time that the histories spend in the garbage collector and in growing stacks.
func tuneRuntime(t *testing.T) {
	// The heap is small and the garbage plentiful. Pools keep ended histories for two collections, hence the limit.
	previousPercent, previousLimit := debug.SetGCPercent(-1), debug.SetMemoryLimit(400<<20)
	t.Cleanup(func() {
		debug.SetGCPercent(previousPercent)
		debug.SetMemoryLimit(previousLimit)
	})
	// A new goroutine's stack has the mean size that the last collection scanned, and each SDK call needs a deep one.
	for range 200 {
		go blockWithDeepStack(t.Context())
	}
}

func blockWithDeepStack(ctx context.Context) byte {
	var frame [40 << 10]byte
	frame[len(ctx.Done())] = 1
	<-ctx.Done()
	return frame[cap(ctx.Done())]
}

// endpointCache evaluates the SDK's endpoint rules once for each bucket, since all clients have the same options.
type endpointCache struct{ endpointsByBucket sync.Map }

var sharedEndpoints endpointCache

func (c *endpointCache) ResolveEndpoint(ctx context.Context, parameters s3.EndpointParameters) (endpoints.Endpoint, error) {
	bucket := aws.ToString(parameters.Bucket)
	if cached, found := c.endpointsByBucket.Load(bucket); found {
		return cloneEndpoint(cached.(endpoints.Endpoint)), nil
	}
	endpoint, err := s3.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, parameters)
	if err == nil {
		c.endpointsByBucket.Store(bucket, cloneEndpoint(endpoint))
	}
	return endpoint, err
}

// cloneEndpoint copies the authentication options, which the SDK modifies for each request.
func cloneEndpoint(original endpoints.Endpoint) endpoints.Endpoint {
	options, _ := auth.GetAuthOptions(&original.Properties)
	clonedOptions := make([]*auth.Option, len(options))
	for i, option := range options {
		clonedOptions[i] = &auth.Option{SchemeID: option.SchemeID}
		clonedOptions[i].IdentityProperties.SetAll(&option.IdentityProperties)
		clonedOptions[i].SignerProperties.SetAll(&option.SignerProperties)
	}
	clone := endpoints.Endpoint{URI: original.URI, Headers: original.Headers}
	clone.Properties.SetAll(&original.Properties)
	auth.SetAuthOptions(&clone.Properties, clonedOptions)
	return clone
}

// useSharedEndpoints is an element of aws.Config.ServiceOptions.
func useSharedEndpoints(_ string, options any) {
	if s3Options, isS3 := options.(*s3.Options); isS3 {
		s3Options.EndpointResolverV2 = &sharedEndpoints
	}
}
