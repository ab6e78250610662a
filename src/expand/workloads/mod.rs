//! Expands workloads.

use super::Expansion;
use crate::error::Result;

pub fn expand(_expansion: &mut Expansion) -> Result<()> {
    Ok(())
}
