//! The hold that an applied request has on its manifest.
//!
//! Until that request is merged, the default branch does not describe the cluster, and any other plan would undo its
//! change. The record is written under the cluster's lock, before anything else. It lapses when the request ends.

use serde::{Deserialize, Serialize};

use super::forge::Request;
use crate::deploy::Deployment;
use crate::error::Result;

const TOPIC: &str = "hold";
const NAME: &str = "request";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// See `Runner::project`.
    pub project: String,
    pub number: u64,
    pub url: String,
}

impl Hold {
    pub fn by(project: String, request: &Request) -> Self {
        Self { project, number: request.number, url: request.url.clone() }
    }

    pub async fn read(deployment: &Deployment) -> Result<Option<Self>> {
        let records = deployment.records_to_read(TOPIC).list().await?;
        Ok(records.into_iter().find(|record| record.name == NAME).map(|record| record.value))
    }

    pub async fn take(&self, deployment: &Deployment) -> Result<()> {
        deployment.records(TOPIC).await?.put(NAME, self).await
    }

    pub fn is(&self, project: &str, number: u64) -> bool {
        self.project == project && self.number == number
    }
}

/// Ends the hold, and gives the address of the request that had it.
pub async fn release_hold(deployment: &Deployment) -> Result<Option<String>> {
    let Some(hold) = Hold::read(deployment).await? else { return Ok(None) };
    deployment.records(TOPIC).await?.delete(NAME).await?;
    Ok(Some(hold.url))
}
