# No nodes: CoreDNS and the application run on Fargate.
version: 1
name: fargate
cluster: {version: "1.34", vpc: main}
fargateProfiles:
  system:
    selectors: [{namespace: kube-system}]
  web:
    selectors:
      - namespace: web
      - {namespace: jobs, labels: {compute: fargate}}
