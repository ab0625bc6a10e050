variable "resource_group" {
  description = "The existing resource group of the storage account and the registry. The jobs are created in it."
  type        = string
}

variable "location" {
  description = "The region of the jobs. Use that of the storage account."
  type        = string
}

variable "storage_account" {
  description = "The existing storage account of both containers."
  type        = string
}

variable "registry" {
  description = "The name of the existing container registry that has the image."
  type        = string
}

variable "container" {
  description = "The existing container to archive from."
  type        = string
}

variable "archive_container" {
  description = "The existing container of the archive."
  type        = string
}

variable "prefix" {
  description = "The key prefix to archive."
  type        = string

  validation {
    condition     = can(regex("^[^*?']+/$", var.prefix))
    error_message = "The prefix must end with a slash, and have no *, ? or '."
  }
}

variable "archive_prefix" {
  description = "The archive's key prefix."
  type        = string
  default     = "archive/"

  validation {
    condition     = can(regex("^[^*?']+/$", var.archive_prefix))
    error_message = "The prefix must end with a slash, and have no *, ? or '."
  }
}

variable "image" {
  description = "An image with the runner at /archiver. README.md says how to push one."
  type        = string
}

variable "name" {
  description = "The policy's name, and the start of each resource's name: up to 20 lowercase letters, digits and hyphens."
  type        = string
  default     = "archiver"
}

variable "min_age" {
  description = "How long ago an object must have been last modified."
  type        = string
  default     = "30d"
}

variable "storage_class" {
  description = "The class of the bundles: Hot, Cool, Cold or Archive."
  type        = string
  default     = "Cold"
}

variable "delete_source" {
  description = "Whether each original is deleted once its bundle is stored and verified."
  type        = bool
  default     = false
}
