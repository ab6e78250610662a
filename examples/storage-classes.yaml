# EBS storage classes, with the driver that serves them.
version: 1
name: storage-classes
cluster: {version: "1.34"}
nodeGroups:
  general: {}
addons:
  aws-ebs-csi-driver:
    policies: [service-role/AmazonEBSCSIDriverPolicy]
storageClasses:
  gp3: {default: true}
  database:
    type: io2
    reclaimPolicy: Retain
    parameters: {iops: "8000"}
