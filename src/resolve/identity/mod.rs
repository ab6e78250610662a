//! Reads policy files, and makes sure that the policies and principals which the manifest names exist.

mod policies;
mod policy_files;
mod principals;

use crate::aws::Aws;
use crate::error::{Error, Noting, Result};
use crate::manifest::Loaded;
use crate::model::Site;
use crate::model::identity::Lookups;

/// What needs no network.
pub fn check(loaded: &Loaded) -> Result<()> {
    policy_files::read(loaded).map(drop)
}

pub async fn resolve(aws: &Aws, loaded: &Loaded, site: &Site) -> Result<Lookups> {
    if site.destroying {
        return Ok(Lookups::default());
    }
    let manifest = &loaded.manifest;
    let (of_iam, of_eks, principals) = futures::join!(
        policies::check_managed(aws, manifest, site),
        policies::check_access(aws, manifest),
        principals::check(aws, manifest, site),
    );
    let mut problems = Vec::new();
    Error::collect([of_iam, of_eks, principals]).or_note(&mut problems);
    let policy_files = policy_files::read(loaded).or_note(&mut problems).unwrap_or_default();
    Error::check(problems).map(|()| Lookups { policy_files })
}
