//! Checks the IAM users under `access`. Roles are looked up with the site.

use futures::future::join_all;

use crate::aws::{Aws, Sent, Tolerate};
use crate::error::{Error, Result};
use crate::manifest::Manifest;
use crate::model::Site;
use crate::model::role::name_in;

pub async fn check_users(aws: &Aws, manifest: &Manifest, site: &Site) -> Result<()> {
    let users =
        manifest.access.iter().enumerate().filter(|(_, item)| item.principal.starts_with(&site.iam_arn("user/")));
    let checks = users.map(async |(index, item)| {
        let place = manifest.place(&["access", &index.to_string(), "principal"]);
        check_user(aws, &item.principal).await.map_err(|error| error.at(place))
    });
    Error::collect(join_all(checks).await).map(drop)
}

async fn check_user(aws: &Aws, written: &str) -> Result<()> {
    let reply = aws.iam().get_user().user_name(name_in(written)).send().await.during("iam:GetUser").if_found()?;
    let help = match reply.and_then(|reply| reply.user) {
        Some(user) if user.arn == written => return Ok(()),
        Some(user) => format!("write {}", user.arn),
        None => "create the user, or correct the ARN".to_owned(),
    };
    Err(Error::new(format!("there is no IAM user {written}")).help(help))
}
