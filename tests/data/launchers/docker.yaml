cluster_name: plover
max_workers: 8
upscaling_speed: 1.5
idle_timeout_minutes: 5
auth_mode: token
provider:
  type: aws
  region: eu-west-1
  availability_zone: eu-west-1a
  cache_stopped_nodes: false
  use_internal_ips: true
  security_group:
    GroupName: plover
    IpPermissions:
    - {FromPort: 8265, ToPort: 8265, IpProtocol: tcp, IpRanges: [{CidrIp: 10.0.0.0/8}]}
auth: {ssh_user: ubuntu}
docker:
  image: rayproject/ray:2.61.0
  container_name: node
  pull_before_run: true
  run_options: ["--ulimit nofile=65536:65536"]
head_node_type: control
available_node_types:
  control:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: control}
      BlockDeviceMappings:
      - DeviceName: /dev/sda1
        Ebs: {VolumeSize: 200, VolumeType: gp3, Iops: 4000, Encrypted: true}
  compute:
    min_workers: 1
    max_workers: 8
    idle_timeout_s: 30
    resources: {licence: 1}
    labels: {market: spot}
    docker: {worker_run_options: [--ipc=host]}
    node_config:
      InstanceType: c6i.2xlarge
      ImageId: ami-0123456789abcdef0
      SubnetIds: [subnet-0a1b2c3d]
      EbsOptimized: true
      CpuOptions: {CoreCount: 4, ThreadsPerCore: 1}
      MetadataOptions: {HttpTokens: required, HttpPutResponseHopLimit: 2}
      InstanceMarketOptions:
        MarketType: spot
        SpotOptions: {MaxPrice: "0.25"}
      TagSpecifications:
      - ResourceType: instance
        Tags: [{Key: team, Value: vision}]
      - ResourceType: volume
        Tags: [{Key: team, Value: vision}]
file_mounts: {~/project: ./project}
rsync_exclude: ["**/.git"]
initialization_commands: [sudo systemctl start docker]
setup_commands: [pip install pandas]
head_start_ray_commands:
- ray stop
- ray start --head --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
- ray stop
- ray start --address=$RAY_HEAD_IP:6379
