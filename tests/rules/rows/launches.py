"""What EC2 is asked for, and what the nodes offer."""

from tests.rules.rows.launchers import CPU, HEAD, KEY, KEY_NAMES, LOCAL, head, one
from tests.rules.support import WORKER_START, error, launcher, silent, warning

INTERFACE = {"DeviceIndex": 0, "SubnetId": "subnet-1", "Groups": ["sg-1"]}
GROUPS = {f"{each}.node_config.SecurityGroupIds": ["sg-1"] for each in (HEAD, CPU)}
OWN_GROUP = {f"{HEAD}.node_config.SecurityGroupIds": ["sg-1"]}


def launch(changes=(), **parameters):
    return launcher({f"{CPU}.node_config": parameters, **dict(changes)})


def disk(**volume):
    return launch(BlockDeviceMappings=[{"DeviceName": "/dev/sda1", "Ebs": volume}])


def tags(kind, **tag):
    return launch(TagSpecifications=[{"ResourceType": kind, "Tags": [tag]}])


def spot(**options):
    return launch(InstanceMarketOptions={"MarketType": "spot", "SpotOptions": options})


def interfaces(*each, **parameters):
    return launch(OWN_GROUP, NetworkInterfaces=list(each), **parameters)


def offering(**resources):
    return one(f"{CPU}.resources", resources)


