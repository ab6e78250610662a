//! Expands `fargateProfiles`: a profile and its pod execution role, which EKS maps as a node.

use itertools::Itertools;
use serde_json::json;

use super::{capacity, identity};
use crate::error::{Error, Result};
use crate::expand::{Expansion, Role, RoleRequest};
use crate::manifest::FargateProfile;
use crate::model::Resource;
use crate::model::compute::fargate::{Profile, ProfileSpec};

const MAX_NAME_LENGTH: usize = 63;

pub fn expand(expansion: &mut Expansion) -> Result<Vec<Profile>> {
    Error::collect(expansion.manifest.fargate_profiles.iter().map(|(key, profile)| expand_one(expansion, key, profile)))
}

fn expand_one(expansion: &mut Expansion, key: &str, settings: &FargateProfile) -> Result<Profile> {
    let (site, address) = (expansion.site, format!("fargateProfiles/{key}"));
    let blame = |error: Error| error.about(&address).at(expansion.place(&["fargateProfiles", key, "subnets"]));
    let subnets = site.network.select(&settings.subnets).map_err(blame)?;
    let public = subnets.iter().filter(|subnet| subnet.public).map(|subnet| &subnet.id).join(", ");
    if !public.is_empty() {
        let message = format!("Fargate pods need private subnets, and these are public: {public}");
        return Err(blame(Error::new(message).help("leave out those that route to an internet gateway")));
    }

    let role = match &settings.role {
        Some(arn) => Role::existing(&site.full_arn(arn)),
        None => add_role(expansion, key, settings),
    };
    let profile = Profile {
        selectors: settings.selectors.iter().map(|it| (it.namespace.clone(), it.labels.clone())).collect(),
        subnets: subnets.iter().map(|subnet| subnet.id.clone()).collect(),
        role_arn: role.arn,
    };
    // EKS reserves names that start with `eks-`.
    let stem = if format!("{key}-").starts_with("eks-") { format!("fargate-{key}") } else { key.to_owned() };
    let immutable = (&profile.selectors, &profile.subnets, &role.name);
    let derived = |stem: &str| site.owner.derive_name(stem, &address, &immutable, MAX_NAME_LENGTH);
    let name = settings.name.clone().unwrap_or_else(|| derived(&stem));
    let stand_in = derived(&format!("stand-in-{key}"));
    let spec = ProfileSpec { profile: profile.clone(), stand_in, tags: expansion.tags(&address, &settings.tags) };
    let resource = Resource::new(name, &address, spec).needs([expansion.cluster()]).needs(role.key);
    let key = expansion.desired.add(resource.at(expansion.place(&["fargateProfiles", key])));
    expansion.desired.hold(&capacity(), [key]);
    Ok(profile)
}

fn add_role(expansion: &mut Expansion, key: &str, settings: &FargateProfile) -> Role {
    let site = expansion.site;
    let (partition, account, owner) = (&site.partition, &site.account, &site.owner);
    let profiles = format!("arn:{partition}:eks:{}:{account}:fargateprofile/{}/*", owner.region, owner.cluster);
    expansion.add_role(RoleRequest {
        address: format!("fargateProfiles/{key}/role"),
        stem: format!("fargate-{key}"),
        trust: json!({
            "Version": "2012-10-17",
            "Statement": [{
                "Effect": "Allow",
                "Principal": {"Service": "eks-fargate-pods.amazonaws.com"},
                "Action": "sts:AssumeRole",
                "Condition": {"ArnLike": {"aws:SourceArn": profiles}},
            }],
        }),
        policies: vec!["AmazonEKSFargatePodExecutionRolePolicy".to_owned()],
        inline: identity::ipv6_policy(site),
        tags: settings.tags.clone(),
        place: expansion.place(&["fargateProfiles", key]),
        ..RoleRequest::default()
    })
}
