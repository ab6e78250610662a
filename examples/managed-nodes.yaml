# Node groups that EKS manages: Arm on demand, and spot with several types.
version: 1
name: managed-nodes
cluster: {version: "1.34", vpc: main}
nodeGroups:
  general:
    instanceTypes: [m6g.large]
    size: {min: 3, max: 10}
    volume: {size: 50}
    maxUnavailable: "25%"
  spot:
    instanceTypes: [m5.large, m5a.large]
    spot: true
    size: {min: 0, max: 20}
    labels: {capacity: spot}
    taints: ["capacity=spot:NoSchedule"]
