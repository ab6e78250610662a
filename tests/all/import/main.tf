provider "aws" {
  default_tags {
    tags = { env = "prod" }
  }
  ignore_tags {
    key_prefixes = ["eks-deploy/"]
  }
}

data "aws_subnets" "private" {
  filter {
    name   = "tag:Name"
    values = ["main-private-a", "main-private-b"]
  }
}

data "aws_security_group" "runner" {
  name = "ci-runner"
}

locals {
  services = { cluster = "eks", nodes = "ec2", pods = "eks-fargate-pods", auditors = "ec2" }
  policies = {
    AmazonEKSClusterPolicy                 = "cluster"
    AmazonEKSWorkerNodePolicy              = "nodes"
    AmazonEKS_CNI_Policy                   = "nodes"
    AmazonEC2ContainerRegistryReadOnly     = "nodes"
    AmazonEKSFargatePodExecutionRolePolicy = "pods"
  }
}

resource "aws_iam_role" "this" {
  for_each = local.services
  name     = each.key
  path     = "/billing/"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "${each.value}.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "this" {
  for_each   = local.policies
  role       = aws_iam_role.this[each.value].name
  policy_arn = "arn:aws:iam::aws:policy/${each.key}"
}

resource "aws_vpc_security_group_ingress_rule" "runner" {
  security_group_id            = data.aws_security_group.runner.id
  referenced_security_group_id = data.aws_security_group.runner.id
  ip_protocol                  = "tcp"
  from_port                    = 443
  to_port                      = 443
}

resource "aws_kms_key" "secrets" {}

resource "aws_eks_cluster" "this" {
  name                      = "billing"
  version                   = "1.34"
  role_arn                  = aws_iam_role.this["cluster"].arn
  enabled_cluster_log_types = ["api", "audit"]
  deletion_protection       = true
  tags                      = { owner = "finance" }
  depends_on                = [aws_iam_role_policy_attachment.this]

  # It cannot be read back, and a cluster of ours would have it on.
  access_config {
    authentication_mode                         = "API"
    bootstrap_cluster_creator_admin_permissions = false
  }
  vpc_config {
    subnet_ids              = data.aws_subnets.private.ids
    security_group_ids      = [data.aws_security_group.runner.id]
    endpoint_private_access = true
    public_access_cidrs     = ["52.94.76.0/24"]
  }
  kubernetes_network_config {
    service_ipv4_cidr = "10.200.0.0/16"
  }
  encryption_config {
    resources = ["secrets"]
    provider {
      key_arn = aws_kms_key.secrets.arn
    }
  }
  upgrade_policy {
    support_type = "STANDARD"
  }
  zonal_shift_config {
    enabled = true
  }
}

resource "aws_eks_node_group" "spot" {
  cluster_name    = aws_eks_cluster.this.name
  node_group_name = "spot"
  node_role_arn   = aws_iam_role.this["nodes"].arn
  subnet_ids      = data.aws_subnets.private.ids
  ami_type        = "BOTTLEROCKET_ARM_64"
  capacity_type   = "SPOT"
  instance_types  = ["m7g.large", "c7g.large"]
  disk_size       = 40
  labels          = { tier = "spot", interruptible = "true" }

  scaling_config {
    min_size     = 0
    max_size     = 10
    desired_size = 1
  }
  update_config {
    max_unavailable_percentage = 25
  }
  taint {
    key    = "dedicated"
    value  = "batch"
    effect = "NO_SCHEDULE"
  }
}

resource "aws_launch_template" "typed" {
  name          = "typed"
  instance_type = "m5.xlarge"
}

resource "aws_eks_node_group" "typed" {
  cluster_name    = aws_eks_cluster.this.name
  node_group_name = "typed"
  node_role_arn   = aws_iam_role.this["nodes"].arn
  subnet_ids      = data.aws_subnets.private.ids

  launch_template {
    id      = aws_launch_template.typed.id
    version = aws_launch_template.typed.latest_version
  }
  scaling_config {
    min_size     = 2
    max_size     = 2
    desired_size = 2
  }
}

resource "aws_eks_fargate_profile" "reports" {
  cluster_name           = aws_eks_cluster.this.name
  fargate_profile_name   = "reports"
  pod_execution_role_arn = aws_iam_role.this["pods"].arn
  subnet_ids             = data.aws_subnets.private.ids

  selector {
    namespace = "reports"
  }
}

resource "aws_eks_addon" "kube_proxy" {
  cluster_name                = aws_eks_cluster.this.name
  addon_name                  = "kube-proxy"
  resolve_conflicts_on_create = "OVERWRITE"
}

locals {
  access = {
    admin    = { principal = "arn:aws:iam::123456789012:user/admin", policy = "AmazonEKSClusterAdminPolicy" }
    auditors = { principal = aws_iam_role.this["auditors"].arn, policy = "AmazonEKSAdminViewPolicy" }
  }
}

resource "aws_eks_access_entry" "this" {
  for_each      = local.access
  cluster_name  = aws_eks_cluster.this.name
  principal_arn = each.value.principal
}

resource "aws_eks_access_policy_association" "this" {
  for_each      = local.access
  cluster_name  = aws_eks_cluster.this.name
  principal_arn = aws_eks_access_entry.this[each.key].principal_arn
  policy_arn    = "arn:aws:eks::aws:cluster-access-policy/${each.value.policy}"

  access_scope {
    type = "cluster"
  }
}
