//! Gives the Kubernetes connection what it needs from AWS.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::SecretString;

use super::diagnosis::{self, Evidence};
use crate::aws::{Aws, Tokens};
use crate::error::{Doing, Problem, Result};
use crate::kubernetes::Connection;
use crate::kubernetes::connection::{Failure, Gateway, Server};
use crate::manifest::Manifest;
use crate::model::cluster::{LiveCluster, UNOPENED_TAG};
use crate::model::security_group::Peer;
use crate::model::{Claim, Site};

pub fn for_planning(aws: &Aws, manifest: &Manifest, site: &Site) -> Connection {
    let gateway = Eks { looks_again: false, ..Eks::new(aws, manifest, site) };
    Connection::new(Arc::new(gateway), &manifest.inventory_namespace, Duration::ZERO)
}

pub fn for_executing(aws: &Aws, manifest: &Manifest, site: &Site, patience: Duration) -> Connection {
    Connection::new(Arc::new(Eks::new(aws, manifest, site)), &manifest.inventory_namespace, patience)
}

struct Eks {
    aws: Aws,
    site: Site,
    /// What `endpoint.allow` admits, if the cluster is this manifest's.
    allowed: Vec<Peer>,
    tokens: Tokens,
    /// An apply changes the cluster, so what the plan saw of it will not do.
    looks_again: bool,
}

impl Eks {
    fn new(aws: &Aws, manifest: &Manifest, site: &Site) -> Self {
        let (allowed, tokens) = (diagnosis::allowed(manifest, site), Tokens::new(aws, &site.owner.cluster));
        Self { aws: aws.clone(), site: site.clone(), allowed, tokens, looks_again: true }
    }

    async fn cluster(&self) -> Result<Option<LiveCluster>> {
        if self.looks_again {
            return self.aws.describe_cluster(&self.site.owner.cluster).await;
        }
        let ours = |cluster: &LiveCluster| self.site.owner.claim(&cluster.tags) == Claim::Ours;
        let is_unopened = |cluster: &LiveCluster| ours(cluster) && cluster.tags.contains_key(UNOPENED_TAG);
        // One that has failed or is being deleted has nothing left in it, and a destroy must be able to finish.
        Ok(self.site.cluster.clone().filter(|cluster| cluster.is_up() && !is_unopened(cluster)))
    }
}

#[async_trait]
impl Gateway for Eks {
    async fn server(&self) -> Result<Option<Server>> {
        let Some(LiveCluster { url: Some(url), certificate_authority: Some(authority), .. }) = self.cluster().await?
        else {
            return Ok(None);
        };
        Ok(Some(Server { url, authority: STANDARD.decode(authority).cannot("read the cluster's CA")? }))
    }

    async fn token(&self) -> Result<SecretString> {
        Ok(self.tokens.get().await?.secret)
    }

    async fn explain(&self, failure: &Failure) -> Problem {
        let cluster = self.cluster().await.ok().flatten().or_else(|| self.site.cluster.clone()).unwrap_or_default();
        let evidence = Evidence::gather(&self.aws, &self.site, cluster, self.allowed.clone(), Some(failure)).await;
        diagnosis::explain(failure, &evidence)
    }
}
