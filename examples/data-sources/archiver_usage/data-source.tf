data "archiver_usage" "main" {
  index = archiver_bundle_index.main.id
}

output "monthly_cost_by_policy" {
  value = { for name, totals in data.archiver_usage.main.by_policy : name => totals.monthly_cost }
}

output "archived_objects" {
  value = data.archiver_usage.main.object_count
}
