//! Looks up principals and policies.

use crate::aws::Aws;
use crate::error::Result;
use crate::manifest::Loaded;
use crate::model::Site;
use crate::model::identity::Lookups;

pub async fn resolve(_aws: &Aws, _loaded: &Loaded, _site: &Site) -> Result<Lookups> {
    Ok(Lookups::default())
}
