resource "archiver_gateway" "media" {
  name    = "media"
  index   = archiver_bundle_index.main.id
  sources = ["s3://acme-media/uploads/"]

  # Lambda answers 429 above this many simultaneous requests.
  max_concurrency = 100
}

# An object is at URL/acme-media/uploads/KEY.
output "url" {
  value = archiver_gateway.media.url
}

# Attach this to the role of each caller.
output "caller_policy" {
  value = archiver_gateway.media.invoke_policy
}
