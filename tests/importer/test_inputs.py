"""Files that an import can get wrong while it looks like a success."""

from tests.rules.command import dumped
from tests.rules.support import cluster
from tests.support import DATA, container, documents, imported, piped


def result_of(name):
    return imported((DATA / "inputs" / f"import-{name}.yaml").read_text())


def ec2(result):
    (cluster,) = result.settings["ec2"]["clusters"].values()
    return cluster


def errors(result):
    return [line for line in result.err.splitlines() if ": error: " in line]


def working(name):
    result = result_of(name)
    assert (result.status, piped("check", result.out).status) == (0, 0), result.err
    assert "not ready" not in result.out
    return result


def test_a_name_that_is_no_text_is_an_error():
    manifest = cluster()
    manifest["metadata"]["name"] = {"first": "pipit"}
    assert imported(dumped(manifest)).status == 1


def test_a_service_leaves_its_heads_service_unnamed():
    result = working("keeps-head-service-name")
    service = documents(result.settings)["kubernetes/rayservice-pipit.yaml"]
    assert "headService" not in service["spec"]["rayClusterConfig"]["headGroupSpec"]
    assert "is now pipit-head-svc" in result.err


def test_ray_stop_is_not_kept():
    assert ec2(working("keeps-ray-stop")) == {
        "head": {"instance_type": "m6i.xlarge"},
        "cluster_config": {"max_workers": 2},
    }


def test_misplaced_values_are_errors():
    result = result_of("mended-loses-values")
    assert result.status == 1
    assert "# It is not ready" in result.out
    assert piped("check", result.out).status == 1
    for key in ("InstanceType", "ImageId"):
        assert any(f"control.{key}: " in each for each in errors(result))


def test_a_repeated_flag_and_a_user_install_are_reported():
    result = result_of("repeated-flag")
    assert ec2(result)["head"] == {
        "instance_type": "m6i.xlarge",
        "setup_commands": ['pip install --user "ray[default]==2.51.1" pandas'],
    }
    assert result.status == 1
    assert "[start-flag-repeated]" in result.err
    assert "error: setup_commands[0]: pip refuses --user" in result.err


def test_commands_that_need_what_was_dropped_are_errors():
    result = result_of("setup-needs-dropped-files")
    upload, _, conda = errors(result)
    assert (result.status, piped("check", result.out).status) == (1, 1)
    assert "was not found, so the nodes lack /home/ray/app" in upload
    assert "`conda`, which came with the dropped Docker image rayproject/ray:2.51.1" in conda


def test_yes_and_no_are_booleans_to_ray():
    cluster = documents(working("yes-and-no-launcher").settings)["ec2/avocet/cluster.yaml"]
    launch = cluster["available_node_types"]["compute"]["node_config"]
    assert launch["EbsOptimized"] is False
    assert launch["BlockDeviceMappings"][0]["Ebs"]["Encrypted"] is True


def test_yes_and_no_are_booleans_to_kubernetes():
    spec = documents(working("yes-and-no-manifest").settings)["kubernetes/raycluster-a.yaml"][
        "spec"
    ]
    head = spec["headGroupSpec"]
    assert spec["enableInTreeAutoscaling"] is True
    assert head["template"]["spec"]["automountServiceAccountToken"] is False
    assert not head["template"]["spec"].get("hostNetwork")
    env = {each["name"]: each.get("value") for each in container(head)["env"]}
    typed = {"DAY": "2024-1-1", "D2": "2024-01-01", "ACCT": "012345678901", "X": "1_0e3"}
    assert env.items() >= typed.items()
