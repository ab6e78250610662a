//! `eks-deploy policy`

use std::process::ExitCode;

use super::Common;
use crate::error::{Error, Result};

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {}

pub fn run(_: &Common, _: &Args) -> Result<ExitCode> {
    Err(Error::new("`policy` is not built yet"))
}
