# The conditions below need uniform bucket-level access on both buckets.

locals {
  role_permissions = {
    list   = ["storage.buckets.get", "storage.objects.list"]
    read   = ["storage.objects.get"]
    create = ["storage.objects.create"]
    delete = ["storage.objects.delete"]
  }

  # Replacing an object needs storage.objects.delete. The archive job can replace or delete no bundle, manifest or tombstone.
  mutable_prefixes = [for path in ["archive.json", "index/", "journal/", "state/"] : "${var.archive_prefix}${path}"]

  # Cloud Storage cannot limit a listing to a prefix, so those grants have no prefixes.
  grants = merge(
    {
      source_list    = { job = "archive", role = "list", bucket = var.bucket, prefixes = [] }
      source_read    = { job = "archive", role = "read", bucket = var.bucket, prefixes = [var.prefix] }
      archive_list   = { job = "archive", role = "list", bucket = var.archive_bucket, prefixes = [] }
      archive_read   = { job = "archive", role = "read", bucket = var.archive_bucket, prefixes = [var.archive_prefix] }
      archive_create = { job = "archive", role = "create", bucket = var.archive_bucket, prefixes = [var.archive_prefix] }
      archive_delete = { job = "archive", role = "delete", bucket = var.archive_bucket, prefixes = local.mutable_prefixes }
      prune_list     = { job = "prune", role = "list", bucket = var.archive_bucket, prefixes = [] }
      prune_read     = { job = "prune", role = "read", bucket = var.archive_bucket, prefixes = [var.archive_prefix] }
      prune_create   = { job = "prune", role = "create", bucket = var.archive_bucket, prefixes = [var.archive_prefix] }
      prune_delete   = { job = "prune", role = "delete", bucket = var.archive_bucket, prefixes = [var.archive_prefix] }
    },
    # Before its first delete, a run tests the delete preconditions on an object of its own.
    { for role, prefix in { delete = var.prefix, create = "${var.prefix}.archiver-probe-" } :
      "source_${role}" => { job = "archive", role = role, bucket = var.bucket, prefixes = [prefix] } if var.delete_source
    },
  )
}

resource "google_project_iam_custom_role" "main" {
  for_each    = local.role_permissions
  role_id     = "${replace(var.name, "-", "_")}_${each.key}"
  title       = "Archiver ${var.name}: ${each.key}"
  permissions = each.value
}

resource "google_storage_bucket_iam_member" "main" {
  # In a shared bucket, source_list and archive_list would be the same binding.
  for_each = { for name, grant in local.grants : name => grant if name != "archive_list" || var.bucket != var.archive_bucket }
  bucket   = each.value.bucket
  role     = google_project_iam_custom_role.main[each.value.role].id
  member   = google_service_account.job[each.value.job].member

  dynamic "condition" {
    for_each = length(each.value.prefixes) > 0 ? [each.value] : []
    content {
      title = "${var.name}-${each.key}"
      expression = join(" || ", [
        for prefix in condition.value.prefixes :
        "resource.name.startsWith(${jsonencode("projects/_/buckets/${condition.value.bucket}/objects/${prefix}")})"
      ])
    }
  }
}
