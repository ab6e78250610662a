# Secrets encrypted with a KMS key of your own, which must exist. Once set, the key cannot be changed.
version: 1
name: kms
cluster:
  version: "1.34"
  secretsKey: alias/eks-secrets
nodeGroups:
  general: {}
