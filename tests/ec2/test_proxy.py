"""A proxy in `env` never cuts a node off from its credentials."""

import os
import subprocess
from unittest.mock import patch

import pytest
import yaml
from botocore.utils import get_environ_proxies

from tests.support import KNOWN, render, written_files

PROXY = "http://proxy.example:3128"


def rendered(env):
    cluster = {"workers": {"cpu": {"instance_type": "c6i.2xlarge"}}}
    settings = {"ray_version": "2.61.0", "env": env, "ec2": {"clusters": {"a": cluster}}}
    files = render(settings, KNOWN)
    return yaml.safe_load(files["ec2/a/cluster.yaml"]), written_files(files["ec2/a/user-data"])


def is_proxied(script, url, home):
    """Whether botocore would use the proxy, in the environment that a script leaves."""
    command = ["bash", "-c", f"{script}\n[ ! -f ~/.ray/env ] || source ~/.ray/env; env"]
    lines = subprocess.check_output(command, env={"HOME": str(home)}, text=True).splitlines()
    with patch.dict(os.environ, (line.split("=", 1) for line in lines), clear=True):
        return "http" in get_environ_proxies(url)


@pytest.mark.parametrize(
    "env",
    [
        {"http_proxy": PROXY, "no_proxy": "data.example"},
        {"HTTP_PROXY": PROXY, "NO_PROXY": "a.example, data.example"},
    ],
)
def test_only_credentials_and_the_users_own_hosts_bypass_it(env, tmp_path):
    config, files = rendered(env)
    setups = (config[f"{role}_setup_commands"][0] for role in ("head", "worker"))
    for script in (files["/etc/ray/boot.env"], *setups):
        assert not is_proxied(script, "http://169.254.169.254/", tmp_path)
        assert not is_proxied(script, "http://data.example/", tmp_path)
        assert is_proxied(script, "http://other.example/", tmp_path)


@pytest.mark.parametrize("env", [{}, {"http_proxy": PROXY, "no_proxy": "*"}])
def test_nothing_is_added_where_nothing_is_proxied(env):
    assert "169.254" not in str(rendered(env))


def test_the_addition_replaces_no_head():
    config, _ = rendered({"http_proxy": PROXY})
    assert config["metadata"]["boot_settings"] == "3a3480dba6e5c9cb"  # as 0.1.0 gives
