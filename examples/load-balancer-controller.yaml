# The IAM side of the AWS Load Balancer Controller. Install its chart under `kubernetes`, with
# `serviceAccount: {create: false, name: aws-load-balancer-controller}` and `vpcId: "{{ cluster.vpcId }}"`.
version: 1
name: load-balancer-controller
cluster:
  version: "1.34"
  vpc: main
  tagSubnets: true
nodeGroups:
  general: {}
serviceAccounts:
  kube-system/aws-load-balancer-controller:
    policyFiles: [iam/load-balancer-controller.yaml]
