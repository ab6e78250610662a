# A cluster in the account's default VPC, with the default add-ons and two nodes.
version: 1
name: default
cluster: {version: "1.34"}
nodeGroups:
  general: {}
