"""A local AWS and Kubernetes on which the real Pulumi CLI runs with no account."""
