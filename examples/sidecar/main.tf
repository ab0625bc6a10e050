# An ECS task in which an S3 client reads live and archived objects through a gateway on loopback.

terraform {
  required_providers {
    aws = {
      source  = "registry.terraform.io/hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

provider "aws" {}

data "aws_partition" "current" {}
data "aws_region" "current" {}

locals {
  s3_arn = "arn:${data.aws_partition.current.partition}:s3:::"
  prefixes = {
    source  = { bucket = var.bucket, prefix = var.prefix }
    archive = { bucket = var.archive_bucket, prefix = var.archive_prefix }
  }

  # The application signs its requests to the gateway with these keys. They are not AWS credentials.
  access_key = { name = "ARCHIVER_GATEWAY_ACCESS_KEY_ID", value = "app" }
  secret_key = { name = "ARCHIVER_GATEWAY_SECRET_ACCESS_KEY", valueFrom = var.secret_arn }
}

resource "aws_ecs_task_definition" "app" {
  family                   = var.name
  requires_compatibilities = ["FARGATE"]
  network_mode             = "awsvpc"
  cpu                      = 1024
  memory                   = 2048
  task_role_arn            = var.task_role_arn
  execution_role_arn       = var.execution_role_arn

  container_definitions = jsonencode([
    {
      name        = "gateway"
      image       = var.archiver_image
      command     = ["gateway", "s3://${var.archive_bucket}/${var.archive_prefix}", "--source", "s3://${var.bucket}/${var.prefix}"]
      memory      = 512
      environment = [local.access_key]
      secrets     = [local.secret_key]
      logConfiguration = {
        logDriver = "awslogs"
        options   = { awslogs-group = var.log_group, awslogs-region = data.aws_region.current.region, awslogs-stream-prefix = "gateway" }
      }
    },
    {
      name        = "app"
      image       = var.app_image
      environment = [local.access_key, { name = "ARCHIVER_GATEWAY_URL", value = "http://127.0.0.1:9000" }]
      secrets     = [local.secret_key]
      dependsOn   = [{ containerName = "gateway", condition = "START" }]
    },
  ])
}

# What the gateway reads with. The containers of a task share its role, so the application gets this access too.
resource "aws_iam_role_policy" "gateway" {
  name = "archiver-gateway"
  role = basename(var.task_role_arn)
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = concat(
      [for location in local.prefixes : {
        Effect    = "Allow"
        Action    = "s3:ListBucket"
        Resource  = "${local.s3_arn}${location.bucket}"
        Condition = { StringLike = { "s3:prefix" = "${location.prefix}*" } }
      }],
      [
        {
          Effect   = "Allow"
          Action   = ["s3:GetObject", "s3:GetObjectVersion", "s3:GetObjectTagging", "s3:GetObjectVersionTagging"]
          Resource = ["${local.s3_arn}${var.bucket}/${var.prefix}*"]
        },
        { Effect = "Allow", Action = ["s3:GetObject"], Resource = ["${local.s3_arn}${var.archive_bucket}/${var.archive_prefix}*"] },
        { Effect = "Allow", Action = ["dynamodb:GetItem", "dynamodb:Query"], Resource = [var.table_arn] },
      ],
    )
  })
}
