//! Asks the cluster which kinds it serves.

use serde_json::Value;

use super::{Api, Request, items, text};
use crate::error::{Error, Result};
use crate::model::workloads::{Catalog, Served};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// Two requests, which an extension's dead server cannot fail.
pub async fn catalog(api: &Api) -> Result<Catalog> {
    let ask = |path| api.send(Request::get(path).accept(AGGREGATED));
    let (core, named) = futures::try_join!(ask("/api"), ask("/apis"))?;
    let mut catalog = Catalog::default();
    for group in items(&core["items"]).iter().chain(items(&named["items"])) {
        take_in(&mut catalog, group);
    }
    if catalog.find("", "ConfigMap").is_none() {
        return Err(Error::new("the cluster does not list its kinds").help("upgrade it to Kubernetes 1.30 or later"));
    }
    Ok(catalog)
}

fn take_in(catalog: &mut Catalog, group: &Value) {
    let name = text(&group["metadata"]["name"]);
    for version in items(&group["versions"]) {
        if version["freshness"] == "Stale" {
            catalog.stale.insert(name.to_owned());
            continue;
        }
        for resource in items(&version["resources"]) {
            let Some(kind) = resource["responseKind"]["kind"].as_str().filter(|kind| !kind.is_empty()) else {
                continue;
            };
            let kinds = catalog.groups.entry(name.to_owned()).or_default();
            let served = kinds.entry(kind.to_owned()).or_insert_with(|| Served {
                group: name.to_owned(),
                plural: text(&resource["resource"]).to_owned(),
                namespaced: resource["scope"] == "Namespaced",
                versions: Vec::new(),
            });
            served.versions.push(text(&version["version"]).to_owned());
        }
    }
}
