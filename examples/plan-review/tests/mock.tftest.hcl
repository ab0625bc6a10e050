mock_provider "archiver" {}

variables {
  subnet_ids        = ["subnet-0123456789abcdef0"]
  security_group_id = "sg-0123456789abcdef0"
}

run "keeps_the_originals" {
  command = apply

  assert {
    condition     = !archiver_policy.app.delete_source
    error_message = "The policy must not delete its source."
  }
}
