# Archives a Blob Storage prefix every night, and prunes the archive every week, in Container Apps jobs.

terraform {
  required_providers {
    archiver = {
      source = "terraformproviderarchiver/archiver"
    }
    azurerm = {
      source  = "registry.terraform.io/hashicorp/azurerm"
      version = "~> 4.74"
    }
  }
}

provider "azurerm" {
  features {}
}

data "azurerm_client_config" "current" {}

data "azurerm_container_registry" "main" {
  name                = var.registry
  resource_group_name = var.resource_group
}

data "archiver_policy_document" "main" {
  name    = var.name
  source  = "az://${var.container}/${var.prefix}"
  archive = "az://${var.archive_container}/${var.archive_prefix}"

  select        = { min_age = var.min_age }
  bundle        = { storage_class = var.storage_class }
  delete_source = var.delete_source
}

locals {
  policy = data.archiver_policy_document.main
  jobs = {
    archive = { schedule = "0 3 * * *", arguments = ["archive", local.policy.source, local.policy.archive] }
    prune   = { schedule = "0 15 * * 0", arguments = ["prune", local.policy.archive] }
  }
}

resource "azurerm_log_analytics_workspace" "main" {
  name                = var.name
  resource_group_name = var.resource_group
  location            = var.location
  retention_in_days   = 30
}

resource "azurerm_container_app_environment" "main" {
  name                       = var.name
  resource_group_name        = var.resource_group
  location                   = var.location
  log_analytics_workspace_id = azurerm_log_analytics_workspace.main.id
}

resource "azurerm_user_assigned_identity" "job" {
  for_each            = local.jobs
  name                = "${var.name}-${each.key}"
  resource_group_name = var.resource_group
  location            = var.location
}

resource "azurerm_container_app_job" "main" {
  for_each                     = local.jobs
  name                         = "${var.name}-${each.key}"
  resource_group_name          = var.resource_group
  location                     = var.location
  container_app_environment_id = azurerm_container_app_environment.main.id

  replica_timeout_in_seconds = 43200
  # A run that is stopped loses nothing, and the next scheduled one continues.
  replica_retry_limit = 1

  schedule_trigger_config {
    cron_expression = each.value.schedule
  }

  identity {
    type         = "UserAssigned"
    identity_ids = [azurerm_user_assigned_identity.job[each.key].id]
  }

  registry {
    server   = data.azurerm_container_registry.main.login_server
    identity = azurerm_user_assigned_identity.job[each.key].id
  }

  template {
    container {
      name    = "archiver"
      image   = var.image
      cpu     = 2
      memory  = "4Gi"
      command = ["/archiver"]
      args    = concat(each.value.arguments, ["--policy", local.policy.json, "--json"])

      dynamic "env" {
        for_each = {
          AZURE_STORAGE_ACCOUNT = var.storage_account
          AZURE_CLIENT_ID       = azurerm_user_assigned_identity.job[each.key].client_id
          # With these two the runner reads the account's lifecycle and replication rules. It deletes no source without them.
          AZURE_SUBSCRIPTION_ID = data.azurerm_client_config.current.subscription_id
          AZURE_RESOURCE_GROUP  = var.resource_group
        }
        content {
          name  = env.key
          value = env.value
        }
      }
    }
  }

  # Creating a job pulls its image.
  depends_on = [azurerm_role_assignment.registry]
}

output "summary" {
  value = local.policy.summary
}
