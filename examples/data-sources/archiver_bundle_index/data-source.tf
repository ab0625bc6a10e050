data "archiver_bundle_index" "shared" {
  name = "logs"
}

resource "archiver_gateway" "app" {
  name    = "app"
  index   = data.archiver_bundle_index.shared.id
  sources = ["s3://acme-logs/app/"]
}
