"""The components. Only this package imports Pulumi."""
