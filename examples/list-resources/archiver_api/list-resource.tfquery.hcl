list "archiver_api" "all" {
  provider = archiver
}
