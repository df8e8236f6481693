"""What AWS would refuse, as far as it shows with no account."""

import subprocess

import botocore.session
import pytest

from pulumi_ray.ec2.cluster import commands
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.ec2.cluster.validate import ec2_problems
from pulumi_ray.settings.load import load
from pulumi_ray.upstream.aws import TAG_PUNCTUATION
from tests.support import DATA, changed, problems, settings_of, spec_of

WORKERS = {"w": {"instance_type": "c6i.large"}}


def environment(**settings):
    return {"ray_version": "2.61.0", **settings}


def cluster(**settings):
    return environment(ec2={"clusters": {"a": settings}})


def tags(count):
    return {f"key{n}": "value" for n in range(count)}


def test_tags_are_refused_where_they_were_written():
    found = problems(settings_of(DATA / "inputs/stack-tags-aws-refuses.yaml"))
    assert found.keys() == {"tags.team", "tags.Team", "tags.owners"}
    assert "'&'" in found["tags.team"]
    assert "only in case" in found["tags.Team"]


def test_the_characters_of_a_tag_are_those_of_iams_model():
    shape = botocore.session.get_session().get_service_model("iam").shape_for("tagValueType")
    assert shape.metadata["pattern"].replace("\\", "") == f"[p{{L}}p{{Z}}p{{N}}{TAG_PUNCTUATION}]*"
    assert not problems(cluster(tags={"équipe 七": f"½ {TAG_PUNCTUATION}"}))


def test_tags_that_never_reach_iam_may_have_any_spelling():
    odd = {"name": "R&D"}
    assert not problems(environment(tags=odd | tags(60), kubernetes={"clusters": {"a": {}}}))
    assert not problems(environment(tags=odd, network={}))
    with_role = problems(environment(tags=odd, network={"flow_logs": True}))["tags.name"]
    assert "'&'" in with_role
    assert "the tag Name" in with_role


@pytest.mark.parametrize(
    ("settings", "most"),
    [(cluster(), 44), (cluster(workers=WORKERS), 41), (environment(network={}), 48)],
)
def test_added_tags_count(settings, most):
    assert not problems(settings | {"tags": tags(most) | {"Name": "takes the place of ours"}})
    assert "Remove 1." in problems(settings | {"tags": tags(most + 1)})["tags"]


def test_the_tags_in_node_config_count():
    more = {"TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": "one more"}]}]}
    settings = cluster(tags=tags(41), workers=changed(WORKERS, {"w.node_config": more}))
    assert list(problems(settings)) == ["ec2.clusters.a.workers.w.node_config.TagSpecifications"]


@pytest.mark.parametrize(
    ("name", "image", "refuser"),
    [
        ("awsome", None, "SSM"),
        ("ssm", None, "SSM"),
        ("awsome", "ami-01", None),
        ("sthree", "ami-01", "S3"),
        ("sg", None, "security group"),
        ("a-s3alias", None, None),
    ],
)
def test_reserved_names(name, image, refuser):
    found = load(Ec2ClusterSpec, environment(image=image), lambda spec: ec2_problems(name, spec))[1]
    assert [refuser in each.message for each in found] == [True] * bool(refuser)
    assert not problems(environment(ec2={"clusters": {name: {}}}))  # after the environment's name


def test_only_the_installers_variables_can_overfill_user_data():
    hosts = "host.example," * 1300
    assert "16384" in problems(cluster(env={"no_proxy": hosts}))["ec2.clusters.a.env"]
    assert not problems(cluster(env={"HOSTS": hosts}))


def test_a_capacity_block_takes_no_placement_group():
    raw = {"InstanceMarketOptions": {"MarketType": "capacity-block"}, "Placement": {"GroupId": "a"}}
    (message,) = problems(cluster(workers=changed(WORKERS, {"w.node_config": raw}))).values()
    assert "Capacity Block" in message


def test_the_advice_for_env_gives_the_effect_where_ray_starts(tmp_path):
    settings = settings_of(DATA / "inputs/stack-path-in-env.yaml")
    found = problems(settings) | problems(settings, "warning")
    advised = [each.partition("setup_commands: ")[2] for each in found.values()]
    fixed = spec_of(cluster(setup_commands=advised)).ec2.clusters["a"]
    write_env, _install, *rest = commands.setup_commands(fixed, fixed.head, "head")
    home = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    for command in (write_env, *rest, f"{commands.START_PREFIX} printenv PATH HF_HOME"):
        ran = subprocess.run(["bash", "-c", command], env=home, capture_output=True, check=True)
    assert ran.stdout.decode().split() == ["/usr/local/cuda/bin:/usr/bin:/bin", f"{tmp_path}/cache"]
