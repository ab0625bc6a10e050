# JSON records go to Firehose, which writes them to S3 twice: as Parquet for queries, and raw as a backup.
# The backup is many small objects that nobody reads, so Archiver bundles it into a cold storage class.

terraform {
  required_providers {
    archiver = {
      source = "registry.terraform.io/terraformproviderarchiver/archiver"
    }
    aws = {
      source  = "registry.terraform.io/hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

# Region and credentials come from the usual AWS environment variables and files.
provider "archiver" {}
provider "aws" {}

data "aws_partition" "current" {}

locals {
  bucket_arn = "arn:${data.aws_partition.current.partition}:s3:::${var.bucket}"
  tables     = "${var.name}/tables/"
  errors     = "${var.name}/errors/"
  raw        = "${var.name}/raw/"
  by_date    = "day=!{timestamp:yyyy-MM-dd}/"
}

# Everything in the lake is encrypted with this key, so access to the bucket alone reads nothing.
resource "aws_kms_key" "lake" {
  description         = "Data lake ${var.name}"
  enable_key_rotation = true
}
