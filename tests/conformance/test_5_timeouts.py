"""A wait that times out names its cause."""

import pytest

from tests.conformance.deployment import service, serving, workload
from tests.support import changed

WRONG_PROBE = {"name": "ray", "startupProbe": {"httpGet": {"path": "/no/such/page"}}}
BRIEF = {"ready_timeout_minutes": 2}


@pytest.fixture(scope="class")
def summary(lasting_team):
    stuck = lasting_team("stuck")
    stuck.add_code()
    # Each head asks for 100m. One that cannot pull its image still holds its share.
    holder = workload(queue="tiny", image="none.invalid/ray:1", ready_timeout_minutes=0)
    holder["autoscaling"] = False
    stuck.up({"queues.tiny.capability.cpu": "150m", "clusters.holder": holder})
    output = stuck.failing_up(
        {
            "clusters.queued": workload(queue="tiny", autoscaling=False, **BRIEF),
            "clusters.unpulled": workload(image="none.invalid/ray:2", **BRIEF),
            "clusters.probed": changed(
                workload(**BRIEF), {"pod_template.spec.containers": [WRONG_PROBE]}
            ),
            "services.broken": service(serve_config=serving("missing:app"), **BRIEF),
        }
    )
    return stuck.summary(output)


class TestTimeouts:
    @pytest.mark.parametrize(
        "cause",
        [
            "waits in queue tiny",
            "the image none.invalid/ray:2 cannot be pulled",
            "Startup probe failed: HTTP probe failed with statuscode: 40",
            "No module named 'missing'",
        ],
    )
    def test_the_summary_names_the_cause(self, summary, cause):
        assert cause in summary
