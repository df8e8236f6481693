import pytest

from tests.support import complete_in, config

pytestmark = pytest.mark.slow


def test_the_complete_stack_goes_up_previews_clean_and_goes_down(sandbox):
    stack = sandbox.stack("complete", config(complete_in(sandbox)))
    stack.up()
    outputs = stack.outputs()["kubernetes"]
    assert outputs["services"]["ranker"]["serve_url"] == "http://ranker-serve-svc.ray.invalid:9100"
    assert outputs["clusters"]["notebooks"]["dashboard_command"].startswith(
        "kubectl --context sandbox --namespace vision "
    )
    assert stack.changes() == []
    stack.destroy()
    assert stack.state() == []
    assert sandbox.kubernetes.list("ray.io/v1", "RayService") == []
