"""This machine's address, as the internet sees it."""

import ipaddress
import os
import urllib.request

SERVICE = "https://checkip.amazonaws.com"


def public_address() -> ipaddress.IPv4Address | None:
    """Returns None if the address cannot be looked up."""
    if os.environ.get("AWS_ENDPOINT_URL"):  # then AWS is not reached over the internet
        return None
    try:
        with urllib.request.urlopen(SERVICE, timeout=3) as response:
            return ipaddress.IPv4Address(response.read(64).decode().strip())
    except (OSError, ValueError):
        return None
