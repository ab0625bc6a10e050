list "archiver_runner" "all" {
  provider = archiver
}
