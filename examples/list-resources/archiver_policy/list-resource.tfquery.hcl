list "archiver_policy" "all" {
  provider = archiver
}
