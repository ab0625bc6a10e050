// Command terraform-provider-archiver serves the Archiver provider to Terraform and OpenTofu.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/aws/image"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/version"
	"github.com/terraformproviderarchiver/terraform-provider-archiver/provider"
)

func main() {
	debug := flag.Bool("debug", false, "run so that a debugger and Terraform can attach")
	flag.Parse()

	options := providerserver.ServeOpts{Address: "registry.terraform.io/terraformproviderarchiver/archiver", Debug: *debug}
	if err := providerserver.Serve(context.Background(), provider.New(version.Version(), image.FindRunner), options); err != nil {
		log.Fatal(err)
	}
}
