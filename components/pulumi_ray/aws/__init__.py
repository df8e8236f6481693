"""What EC2 and EKS both need from AWS: look-ups, IAM, limits and ownership."""
