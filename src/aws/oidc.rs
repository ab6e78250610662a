//! The CI job's OIDC token.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::engine::retry;
use crate::error::{Doing, Result};
use crate::net::{http_client, variable};

#[derive(Clone, Debug)]
pub enum JobToken {
    /// GitHub mints one on request, good for five minutes.
    Requested { url: String, bearer: SecretString },
    /// GitLab hands the job one, good for as long as the job may run.
    Given(SecretString),
}

/// What a trust policy is matched against.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Claims {
    pub iss: String,
    pub sub: String,
    pub aud: serde_json::Value,
}

impl JobToken {
    pub fn from_environment() -> Option<Self> {
        match (variable("ACTIONS_ID_TOKEN_REQUEST_URL"), variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")) {
            (Some(url), Some(bearer)) => Some(Self::Requested { url, bearer: bearer.into() }),
            _ => variable("EKS_DEPLOY_ID_TOKEN").map(|token| Self::Given(token.into())),
        }
    }

    pub async fn fetch(&self, audience: &str) -> Result<SecretString> {
        #[derive(Deserialize)]
        struct Reply {
            value: String,
        }
        let (url, bearer) = match self {
            Self::Given(token) => return Ok(token.clone()),
            Self::Requested { url, bearer } => (url, bearer),
        };
        let client = http_client()?.build().cannot("start an HTTP client")?;
        let passes = |error: &reqwest::Error| error.status().is_none_or(|code| code.is_server_error() || code == 429);
        let reply = retry(Duration::from_secs(15), passes, || {
            let request = client.get(url).query(&[("audience", audience)]).bearer_auth(bearer.expose_secret());
            async move { request.send().await?.error_for_status()?.json::<Reply>().await }
        });
        Ok(reply.await.map_err(reqwest::Error::without_url).cannot("get the job's OIDC token")?.value.into())
    }
}

/// Read without checking the signature, only to explain a refusal.
pub fn claims(token: &SecretString) -> Claims {
    let payload = token.expose_secret().split('.').nth(1).and_then(|payload| URL_SAFE_NO_PAD.decode(payload).ok());
    payload.and_then(|payload| serde_json::from_slice(&payload).ok()).unwrap_or_default()
}
