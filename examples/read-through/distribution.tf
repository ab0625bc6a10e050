data "aws_s3_bucket" "site" {
  bucket = var.bucket
}

resource "aws_cloudfront_origin_access_control" "origin" {
  for_each = toset(["s3", "lambda"])

  name                              = "${var.name}-${each.key}"
  origin_access_control_origin_type = each.key
  signing_behavior                  = "always"
  signing_protocol                  = "sigv4"
}

# No query string reaches an origin, so a visitor cannot request a version that its owner deleted.
resource "aws_cloudfront_cache_policy" "site" {
  name        = var.name
  default_ttl = 3600
  max_ttl     = 86400

  parameters_in_cache_key_and_forwarded_to_origin {
    cookies_config {
      cookie_behavior = "none"
    }
    headers_config {
      header_behavior = "none"
    }
    query_strings_config {
      query_string_behavior = "none"
    }
  }
}

resource "aws_cloudfront_distribution" "site" {
  enabled = true

  origin {
    origin_id                = "bucket"
    domain_name              = data.aws_s3_bucket.site.bucket_regional_domain_name
    origin_access_control_id = aws_cloudfront_origin_access_control.origin["s3"].id
  }

  origin {
    origin_id                = "gateway"
    domain_name              = archiver_gateway.site.domain_name
    origin_path              = "/${var.bucket}"
    origin_access_control_id = aws_cloudfront_origin_access_control.origin["lambda"].id

    custom_origin_config {
      http_port              = 80
      https_port             = 443
      origin_protocol_policy = "https-only"
      origin_ssl_protocols   = ["TLSv1.2"]
    }
  }

  origin_group {
    origin_id = "read-through"

    # S3 answers 403 for a missing key, since CloudFront may not list the bucket.
    failover_criteria {
      status_codes = [403, 404]
    }
    member {
      origin_id = "bucket"
    }
    member {
      origin_id = "gateway"
    }
  }

  default_cache_behavior {
    target_origin_id       = "read-through"
    allowed_methods        = ["GET", "HEAD"]
    cached_methods         = ["GET", "HEAD"]
    cache_policy_id        = aws_cloudfront_cache_policy.site.id
    viewer_protocol_policy = "redirect-to-https"
  }

  restrictions {
    geo_restriction {
      restriction_type = "none"
    }
  }

  viewer_certificate {
    cloudfront_default_certificate = true
  }
}

# Lambda checks both permissions for a request to a function URL.
resource "aws_lambda_permission" "invoke_url" {
  function_name          = archiver_gateway.site.function_name
  action                 = "lambda:InvokeFunctionUrl"
  function_url_auth_type = "AWS_IAM"
  principal              = "cloudfront.amazonaws.com"
  source_arn             = aws_cloudfront_distribution.site.arn
}

resource "aws_lambda_permission" "invoke_function" {
  function_name            = archiver_gateway.site.function_name
  action                   = "lambda:InvokeFunction"
  invoked_via_function_url = true
  principal                = "cloudfront.amazonaws.com"
  source_arn               = aws_cloudfront_distribution.site.arn
}
