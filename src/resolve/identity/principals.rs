//! Checks the users under `access`, and the principals under `trust`. Other roles are looked up with the site.

use futures::future::join_all;

use crate::aws::{Aws, Sent, Tolerate};
use crate::error::{Error, Result};
use crate::manifest::Manifest;
use crate::model::Site;
use crate::model::role::name_in;

pub async fn check(aws: &Aws, manifest: &Manifest, site: &Site) -> Result<()> {
    let is_user = |arn: &str| arn.starts_with(&site.iam_arn("user/"));
    // A role under our path may be yet to be made.
    let is_made = |arn: &str| arn.starts_with(&site.iam_arn(&format!("role{}", site.owner.iam_path())));
    let mut named = Vec::new();
    for (index, item) in manifest.access.iter().enumerate().filter(|(_, item)| is_user(&item.principal)) {
        named.push((&item.principal, manifest.place(&["access", &index.to_string(), "principal"])));
    }
    for (name, role) in &manifest.roles {
        let local =
            role.trust.iter().filter(|arn| is_user(arn) || arn.starts_with(&site.iam_arn("role/")) && !is_made(arn));
        named.extend(local.map(|arn| (arn, manifest.place(&["roles", name, "trust"]))));
    }
    let checks = named.into_iter().map(async |(arn, place)| exists(aws, arn).await.map_err(|error| error.at(place)));
    Error::collect(join_all(checks).await).map(drop)
}

async fn exists(aws: &Aws, written: &str) -> Result<()> {
    let (iam, name) = (aws.iam(), name_in(written));
    let live = if written.contains(":user/") {
        let reply = iam.get_user().user_name(name).send().await.during("iam:GetUser").if_found()?;
        reply.and_then(|reply| reply.user).map(|user| user.arn)
    } else {
        let reply = iam.get_role().role_name(name).send().await.during("iam:GetRole").if_found()?;
        reply.and_then(|reply| reply.role).map(|role| role.arn)
    };
    let help = match live {
        Some(arn) if arn == written => return Ok(()),
        Some(arn) => format!("write {arn}"),
        None => "create it, or correct the ARN; one that this manifest makes is `{{ roles.NAME.arn }}`".to_owned(),
    };
    Err(Error::new(format!("IAM has no {written}")).help(help))
}
