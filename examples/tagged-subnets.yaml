# Subnets picked by their tags. `tagSubnets` adds the tags by which load balancers find subnets.
version: 1
name: tagged-subnets
cluster:
  version: "1.34"
  vpc: main
  subnets: {tags: {tier: private}}
  tagSubnets: true
nodeGroups:
  general: {}
