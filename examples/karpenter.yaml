# The IAM side of Karpenter: a role for its controller, and one for its nodes, which may join the cluster.
# Install its chart under `kubernetes`, and give each EC2NodeClass `role: "{{ roles.karpenter-node.name }}"`.
version: 1
name: karpenter
cluster: {version: "1.34", vpc: main}
nodeGroups:
  system: {}
roles:
  karpenter-node:
    trust: ec2.amazonaws.com
    policies: [AmazonEKSWorkerNodePolicy, AmazonEKS_CNI_Policy, AmazonEC2ContainerRegistryReadOnly]
access:
  - principal: "{{ roles.karpenter-node.arn }}"
    type: linux-node
serviceAccounts:
  kube-system/karpenter:
    via: pod-identity
    create: false                     # the chart makes it
    policyFiles: [iam/karpenter.yaml.hbs]
