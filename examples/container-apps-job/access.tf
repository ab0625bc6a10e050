locals {
  # The data source azurerm_storage_account would store the account's keys in the state.
  account_id = "/subscriptions/${data.azurerm_client_config.current.subscription_id}/resourceGroups/${var.resource_group}/providers/Microsoft.Storage/storageAccounts/${var.storage_account}"

  blobs = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs"

  # Each role is assigned on one container, for the blobs under one prefix.
  grants = {
    source = {
      jobs      = ["archive"]
      container = var.container
      prefix    = var.prefix
      actions   = concat(["read", "tags/read"], var.delete_source ? ["delete", "deleteBlobVersion/action"] : [])
    }
    # Before its first delete, a run tests the delete conditions on a blob of its own.
    probe = {
      jobs      = var.delete_source ? ["archive"] : []
      container = var.container
      prefix    = "${var.prefix}.archiver-probe-"
      actions   = ["write", "tags/write"]
    }
    archive = {
      jobs      = ["archive", "prune"]
      container = var.archive_container
      prefix    = var.archive_prefix
      actions   = ["read", "write", "delete", "deleteBlobVersion/action"]
    }
    # A bundle in the Archive tier is read through a temporary copy under this prefix.
    retrieved = {
      jobs      = ["archive", "prune"]
      container = var.archive_container
      prefix    = ".archiver-retrieved/"
      actions   = ["read", "write", "delete", "deleteBlobVersion/action"]
    }
  }
  assignments = merge([for role, grant in local.grants : { for job in grant.jobs : "${role}-${job}" => merge(grant, { role = role, job = job }) }]...)
}

resource "azurerm_role_definition" "main" {
  for_each = local.grants
  name     = "${var.name}-${var.storage_account}-${each.key}"
  scope    = local.account_id

  permissions {
    data_actions = [for action in each.value.actions : "${local.blobs}/${action}"]
  }
}

resource "azurerm_role_assignment" "blobs" {
  for_each           = local.assignments
  scope              = "${local.account_id}/blobServices/default/containers/${each.value.container}"
  role_definition_id = azurerm_role_definition.main[each.value.role].role_definition_resource_id
  principal_id       = azurerm_user_assigned_identity.job[each.value.job].principal_id
  principal_type     = "ServicePrincipal"

  # A listing has no blob path, so it is allowed in the whole container.
  condition_version = "2.0"
  condition         = <<-END
    (ActionMatches{'${local.blobs}/read'} AND SubOperationMatches{'Blob.List'})
    OR
    (@Resource[${local.blobs}:path] StringStartsWith '${each.value.prefix}')
  END
}

# Reader shows the account's settings and rules. It gives no access to blobs or to the account's keys.
resource "azurerm_role_assignment" "settings" {
  for_each             = azurerm_user_assigned_identity.job
  scope                = local.account_id
  role_definition_name = "Reader"
  principal_id         = each.value.principal_id
  principal_type       = "ServicePrincipal"
}

resource "azurerm_role_assignment" "registry" {
  for_each             = azurerm_user_assigned_identity.job
  scope                = data.azurerm_container_registry.main.id
  role_definition_name = "AcrPull"
  principal_id         = each.value.principal_id
  principal_type       = "ServicePrincipal"
}
