list "archiver_bundle_index" "all" {
  provider = archiver
}
