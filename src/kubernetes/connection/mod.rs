//! The way into a cluster, opened when it is first needed. The cluster may be absent, out of reach, or there.

mod probe;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use secrecy::SecretString;
use tokio::sync::OnceCell;

pub use self::probe::{Failure, Stage};
use crate::engine::retry;
use crate::error::{Error, Problem, Result};
use crate::net;

#[derive(Clone, Debug)]
pub struct Server {
    pub url: String,
    /// PEM.
    pub authority: Vec<u8>,
}

/// What a connection needs from AWS.
#[async_trait]
pub trait Gateway: Send + Sync {
    /// `None` if there is no cluster, or nothing can be in it yet.
    async fn server(&self) -> Result<Option<Server>>;
    /// Good for some minutes. Ask again rather than keep it.
    async fn token(&self) -> Result<SecretString>;
    /// The cause and the fix, from the stage that failed and the cluster's settings.
    async fn explain(&self, failure: &Failure) -> Problem;
}

#[derive(Clone)]
pub enum Reach {
    /// All that is wanted in it is to be created.
    Absent,
    /// Nothing is known, which never means that nothing is there.
    Unreachable(Problem),
    /// It renews its token. It retries nothing and has no time limit of its own on reads.
    Ready(kube::Client),
}

/// Clones share one client.
#[derive(Clone)]
pub struct Connection {
    gateway: Arc<dyn Gateway>,
    /// Where we must be able to list ConfigMaps: that of the inventory.
    namespace: String,
    patience: Duration,
    reach: Arc<OnceCell<Reach>>,
}

impl Connection {
    /// `patience` is for a path or a permission that was only just made, and takes a moment to work.
    pub fn new(gateway: Arc<dyn Gateway>, namespace: &str, patience: Duration) -> Self {
        Self { gateway, namespace: namespace.to_owned(), patience, reach: Arc::default() }
    }

    /// For planning.
    pub async fn reach(&self) -> Result<Reach> {
        self.reach.get_or_try_init(|| self.open(self.patience)).await.cloned()
    }

    /// For executing.
    pub async fn client(&self) -> Result<kube::Client> {
        match self.reach().await? {
            Reach::Ready(client) => Ok(client),
            Reach::Unreachable(problem) => Err(problem.into()),
            Reach::Absent => Err(absent()),
        }
    }

    /// For a program that makes its own connection. This one is proven first, so that a failure names its cause.
    pub async fn server(&self) -> Result<Server> {
        self.client().await?;
        self.gateway.server().await?.ok_or_else(absent)
    }

    pub async fn token(&self) -> Result<SecretString> {
        self.gateway.token().await
    }

    /// Goes through the stages once more, on a new connection: an open one can outlive the rule that let it in.
    pub async fn probe(&self) -> Result<Result<(), Failure>> {
        let server = self.gateway.server().await?.ok_or_else(absent)?;
        Ok(probe::connect(&server, &self.gateway, &self.namespace).await.map(drop))
    }

    /// Whether the endpoint's name leads from here to addresses on the internet.
    pub async fn goes_over_internet(&self) -> Result<bool> {
        let Some(server) = self.gateway.server().await? else { return Ok(false) };
        Ok(probe::addresses(&server).await.iter().any(net::is_public))
    }

    pub async fn explain(&self, failure: &Failure) -> Problem {
        self.gateway.explain(failure).await
    }

    async fn open(&self, patience: Duration) -> Result<Reach> {
        let Some(server) = self.gateway.server().await? else { return Ok(Reach::Absent) };
        Ok(match retry(patience, |_| true, || probe::connect(&server, &self.gateway, &self.namespace)).await {
            Ok(client) => Reach::Ready(client),
            Err(failure) => Reach::Unreachable(self.explain(&failure).await),
        })
    }
}

fn absent() -> Error {
    Error::new("the cluster is not there to connect to").help("plan again")
}
