//! The roles that EKS lets into the cluster by itself: those of managed node groups and Fargate profiles.

use futures::future::try_join_all;
use futures::try_join;

use crate::aws::{Sent, Tolerate};
use crate::error::Result;
use crate::kinds::Scope;
use crate::model::role::name_in;

/// EKS keeps one mapping per role, so taking ours away would cut these off too.
pub async fn uses_role(scope: &Scope, role: &str) -> Result<bool> {
    let (groups, profiles) = try_join!(node_roles(scope), pod_roles(scope))?;
    Ok(groups.iter().chain(&profiles).flatten().any(|used| name_in(used) == name_in(role)))
}

async fn node_roles(scope: &Scope) -> Result<Vec<Option<String>>> {
    let (eks, cluster) = (scope.aws.eks(), scope.cluster());
    let names = eks.list_nodegroups().cluster_name(cluster).into_paginator().items().send().try_collect().await;
    try_join_all(names.during("eks:ListNodegroups")?.into_iter().map(async |name| {
        let reply = eks.describe_nodegroup().cluster_name(cluster).nodegroup_name(name).send().await;
        Ok(reply.during("eks:DescribeNodegroup").if_found()?.and_then(|reply| reply.nodegroup?.node_role))
    }))
    .await
}

async fn pod_roles(scope: &Scope) -> Result<Vec<Option<String>>> {
    let (eks, cluster) = (scope.aws.eks(), scope.cluster());
    let names = eks.list_fargate_profiles().cluster_name(cluster).into_paginator().items().send().try_collect().await;
    try_join_all(names.during("eks:ListFargateProfiles")?.into_iter().map(async |name| {
        let reply = eks.describe_fargate_profile().cluster_name(cluster).fargate_profile_name(name).send().await;
        let reply = reply.during("eks:DescribeFargateProfile").if_found()?;
        Ok(reply.and_then(|reply| reply.fargate_profile?.pod_execution_role_arn))
    }))
    .await
}
