cluster_name: dunlin
max_workers: 4
provider: {type: aws, region: eu-north-1, use_internal_ips: true}
auth: {ssh_user: ubuntu, ssh_private_key: ~/dunlin.pem}
head_node_type: control
available_node_types:
  control:
    resources: {}
    node_config:
      InstanceType: m7g.xlarge
      ImageId: ami-0aaaaaaaaaaaaaaaa
      KeyName: dunlin
      IamInstanceProfile: {Arn: "arn:aws:iam::123456789012:instance-profile/control"}
      SubnetIds: [subnet-0a1b2c3d]
      SecurityGroupIds: [sg-0a1b2c3d]
      Monitoring: {Enabled: true}
  fabric:
    max_workers: 2
    resources: {GPU: 8}
    initialization_commands: [nvidia-smi]
    node_config:
      InstanceType: p4d.24xlarge
      ImageId: ami-0bbbbbbbbbbbbbbbb
      UserData: "#cloud-config\n"
      Placement: {GroupName: fabric, AvailabilityZone: eu-north-1a}
      CapacityReservationSpecification:
        CapacityReservationTarget: {CapacityReservationId: cr-0a1b2c3d}
      NetworkInterfaces:
      - {DeviceIndex: 0, InterfaceType: efa, SubnetId: subnet-0a1b2c3d, Groups: [sg-0a1b2c3d]}
  templated:
    resources: {}
    node_config:
      InstanceType: c6i.large
      LaunchTemplate: {LaunchTemplateName: workers, Version: 2}
setup_commands: ["pip install 'ray[default]==2.61.0'"]
head_setup_commands: [pip install boto3]
