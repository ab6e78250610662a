# Run from a laptop with a named profile. `account` refuses credentials of any other account.
version: 1
name: profile
aws:
  profile: platform
  region: eu-west-1
  account: "123456789012"
cluster: {version: "1.34"}
nodeGroups:
  general: {}
