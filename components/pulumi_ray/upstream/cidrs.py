"""Ranges of IPv4 addresses."""

EVERYONE = "0.0.0.0/0"
# RFC 1918's three, and the shared range that clouds and VPNs also give to private networks.
PRIVATE = ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")
