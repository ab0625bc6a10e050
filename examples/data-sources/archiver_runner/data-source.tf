data "archiver_runner" "shared" {
  name = "main"
}

resource "archiver_policy" "app" {
  name          = "app-logs"
  runner        = data.archiver_runner.shared.id
  index         = archiver_bundle_index.main.id
  source        = "s3://acme-logs/app/"
  select        = { min_age = "90d" }
  delete_source = false
}
