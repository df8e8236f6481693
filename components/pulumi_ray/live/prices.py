"""List prices in US dollars, from AWS's Price List API."""

import hashlib
import json
import os
import time
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import botocore.session

from pulumi_ray.core.data import Json
from pulumi_ray.live.aws import CLIENT_CONFIG, explain_aws_errors

CACHE_SECONDS = 24 * 3600
_API_REGION = "us-east-1"  # it has the prices of every commercial region


class Product(NamedTuple):
    label: str
    service: str
    filters: tuple[tuple[str, str], ...]
    usage: str = ""  # the end of its usage type, which starts with a code for the region
    is_monthly: bool = False


def instance(kind: str) -> Product:
    filters = {
        "instanceType": kind,
        "operatingSystem": "Linux",
        "tenancy": "Shared",
        "preInstalledSw": "NA",
        "capacitystatus": "Used",
        "marketoption": "OnDemand",
    }
    return Product(kind, "AmazonEC2", tuple(filters.items()))


def auto_mode_fee(kind: str) -> Product:
    usage = f"EKS-Auto:{kind}-management-hours"
    return Product(f"Auto Mode's fee on {kind}", "AmazonEKS", (("instanceType", kind),), usage)


def gib_of_disk(kind: str) -> Product:
    filters = (("productFamily", "Storage"), ("volumeApiName", kind))
    return Product(f"{kind} disks", "AmazonEC2", filters, is_monthly=True)


NAT_GATEWAY = Product(
    "NAT gateways", "AmazonEC2", (("productFamily", "NAT Gateway"),), "NatGateway-Hours"
)
PUBLIC_ADDRESS = Product(
    "public addresses", "AmazonVPC", (("group", "VPCPublicIPv4Address"),), "PublicIPv4:InUseAddress"
)
EKS_CLUSTER = Product("EKS clusters", "AmazonEKS", (), "AmazonEKS-Hours:perCluster")


class Prices:
    def __init__(self) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        self._folder = Path(home, "pulumi-ray", "prices")

    def look_up(self, product: Product, region: str) -> Decimal | None:
        """Return the price, or None unless AWS lists exactly one. Raise if the API fails."""
        file = self._folder / hashlib.sha256(repr((product, region)).encode()).hexdigest()[:32]
        with suppress(OSError, InvalidOperation, UnicodeError):
            if time.time() - file.stat().st_mtime < CACHE_SECONDS:
                return Decimal(file.read_text(encoding="ascii"))
        if (price := self._fetch(product, region)) is not None:
            with suppress(OSError):  # a cache is only a convenience
                self._folder.mkdir(parents=True, exist_ok=True)
                file.write_text(str(price), encoding="ascii")
        return price

    @explain_aws_errors()
    def _fetch(self, product: Product, region: str) -> Decimal | None:
        filters = [
            {"Type": "TERM_MATCH", "Field": field, "Value": value}
            for field, value in (("regionCode", region), *product.filters)
        ]
        pages = self._client.get_paginator("get_products").paginate(
            ServiceCode=product.service, Filters=filters, FormatVersion="aws_v1"
        )
        rates = {
            Decimal(rate["pricePerUnit"]["USD"])
            for offer in map(json.loads, pages.search("PriceList[]"))
            if offer and _is_offer_of(product, offer["product"]["attributes"])
            for term in offer["terms"].get("OnDemand", {}).values()
            for rate in term["priceDimensions"].values()
            if "USD" in rate["pricePerUnit"]
        } - {0}
        return rates.pop() if len(rates) == 1 else None

    @cached_property
    def _client(self) -> Any:
        return botocore.session.Session().create_client(
            "pricing", _API_REGION, config=CLIENT_CONFIG
        )


def _is_offer_of(product: Product, attributes: Json) -> bool:
    """Return whether an offer is the product. Outposts have offers in the same region."""
    is_regional = attributes.get("locationType", "AWS Region") == "AWS Region"
    usage = f"-{attributes.get('usagetype')}"
    return is_regional and (not product.usage or usage.endswith(f"-{product.usage}"))
