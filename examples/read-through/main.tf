# A web site keeps its URLs while its old objects are archived. CloudFront requests each key from the bucket, and from
# the gateway if the bucket does not have it.

terraform {
  required_providers {
    archiver = {
      source = "registry.terraform.io/terraformproviderarchiver/archiver"
    }
    aws = {
      source  = "registry.terraform.io/hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

# Region and credentials come from the usual AWS environment variables and files.
provider "archiver" {}
provider "aws" {}

locals {
  source = "s3://${var.bucket}/${var.prefix}"
}

resource "archiver_runner" "main" {
  name               = var.name
  subnet_ids         = var.subnet_ids
  security_group_ids = [var.security_group_id]
}

resource "archiver_bundle_index" "main" {
  name    = var.name
  archive = var.archive
}

resource "archiver_gateway" "site" {
  name    = var.name
  index   = archiver_bundle_index.main.id
  sources = [local.source]
}

# GLACIER_IR needs no retrieval, so the gateway serves archived objects at once.
resource "archiver_policy" "site" {
  name          = var.name
  runner        = archiver_runner.main.id
  index         = archiver_bundle_index.main.id
  source        = local.source
  select        = { min_age = "90d", max_size = "1MiB" }
  bundle        = { storage_class = "GLACIER_IR" }
  delete_source = var.delete_source
  schedule      = "cron(0 3 * * ? *)"
}
