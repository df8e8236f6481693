"""Installing a Helm chart and its CRDs."""
