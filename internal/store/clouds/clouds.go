// Package clouds lists the back ends that only the runner links. The provider must not import it.
package clouds

import (
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/address"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/azure"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/gcs"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/store/opener"
)

// ListBackends returns the value of opener.Options.Backends for Cloud Storage and Azure Blob Storage.
func ListBackends() opener.Backends {
	return opener.Backends{
		address.Google: gcs.NewService,
		address.Azure:  azure.NewService,
	}
}
