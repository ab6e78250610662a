//! Expands identity.

use super::Expansion;
use crate::error::Result;

pub fn expand(_expansion: &mut Expansion) -> Result<()> {
    Ok(())
}

/// The values of `roles.*` and `serviceAccounts.*` references. `manifest` has only `aws.*` and `cluster.name` bound.
pub fn references(_manifest: &crate::manifest::Manifest, _site: &crate::model::Site) -> Vec<(String, String)> {
    vec![]
}
