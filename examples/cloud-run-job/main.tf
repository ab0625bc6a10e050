# Archives a Cloud Storage prefix every night, and prunes the archive every week, in Cloud Run jobs.

terraform {
  required_providers {
    archiver = {
      source = "terraformproviderarchiver/archiver"
    }
    google = {
      source  = "registry.terraform.io/hashicorp/google"
      version = "~> 7.33"
    }
  }
}

provider "google" {
  project = var.project
  region  = var.region
}

data "archiver_policy_document" "main" {
  name    = var.name
  source  = "gs://${var.bucket}/${var.prefix}"
  archive = "gs://${var.archive_bucket}/${var.archive_prefix}"

  select        = { min_age = var.min_age }
  bundle        = { storage_class = var.storage_class }
  delete_source = var.delete_source
}

locals {
  policy = data.archiver_policy_document.main
  jobs = {
    archive = { schedule = "0 3 * * *", arguments = ["archive", local.policy.source, local.policy.archive] }
    prune   = { schedule = "0 15 * * 0", arguments = ["prune", local.policy.archive] }
  }
}

resource "google_service_account" "job" {
  for_each   = local.jobs
  account_id = "${var.name}-${each.key}"
}

resource "google_cloud_run_v2_job" "main" {
  for_each            = local.jobs
  name                = "${var.name}-${each.key}"
  location            = var.region
  deletion_protection = false

  template {
    template {
      service_account = google_service_account.job[each.key].email
      timeout         = "43200s"
      # A run that is stopped loses nothing, and the next scheduled one continues.
      max_retries = 1

      containers {
        image   = var.image
        command = ["/archiver"]
        args    = concat(each.value.arguments, ["--policy", local.policy.json, "--json"])

        resources {
          # Temporary files count as memory in Cloud Run.
          limits = { cpu = "2", memory = "4Gi" }
        }
      }
    }
  }
}

resource "google_service_account" "scheduler" {
  account_id = "${var.name}-trigger"
}

resource "google_cloud_run_v2_job_iam_member" "scheduler" {
  for_each = google_cloud_run_v2_job.main
  name     = each.value.name
  location = each.value.location
  role     = "roles/run.invoker"
  member   = google_service_account.scheduler.member
}

resource "google_cloud_scheduler_job" "main" {
  for_each  = google_cloud_run_v2_job.main
  name      = each.value.name
  schedule  = local.jobs[each.key].schedule
  time_zone = "Etc/UTC"

  http_target {
    http_method = "POST"
    uri         = "https://run.googleapis.com/v2/${each.value.id}:run"

    oauth_token {
      service_account_email = google_service_account.scheduler.email
    }
  }
}

output "summary" {
  value = local.policy.summary
}