ROWS = [
    # The shape of RunInstances
    error("node-config", "Did you mean EbsOptimized?", launch(EBSOptimized=True)),
    error("node-config", "under BlockDeviceMappings", launch(Ebs={"VolumeSize": 100})),
    error("node-config", "cpu.min_workers", launch(min_workers=1)),
    error("node-config", "a whole number", disk(VolumeSize="100")),
    error("node-config", "in quotes", spot(MaxPrice=0.5)),
    error("node-config", "a list", launch(SubnetIds="subnet-1")),
    error("node-config", "Enabled is required", launch(Monitoring={})),
    error("node-config", "DeviceName", launch(BlockDeviceMappings=[{"Ebs": {"VolumeSize": 9}}])),
    error("node-config", "an AMI's id", launch(ImageId="ubuntu-24.04")),
    error("node-config", "is empty", launch(SubnetIds=[])),
    error(
        "node-config", "FromPort", one("provider.security_group.IpPermissions", [{"FromPrt": 1}])
    ),
    warning("node-config", "c6i.2xlarge?", launch(InstanceType="c6i.2xlarg")),
    warning(
        "node-config",
        "leaves it out",
        launch(TagSpecifications=[{"ResourceType": "instance", "Tags": [], "Tag": 1}]),
    ),
    silent(
        "a template's version as a number",
        launch(LaunchTemplate={"LaunchTemplateId": "lt-1", "Version": 2}),
    ),
    error("node-config", "an AMI's id", launch(ImageId="<your image>")),
    error("node-config", "a subnet's id", launch(SubnetIds=["<private subnets>"])),
    # Parameters that do not go together
    error(
        "node-config",
        "Arn and Name",
        launch(
            {f"{HEAD}.node_config.IamInstanceProfile.Name": "a"},
            IamInstanceProfile={"Name": "a", "Arn": "arn:aws:iam::1:instance-profile/a"},
        ),
    ),
    error("node-config", "SecurityGroupIds", launch(SecurityGroups=["ray"])),
    error("node-config", "beside NetworkInterfaces", interfaces(INTERFACE, SubnetIds=["subnet-1"])),
    error("node-config", "Groups is required", interfaces({**INTERFACE, "Groups": None})),
    error(
        "node-config",
        "2 interfaces",
        interfaces(
            {**INTERFACE, "AssociatePublicIpAddress": True}, {**INTERFACE, "DeviceIndex": 1}
        ),
    ),
    silent("an interface", interfaces(INTERFACE)),
    error("node-config", "persistent", spot(SpotInstanceType="persistent")),
    error("node-config", "Iops on gp2", disk(VolumeType="gp2", Iops=3000)),
    error("node-config", "io2 without Iops", disk(VolumeType="io2")),
    error("node-config", "125", disk(VolumeType="st1", VolumeSize=100)),
    error("node-config", "16385 bytes", launch(UserData="#" * 16385)),
    error("node-config", "aws:team", tags("volume", Key="aws:team", Value="a")),
    warning("node-config", "ray-node-type", tags("instance", Key="ray-node-type", Value="a")),
    warning("node-config", "shuts out head", launcher(OWN_GROUP)),
    silent("groups everywhere", launcher(GROUPS)),
    # Images
    error("ami", "c7g.large", launch(InstanceType="c7g.large")),
    error("ami", "eu-north-1", one("provider.region", "eu-north-1")),
    error(
        "ami",
        "both",
        launch(
            {f"{HEAD}.node_config.ImageId": "ami-1"}, ImageId="ami-1", InstanceType="g5g.xlarge"
        ),
    ),
    silent("a g that means a GPU", launch(InstanceType="g5.xlarge")),
    silent("an image for Arm", launch(InstanceType="c7g.large", ImageId="ami-1")),
    # Accepted, and ignored
    warning("no-effect", "SubnetIds", launch(SubnetId="subnet-1")),
    warning("no-effect", "max_workers", launch(MaxCount=3)),
    warning("no-effect", "cache_stopped_nodes?", one("provider.cache_stoped_nodes", False)),
    warning("no-effect", "TagSpecifications", one("provider.tags", {"a": "b"})),
    warning(
        "no-effect", "KeyName", launcher({**KEY, **KEY_NAMES, "provider.key_pair.key_name": "a"})
    ),
    warning("no-effect", "its own", launcher({**GROUPS, "provider.security_group.GroupName": "a"})),
    warning("no-effect", "head_setup_commands", one(f"{HEAD}.worker_setup_commands", ["true"])),
    warning(
        "no-effect",
        "takes the place",
        launcher({"setup_commands": ["date"], f"{CPU}.worker_setup_commands": ["id"]}),
    ),
    warning(
        "no-effect",
        "container_name",
        one("docker", {"image": None, "container_name": None, "run_options": ["-t"]}),
    ),
    warning("no-effect", "--num-cpus loses", head("--num-cpus=0")),
    silent(
        "a flag that agrees",
        launcher({f"{CPU}.resources.CPU": 1}, worker=f"{WORKER_START} --num-cpus=1"),
    ),
    # Room for nodes, and what they offer
    error(
        "worker-limits",
        "(2 of cpu + 3 of more)",
        launcher(
            {
                f"{CPU}.min_workers": 2,
                "available_node_types.more": {
                    "min_workers": 3,
                    "resources": {},
                    "node_config": {"InstanceType": "c6i.large"},
                },
            }
        ),
    ),
    warning("worker-limits", "cpu can never have a node", one(f"{CPU}.max_workers", 0)),
    warning("worker-limits", "max_workers of 0", one("max_workers", 0)),
    warning("worker-limits", "head is not counted", one(f"{HEAD}.min_workers", 1)),
    warning("autoscaler-resources", "Write GPU", offering(gpu=1)),
    warning("autoscaler-resources", "c6i.large has none", offering(GPU=1)),
    warning("autoscaler-resources", "16 bytes", offering(memory=16)),
    error("autoscaler-resources", "aborts", offering(object_store_memory=4096)),
    warning(
        "demand-unmet",
        "No node type offers a CPU",
        launcher({CPU: None, f"{HEAD}.resources.CPU": 0}),
    ),
    silent("a head without CPUs", one(f"{HEAD}.resources.CPU", 0)),
    warning(
        "demand-unmet",
        "licence",
        launcher(worker=f"""{WORKER_START} --resources='{{"licence": 1}}'"""),
    ),
    silent(
        "a resource that a type states",
        launcher(
            {f"{CPU}.resources.licence": 1},
            worker=f"""{WORKER_START} --resources='{{"licence": 1}}'""",
        ),
    ),
    # Other providers
    error("launcher-key", "Did you mean aws?", one("provider.type", "AWS")),
    error("launcher-key", "head_ip", launcher({**LOCAL, "provider.head_ip": None})),
]
