data "archiver_policy_document" "logs" {
  name    = "app-logs"
  source  = "gs://acme-logs/app/"
  archive = "gs://acme-archive/logs/"

  select        = { min_age = "30d" }
  bundle        = { storage_class = "ARCHIVE" }
  delete_source = true
  retention     = { expire_after = "7y" }
}

output "summary" {
  value = data.archiver_policy_document.logs.summary
}

# The arguments of a scheduled container.
output "archive_arguments" {
  value = [
    "archive", data.archiver_policy_document.logs.source, data.archiver_policy_document.logs.archive,
    "--policy", data.archiver_policy_document.logs.json,
  ]
}
