list "archiver_restore" "all" {
  provider = archiver
}
