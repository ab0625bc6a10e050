# The id is the name.
terraform import archiver_gateway.media media
