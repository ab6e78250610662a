//! Reads the `kubernetes` entries into objects, and asks the cluster what it serves and what we have applied.

mod documents;
mod entries;
mod schema;
mod scopes;

use self::entries::Reader;
use self::scopes::{Cluster, Scopes};
use crate::aws::Aws;
use crate::error::{Error, Result};
use crate::kubernetes::inventory::Inventory;
use crate::kubernetes::{Api, Connection, Reach, discovery};
use crate::manifest::Loaded;
use crate::model::Site;
use crate::model::workloads::{Lookups, ObjectSpec};

/// Every check that needs no network, for `validate`.
pub async fn check(loaded: &Loaded) -> Result<()> {
    let mut reader = Reader::new(loaded, Scopes::new(Cluster::Unknown));
    reader.read().await;
    reader.problems.extend(schema::check(loaded, &reader.written, None, |_| true).await);
    Error::check(reader.problems)
}

pub async fn resolve(_aws: &Aws, cluster: &Connection, loaded: &Loaded, site: &Site) -> Result<Lookups> {
    let manifest = &loaded.manifest;
    let mut lookups = Lookups {
        inventory_namespace: manifest.inventory_namespace.clone(),
        allow_delete: manifest.allow_delete.clone(),
        ..Lookups::default()
    };
    let reach = cluster.reach().await?;
    let api = if let Reach::Ready(client) = &reach { Some(Api::new(client.clone())) } else { None };
    if let Some(api) = &api {
        let inventory = Inventory::load(api, &manifest.inventory_namespace, &manifest.name);
        let (catalog, inventory) = futures::try_join!(discovery::catalog(api), inventory)?;
        (lookups.catalog, lookups.rows) = (catalog, inventory.into_rows());
    }
    if site.destroying {
        return Ok(lookups);
    }

    let cluster = match reach {
        Reach::Absent => Cluster::Absent,
        Reach::Unreachable(_) => Cluster::Unknown,
        Reach::Ready(_) => Cluster::Serves(&lookups.catalog),
    };
    let mut reader = Reader::new(loaded, Scopes::new(cluster));
    let entries = reader.read().await;
    // The next version's schemas may have fields that this one's lack.
    let upgrading = site.cluster.as_ref().is_some_and(|live| live.settings.version != site.version.to_string());
    let is_new = |spec: &ObjectSpec| !lookups.rows.get(&spec.id.key()).is_some_and(|row| row.has(spec));
    reader.problems.extend(schema::check(loaded, &reader.written, api.as_ref().filter(|_| !upgrading), is_new).await);
    let warnings = reader.scopes.warnings();
    Error::check(reader.problems)?;
    Ok(Lookups { entries, warnings, ..lookups })
}
