//! Looks up images, instance types and add-on versions.

use crate::aws::Aws;
use crate::error::Result;
use crate::manifest::Loaded;
use crate::model::Site;
use crate::model::compute::Lookups;

pub async fn resolve(_aws: &Aws, _loaded: &Loaded, _site: &Site) -> Result<Lookups> {
    Ok(Lookups::default())
}
