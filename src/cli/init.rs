//! `eks-deploy init`

use std::process::ExitCode;

use super::Common;
use crate::error::{Error, Result};

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {}

pub async fn run(_: &Common, _: &Args) -> Result<ExitCode> {
    Err(Error::new("`init` is not built yet"))
}
