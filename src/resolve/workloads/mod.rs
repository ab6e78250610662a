//! Reads the `kubernetes` entries into objects.

use crate::aws::Aws;
use crate::error::Result;
use crate::kubernetes::Connection;
use crate::manifest::Loaded;
use crate::model::Site;
use crate::model::workloads::Lookups;

/// Every check that needs no network, for `validate`.
pub async fn check(_loaded: &Loaded) -> Result<()> {
    Ok(())
}

pub async fn resolve(_aws: &Aws, _cluster: &Connection, _loaded: &Loaded, _site: &Site) -> Result<Lookups> {
    Ok(Lookups::default())
}
