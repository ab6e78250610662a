//! `eks-deploy token`

use std::process::ExitCode;

use secrecy::ExposeSecret;
use serde_json::json;

use super::Common;
use crate::aws::{Login, Tokens};
use crate::error::{Doing, Result};
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// The cluster's name, for use without a manifest
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
}

pub async fn run(common: &Common, args: &Args) -> Result<ExitCode> {
    let tokens = match &args.cluster {
        Some(cluster) => {
            let login = Login::new(common.region.as_deref(), common.profile.as_deref()).await?;
            Tokens::new(&login.assume(common.role.as_deref()).await?, cluster)
        }
        None => {
            let deployment = common.deployment().await?;
            Tokens::new(deployment.applier().await?, &deployment.target().cluster)
        }
    };
    let token = tokens.get().await?;
    let expires = jiff::Timestamp::try_from(token.expires).cannot("tell when the token expires")?;
    render::stdout(&render::json(&json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "kind": "ExecCredential",
        "status": {"token": token.secret.expose_secret(), "expirationTimestamp": format!("{expires:.0}")},
    })));
    Ok(ExitCode::SUCCESS)
}
