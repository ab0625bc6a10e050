variable "project" {
  description = "The project of the jobs, their service accounts and their roles."
  type        = string
}

variable "region" {
  description = "The region of the jobs. Use that of the source bucket."
  type        = string
}

variable "bucket" {
  description = "The existing bucket to archive from."
  type        = string
}

variable "archive_bucket" {
  description = "The existing bucket of the archive."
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
  description = "The class of the bundles: STANDARD, NEARLINE, COLDLINE or ARCHIVE."
  type        = string
  default     = "COLDLINE"
}

variable "delete_source" {
  description = "Whether each original is deleted once its bundle is stored and verified."
  type        = bool
  default     = false
}
