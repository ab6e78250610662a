# Pods and services with IPv6 addresses. The subnets must be dual-stack.
version: 1
name: ipv6
cluster:
  version: "1.34"
  vpc: main
  ipFamily: ipv6
nodeGroups:
  general: {instanceTypes: [m5.large]}
