# Who may reach the API, and what may reach the nodes. The named groups must exist in the VPC.
version: 1
name: security-groups
cluster:
  version: "1.34"
  vpc: main
  securityGroups: [shared-services]
  endpoint: {public: false, allow: [ci-runner, 10.8.0.0/16]}
nodeGroups:
  general:
    securityGroups: [shared-services]
    ingress: [{from: 10.8.0.0/16, ports: 30000-32767}]
    egress: [{to: shared-services, ports: 5432}]
