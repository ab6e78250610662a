//! Fields that parse but are not built, so that they are refused and never ignored. `*` is any name or index.

#[rustfmt::skip]
pub const FIELDS: &[&str] = &[
    // aws

    // cluster

    // nodeGroups
    "nodeGroups.*.name",
    "nodeGroups.*.type",
    "nodeGroups.*.os",
    "nodeGroups.*.instanceTypes",
    "nodeGroups.*.spot",
    "nodeGroups.*.image",
    "nodeGroups.*.subnets",
    "nodeGroups.*.labels",
    "nodeGroups.*.taints",
    "nodeGroups.*.volume",
    "nodeGroups.*.metadataHops",
    "nodeGroups.*.securityGroups",
    "nodeGroups.*.ingress",
    "nodeGroups.*.egress",
    "nodeGroups.*.role",
    "nodeGroups.*.policies",
    "nodeGroups.*.instanceProfile",
    "nodeGroups.*.launchTemplate",
    "nodeGroups.*.sshKey",
    "nodeGroups.*.detailedMonitoring",
    "nodeGroups.*.efa",
    "nodeGroups.*.kubeletFlags",
    "nodeGroups.*.osConfig",
    "nodeGroups.*.userData",
    "nodeGroups.*.maxUnavailable",
    "nodeGroups.*.drainTimeout",
    "nodeGroups.*.tags",
    "nodeGroups.*.tagSpecifications",

    // Fargate, add-ons and storage
    "fargateProfiles",
    "addons",
    "storageClasses",

    // identity
    "access",
    "roles",
    "serviceAccounts",

    // Windows
    "windows",
    "kubernetes.*.certificate",

    // kubernetes
    "kubernetes.*.helm",
    "kubernetes.*.kustomize",
    "kubernetes.*.patch",
    "kubernetes.*.secret",
    "kubernetes.*.ignore",
    "inventoryNamespace",
    "allowDelete",

    // ownership
];
