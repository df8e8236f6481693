"""Placement that is impossible is told from placement that is merely tight."""

import math

import pytest

from pulumi_ray.remote.shared.demand import Bundle, Pool, shortfall

CPU, BIG, GPU = Bundle.of({"CPU": 1}), Bundle.of({"CPU": 3}), Bundle.of({"GPU": 0.5})
TWO = [Pool(2, {"CPU": 4, "GPU": 1}, {"zone": "a"})]
MODEL = Bundle.of({"accelerator_type:L4": 0.001}, {"ray.io/accelerator-type": "L4"})
REPLICA = Bundle.of({"CPU": 1, "node:__internal_implicit_resource_app:Model": 0.5})


@pytest.mark.parametrize(
    ("bundles", "strategy", "pools", "words"),
    [
        ([CPU] * 8, "PACK", TWO, None),
        ([CPU] * 9, "SPREAD", TWO, "only 8 of those 9"),
        ([BIG] * 2 + [CPU] * 2 + [GPU] * 4, "PACK", TWO, None),
        ([BIG] * 2 + [CPU] * 3, "PACK", TWO, "there is only 8 CPU"),
        ([BIG, CPU], "STRICT_PACK", TWO, None),
        ([BIG, BIG], "STRICT_PACK", TWO, "no single node has 6 CPU"),
        ([BIG, CPU], "STRICT_SPREAD", TWO, None),
        ([BIG, CPU, GPU], "STRICT_SPREAD", TWO, "only 2 nodes"),
        ([Bundle.of({"CPU": 0.1})] * 30, "PACK", [Pool(1, {"CPU": 3})], None),
        ([CPU] * 999 + [GPU], "PACK", [Pool(math.inf, {"CPU": 1}), Pool(1, {"GPU": 1})], None),
        ([CPU], "", [Pool(0, {"CPU": 1})], "no node of any group has 1 CPU"),
        ([GPU], "", [Pool(1, None)], None),
        ([Bundle.of({}, {"zone": "!in(b, a)"})], "", TWO, "zone=!in(b, a)"),
        ([Bundle.of({}, {"rack": "!r1"})], "", TWO, None),
        ([REPLICA], "", TWO, None),
        ([REPLICA] * 5, "PACK", TWO, "only 4 of those 5"),
        ([MODEL], "", TWO, "accelerator_type:L4"),
        ([MODEL], "", [Pool(1, {"GPU": 1}, may_detect_more=True)], None),
    ],
)
def test_shortfall(bundles, strategy, pools, words):
    reason = shortfall(bundles, strategy, pools)
    assert words in reason if words else reason is None
