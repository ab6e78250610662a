# A short starting point, without WAF, Shield or Cognito. It has not been run against the controller, and is wider
# than the iam_policy.json of each release: in production, save that file here and name it under `policyFiles`.
Version: "2012-10-17"
Statement:
  - Sid: Look
    Effect: Allow
    Action: ["acm:DescribeCertificate", "acm:ListCertificates", "ec2:Describe*"]
    Resource: "*"
  - Sid: RunLoadBalancers
    Effect: Allow
    Action: "elasticloadbalancing:*"
    Resource: "*"
  - Sid: OpenPathsToPods
    Effect: Allow
    Action:
      - ec2:AuthorizeSecurityGroupIngress
      - ec2:CreateSecurityGroup
      - ec2:CreateTags
      - ec2:DeleteSecurityGroup
      - ec2:DeleteTags
      - ec2:RevokeSecurityGroupIngress
    Resource: "arn:aws:ec2:*:*:*"
  - Sid: FirstLoadBalancerOfTheAccount
    Effect: Allow
    Action: "iam:CreateServiceLinkedRole"
    Resource: "*"
    Condition: {StringEquals: {"iam:AWSServiceName": elasticloadbalancing.amazonaws.com}}
