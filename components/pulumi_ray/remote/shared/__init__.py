"""What the head, the Lambda and the components must agree on."""
