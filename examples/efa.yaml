# Nodes with Elastic Fabric Adapters, in one zone and one placement group.
version: 1
name: efa
cluster: {version: "1.34", vpc: main}
nodeGroups:
  general: {}
  hpc:
    instanceTypes: [c5n.18xlarge]
    size: {min: 0, max: 4}
    efa: true
