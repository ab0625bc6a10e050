list "archiver_gateway" "all" {
  provider = archiver
}
