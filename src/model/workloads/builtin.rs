//! The kinds that every EKS cluster has, for planning before there is a cluster to ask.

/// For each API group: its namespaced kinds, then its cluster-wide ones.
pub const BUILT_IN: &[(&str, &str, &str)] = &[
    (
        "",
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController \
         ResourceQuota Secret Service ServiceAccount",
        "Namespace Node PersistentVolume",
    ),
    (
        "admissionregistration.k8s.io",
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
         ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "", "APIService"),
    ("apps", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("autoscaling", "HorizontalPodAutoscaler", ""),
    ("batch", "CronJob Job", ""),
    ("certificates.k8s.io", "", "CertificateSigningRequest"),
    ("coordination.k8s.io", "Lease", ""),
    ("discovery.k8s.io", "EndpointSlice", ""),
    ("flowcontrol.apiserver.k8s.io", "", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io", "Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"),
    ("node.k8s.io", "", "RuntimeClass"),
    ("policy", "PodDisruptionBudget", ""),
    ("rbac.authorization.k8s.io", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("resource.k8s.io", "ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
    ("scheduling.k8s.io", "", "PriorityClass"),
    ("storage.k8s.io", "CSIStorageCapacity", "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass"),
];

/// Custom resources that EKS and its CNI define.
const FROM_EKS: &[(&str, &str, &str)] =
    &[("crd.k8s.amazonaws.com", "", "ENIConfig"), ("vpcresources.k8s.aws", "SecurityGroupPolicy", "CNINode")];

pub fn is_built_in_group(group: &str) -> bool {
    BUILT_IN.iter().any(|(known, ..)| *known == group)
}

/// `None` for a kind that is not in the tables.
pub fn is_namespaced(group: &str, kind: &str) -> Option<bool> {
    let (_, namespaced, cluster_wide) = BUILT_IN.iter().chain(FROM_EKS).find(|(known, ..)| *known == group)?;
    let lists = |kinds: &str| kinds.split_whitespace().any(|known| known == kind);
    (lists(namespaced) || lists(cluster_wide)).then(|| lists(namespaced))
}

pub fn is_system_namespace(name: &str) -> bool {
    matches!(name, "default" | "kube-system" | "kube-public" | "kube-node-lease")
}
