from decimal import Decimal

import pytest

from pulumi_ray.live import prices
from tests.price_list import OFFERS, answering, instance


@pytest.mark.parametrize(
    ("product", "dollars"),
    [
        (prices.instance("m6i.large"), Decimal("0.1")),
        (prices.NAT_GATEWAY, Decimal("0.05")),
        (prices.EKS_CLUSTER, Decimal("0.1")),
        (prices.instance("unlisted"), None),
        (prices.instance("free"), None),
        (prices.instance("c6i.large"), None),
    ],
)
def test_a_price_is_the_one_that_the_pages_list(fake_aws, product, dollars):
    fake_aws.answer = answering([*OFFERS, instance("free", "0.00"), instance("c6i.large", "0.3")])
    assert prices.Prices().look_up(product, "eu-west-1") == dollars


def test_it_is_kept_for_a_day(fake_aws, monkeypatch):
    def price(dollars):
        fake_aws.answer = answering([instance("a", dollars)])
        return prices.Prices().look_up(prices.instance("a"), "eu-west-1")

    assert (price("1"), price("2")) == (1, 1)
    monkeypatch.setattr(prices, "CACHE_SECONDS", 0)
    assert price("3") == 3
