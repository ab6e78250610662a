use crate::aws::Aws;
use crate::error::{Error, Result};
use crate::manifest::Manifest;
use crate::model::{Owner, Site};

pub async fn site(_aws: &Aws, _manifest: &Manifest, _owner: Owner) -> Result<Site> {
    Err(Error::new("not built"))
}
