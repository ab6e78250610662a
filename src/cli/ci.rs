//! `eks-deploy ci`

use std::process::ExitCode;

use super::Common;
use crate::engine::Interrupt;
use crate::error::{Error, Result};

pub async fn run(_: &Common, _: &Interrupt) -> Result<ExitCode> {
    Err(Error::new("`ci` is not supported yet"))
}
