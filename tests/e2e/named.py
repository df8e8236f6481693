"""Creates what the stack files in tests/data name, and leave to their user."""

from sandbox.hosts.docker import list_in_ecr
from tests.support import DATA, changed, settings_of

ALLOW_ALL = '{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"*","Resource":"*"}]}'


def add_rankers_objects(server):
    def inside(kind, name):
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "ray"}}

    if not server.get("v1", "Namespace", "ray"):
        server.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ray"}})
    server.create(inside("Secret", "ranker-secrets") | {"stringData": {"hf-token": "fake"}})
    server.create(inside("ServiceAccount", "ranker"))


def work_in(sandbox):
    """The settings of a team's real work, in an account that has all that they name."""
    sandbox.aws("ssm").put_parameter(Name="/ml/hf-token", Value="fake", Type="SecureString")
    sandbox.aws("secretsmanager").create_secret(Name="ml/wandb", SecretString="{}")
    list_in_ecr(sandbox.aws("ecr"), "train:1.4.0")
    volume = sandbox.aws("efs").create_file_system(CreationToken="shared")["FileSystemId"]
    settings = settings_of(DATA / "Pulumi.work.yaml")
    return changed(settings, {"ec2.clusters.train.volumes.shared.efs": volume})
