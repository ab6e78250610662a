//! `eks-deploy kubeconfig`

use std::process::ExitCode;

use serde_json::json;

use super::Common;
use crate::deploy::Deployment;
use crate::error::{Error, Result};
use crate::manifest;
use crate::model::cluster::LiveCluster;
use crate::render;

#[derive(clap::Args)]
pub struct Args {
    /// Use `aws.roles.plan`, instead of `aws.roles.apply`
    #[arg(long)]
    read_only: bool,
}

/// It holds no secret: kubectl runs `eks-deploy token` for one.
pub async fn run(common: &Common, args: &Args) -> Result<ExitCode> {
    let loaded = manifest::load(&common.request())?;
    let aws = loaded.manifest.aws.clone();
    let deployment = Deployment::open(loaded, &common.overrides()).await?;
    let target = deployment.target();
    let Some(LiveCluster { arn, url: Some(url), certificate_authority: Some(authority), .. }) =
        deployment.aws().describe_cluster(&target.cluster).await?
    else {
        return Err(
            Error::new(format!("cluster `{}` is not up in {}", target.cluster, target.region)).help("apply first")
        );
    };
    if args.read_only && common.role.is_none() && aws.roles.plan.is_none() {
        return Err(Error::new("the manifest has no `aws.roles.plan`").help("add it, or name a role with --role"));
    }
    let role = common.role.clone().or(if args.read_only { aws.roles.plan } else { aws.roles.apply });
    let flags = [
        ("--cluster", Some(target.cluster)),
        ("--region", Some(target.region)),
        ("--role", role),
        ("--profile", common.profile.clone().or(aws.profile)),
    ];
    let flags = flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag}={}", value?)));
    let arguments: Vec<_> = ["token".to_owned()].into_iter().chain(flags).collect();
    let exec =
        json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "eks-deploy", "args": arguments});
    render::stdout(&render::json(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": arn, "cluster": {"server": url, "certificate-authority-data": authority}}],
        "users": [{"name": arn, "user": {"exec": exec}}],
        "contexts": [{"name": arn, "context": {"cluster": arn, "user": arn}}],
        "current-context": arn,
    })));
    Ok(ExitCode::SUCCESS)
}
