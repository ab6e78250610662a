# Service accounts with IAM roles: one through IRSA, the default, and one through Pod Identity.
version: 1
name: irsa
cluster: {version: "1.34"}
nodeGroups:
  general: {}
serviceAccounts:
  web/uploader:
    statements:
      - {Effect: Allow, Action: "s3:PutObject", Resource: "arn:aws:s3:::uploads/*"}
  jobs/reporter:
    via: pod-identity
    policies: [AmazonS3ReadOnlyAccess]
