"""From manifests."""
