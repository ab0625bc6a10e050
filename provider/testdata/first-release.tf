terraform {
  required_providers {
    archiver = {
      source = "registry.terraform.io/terraformproviderarchiver/archiver"
    }
  }
}

variable "subnet_ids" {
  type = list(string)
}

variable "security_group_id" {
  type = string
}

resource "archiver_runner" "main" {
  name               = "main"
  subnet_ids         = var.subnet_ids
  security_group_ids = [var.security_group_id]
}

resource "archiver_bundle_index" "main" {
  name    = "logs"
  archive = "s3://acme-archive/logs/"
}

resource "archiver_policy" "app" {
  name          = "app-logs"
  runner        = archiver_runner.main.id
  index         = archiver_bundle_index.main.id
  source        = "s3://acme-logs/app/"
  select        = { min_age = "90d", exclude = ["billing/"] }
  bundle        = { storage_class = "DEEP_ARCHIVE" }
  delete_source = false
  schedule      = "cron(0 3 * * ? *)"
}

resource "archiver_restore" "audit" {
  name     = "audit"
  runner   = archiver_runner.main.id
  index    = archiver_bundle_index.main.id
  prefixes = ["s3://acme-logs/app/2026/"]
}

resource "archiver_api" "audit" {
  name     = "audit"
  runner   = archiver_runner.main.id
  index    = archiver_bundle_index.main.id
  policies = [archiver_policy.app.id]
  sources  = ["s3://acme-logs/app/"]
}
