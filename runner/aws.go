package runner

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/catalog"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/policy"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/restore"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/clouds"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

// fallbackRegion is only for the first request: each bucket is then used in its own region.
const fallbackRegion = "us-east-1"

// loadAWSConfig reads the SDK's environment and files, and sends no request. An invalid configuration is reported by
// the first request, so that commands on local directories still work.
func (a *app) loadAWSConfig(ctx context.Context) aws.Config {
	if a.awsConfig == nil {
		a.awsConfig = new(a.readAWSConfig(ctx))
	}
	return *a.awsConfig
}

// readAWSConfig loads the SDK's configuration. If that fails, it returns one whose credentials fail with the cause.
func (a *app) readAWSConfig(ctx context.Context) aws.Config {
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(a.profile), config.WithRegion(a.region), config.WithDefaultRegion(fallbackRegion),
		config.WithAssumeRoleCredentialOptions(a.enableMFAPrompt), config.WithHTTPClient(a.httpClient),
		// By this name in the user agent, access logs tell the runner's own reads from real use.
		config.WithAppID(store.AppID))
	if err == nil {
		return cfg
	}
	return aws.Config{Region: fallbackRegion, Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{}, fmt.Errorf("read the AWS configuration: %w", err)
	})}
}

// openStores returns the AWS configuration and a store opener that uses it. A maxRequestsPerSecond of 0 means no limit.
func (a *app) openStores(ctx context.Context, maxRequestsPerSecond int) (aws.Config, *opener.Opener) {
	cfg := a.loadAWSConfig(ctx)
	return cfg, opener.New(cfg, opener.Options{MaxRequestsPerSecond: maxRequestsPerSecond, Backends: clouds.ListBackends()})
}

func (a *app) newCatalogConfig(ctx context.Context, archive policy.Archive) catalog.Config {
	cfg, stores := a.openStores(ctx, 0)
	return catalog.Config{AWS: cfg, Stores: stores, Archive: archive}
}

func (a *app) openCatalog(ctx context.Context, archive policy.Archive) (*catalog.Catalog, error) {
	return catalog.Open(ctx, a.newCatalogConfig(ctx, archive))
}

// openRestores opens an archive for the commands that get objects out of it. firstAddress is the first that the caller will
// look up or list, or "" if that is not known yet.
func (a *app) openRestores(ctx context.Context, archive policy.Archive, firstAddress address.Address) (*catalog.Catalog, *restore.Service, error) {
	limitRestoreMemory()
	config := a.newCatalogConfig(ctx, archive)
	config.PreloadIndex, config.PreloadAddress = true, firstAddress
	c, err := catalog.Open(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	return c, restore.New(c, config.Stores), nil
}
