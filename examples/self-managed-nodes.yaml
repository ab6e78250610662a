# Node groups made of a launch template and an Auto Scaling group.
version: 1
name: self-managed-nodes
cluster: {version: "1.34", vpc: main}
nodeGroups:
  general:
    type: self-managed
    instanceTypes: [m5.large]
    kubeletFlags: ["--max-pods=29"]
    userData: {before: "sysctl -w vm.max_map_count=262144"}
    policies: [AmazonSSMManagedInstanceCore]
  batch:
    type: self-managed
    os: bottlerocket
    instanceTypes: [c5.large, c5a.large]
    spot: true
    size: {min: 0, max: 20}
