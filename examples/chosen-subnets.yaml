# Subnets picked one by one, by Name tag or id.
version: 1
name: chosen-subnets
cluster:
  version: "1.34"
  vpc: main
  subnets: [main-private-a, main-private-b]
nodeGroups:
  general: {}
  one-zone:
    subnets: [main-private-a]
