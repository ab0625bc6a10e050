variable "bucket" {
  description = "The application's bucket."
  type        = string
}

variable "prefix" {
  description = "The key prefix that the gateway serves."
  type        = string

  validation {
    condition     = can(regex("^[^*?$]+/$", var.prefix))
    error_message = "The prefix must end with a slash, and have no *, ? or $."
  }
}

variable "archive_bucket" {
  description = "The archive's bucket."
  type        = string
}

variable "archive_prefix" {
  description = "The archive's key prefix."
  type        = string

  validation {
    condition     = can(regex("^[^*?$]+/$", var.archive_prefix))
    error_message = "The prefix must end with a slash, and have no *, ? or $."
  }
}

variable "table_arn" {
  description = "The table_arn of the archiver_bundle_index."
  type        = string
}

variable "archiver_image" {
  description = "The image_uri of an archiver_runner."
  type        = string
}

variable "app_image" {
  description = "The application's image."
  type        = string
}

variable "secret_arn" {
  description = "A Secrets Manager secret or SSM parameter with a random string: the gateway's secret key."
  type        = string
}

variable "task_role_arn" {
  description = "The application's task role."
  type        = string
}

variable "execution_role_arn" {
  description = "A task execution role that may pull both images, read the secret and write the logs."
  type        = string
}

variable "log_group" {
  description = "An existing log group for the gateway's access log."
  type        = string
}

variable "name" {
  description = "The task definition's family."
  type        = string
  default     = "app"
}
