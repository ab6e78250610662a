//! The commands and the flags that all of them take.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use super::{apply, convert, destroy, import, init, kubeconfig, plan, policy, token};
use crate::deploy::{Deployment, Overrides};
use crate::error::Result;
use crate::manifest::{self, Origin};

const EXAMPLES: &str = "Examples:
  eks-deploy validate -f prod.yaml
  eks-deploy plan --var env=prod --detailed-exitcode
  eks-deploy apply --plan 3f9a1c07be42

Exit codes: 0 done; 1 failed, refused, incomplete or bad usage; 2 a plan with changes, under --detailed-exitcode.";

/// Plans an EKS cluster and all that runs on it, and applies exactly that plan.
#[derive(Parser)]
#[command(name = "eks-deploy", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run every check that needs no network
    Validate,
    /// Show what would change; this only reads
    Plan(plan::Args),
    /// Plan again, and apply
    Apply(apply::Args),
    /// List the latest applies, and who made them
    History(Report),
    /// Delete all that the manifest owns
    Destroy(destroy::Args),
    /// Apply only the certificate renewals that are due
    Renew,
    /// Do what the CI event calls for; the container's entry point
    Ci,
    /// Print a manifest that adopts a live cluster; this only reads
    Import(import::Args),
    /// Print the manifest for an eksctl ClusterConfig
    Convert(convert::Args),
    /// Write a first manifest, its CI workflow, and a CloudFormation template with its roles
    Init(Box<init::Args>),
    /// Print the IAM policy that planning or applying the manifest needs
    Policy(policy::Args),
    /// Check that this runner can reach and use the cluster, and say why not
    Doctor(Report),
    /// Print a kubeconfig for the cluster
    Kubeconfig(kubeconfig::Args),
    /// Print a token for the cluster, as a kubeconfig's `exec` expects it
    Token(token::Args),
    /// Break the locks of an apply that has died, and end a pull request's hold
    Unlock,
    /// Print the manifest's JSON Schema
    Schema {
        /// That of a plan's JSON instead
        #[arg(long)]
        plan: bool,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Manifest and credentials")]
pub struct Common {
    /// The manifest [default: eks-deploy.yaml]
    #[arg(short, long, global = true)]
    pub file: Option<PathBuf>,
    /// Set one of the manifest's vars
    #[arg(long = "var", value_name = "KEY=VALUE", value_parser = key_value, global = true)]
    pub vars: Vec<(String, String)>,
    /// Set vars from a file of YAML or of KEY=VALUE lines
    #[arg(long = "var-file", value_name = "FILE", global = true)]
    pub var_files: Vec<PathBuf>,
    /// Assume this role, instead of those in `aws.roles`
    #[arg(long, value_name = "ARN", global = true)]
    pub role: Option<String>,
    /// Start from this named profile
    #[arg(long, global = true)]
    pub profile: Option<String>,
    /// Use this region, instead of `aws.region`
    #[arg(long, global = true)]
    pub region: Option<String>,
    /// A manifest that is no file: the action's input.
    #[arg(skip)]
    pub inline: Option<String>,
    /// The command is the action's `command` input.
    #[arg(skip)]
    pub in_job: bool,
}

impl Common {
    pub fn request(&self) -> manifest::Request {
        let origin = match &self.inline {
            Some(text) => Origin::Inline { text: text.clone() },
            None => Origin::File(self.file.clone().unwrap_or_else(|| "eks-deploy.yaml".into())),
        };
        manifest::Request { origin, root: None, vars: self.vars.clone(), var_files: self.var_files.clone() }
    }

    pub fn overrides(&self) -> Overrides {
        Overrides { role: self.role.clone(), profile: self.profile.clone(), region: self.region.clone(), actor: None }
    }

    pub async fn deployment(&self) -> Result<Deployment> {
        Deployment::open(manifest::load(&self.request())?, &self.overrides()).await
    }

    /// These flags, with `base` for what they leave out.
    pub fn over(self, base: &Self) -> Self {
        let base = base.clone();
        Self {
            inline: base.inline.filter(|_| self.file.is_none()),
            file: self.file.or(base.file),
            vars: [base.vars, self.vars].concat(),
            var_files: [base.var_files, self.var_files].concat(),
            role: self.role.or(base.role),
            profile: self.profile.or(base.profile),
            region: self.region.or(base.region),
            in_job: base.in_job,
        }
    }
}

/// The flags of a command that only reports.
#[derive(Args)]
pub struct Report {
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

fn key_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
