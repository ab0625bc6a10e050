output "site_url" {
  description = "An object is at this URL followed by its key."
  value       = "https://${aws_cloudfront_distribution.site.domain_name}/"
}

# A bucket has only one policy, so this example does not replace yours.
output "bucket_policy_statement" {
  description = "Add this to the bucket's policy. Without it, the gateway also serves every live object."
  value = jsonencode({
    Effect    = "Allow"
    Principal = { Service = "cloudfront.amazonaws.com" }
    Action    = "s3:GetObject"
    Resource  = "${data.aws_s3_bucket.site.arn}/${var.prefix}*"
    Condition = { StringEquals = { "aws:SourceArn" = aws_cloudfront_distribution.site.arn } }
  })
}
