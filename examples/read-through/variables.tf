variable "bucket" {
  description = "The existing bucket of the site."
  type        = string
}

variable "prefix" {
  description = "The key prefix to serve and archive. EVERY object under it becomes public."
  type        = string

  validation {
    condition     = can(regex("^[^*?$]+/$", var.prefix))
    error_message = "The prefix must end with a slash, and have no *, ? or $."
  }
}

variable "archive" {
  description = "Where to keep the bundles, as s3://bucket/prefix/, outside the served prefix."
  type        = string
}

variable "delete_source" {
  description = "Whether to delete each object once it is archived. Turn it on after the failover works."
  type        = bool
  default     = false
}

variable "subnet_ids" {
  description = "Private subnets for the jobs, with a NAT gateway or VPC endpoints."
  type        = list(string)
}

variable "security_group_id" {
  description = "A security group for the jobs that allows outbound HTTPS."
  type        = string
}

variable "name" {
  description = "Goes into the name of everything that is created."
  type        = string
  default     = "site"
}
