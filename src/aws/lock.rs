//! The lock by which applies on one cluster exclude each other.
//!
//! SSM has no compare-and-swap, but it can create without overwriting. So each holder has a number: it creates
//! `lock/<n+1>` once `<n>` is released or expired, and holds the lock for as long as its number is the highest.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};

use super::records::Record;
use super::{Aws, Records};
use crate::engine::{Interrupt, Progress};
use crate::error::{Error, Result};

const RENEW_EVERY: Duration = Duration::from_secs(5);
/// A holder stops writing this long after its last confirmed renewal began.
const LEASE: Duration = Duration::from_secs(25);
/// Others take over once nothing was written for this long. The margin is for the holder's last requests to land.
const EXPIRY: Duration = Duration::from_secs(35);
/// How far our clock may be ahead of AWS's. Waiting is timed by our own clock alone; dates only cut it short.
const CLOCK_SKEW: Duration = Duration::from_secs(5 * 60);
const PATIENCE: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Serialize, Deserialize)]
struct Claim {
    /// For people: who to ask about it.
    holder: String,
    nonce: String,
    released: bool,
}

#[derive(Clone)]
pub struct Lock {
    records: Records,
}

pub struct Held {
    pub number: u64,
    lock: Lock,
    claim: Claim,
    renewal: JoinHandle<()>,
}

impl Lock {
    pub fn new(aws: &Aws, cluster: &str) -> Self {
        Self { records: Records::new(aws, format!("/eks-deploy/v1/{cluster}/lock")) }
    }

    /// The number that the next holder gets, if the lock is free now.
    pub async fn next_if_free(&self) -> Result<Option<u64>> {
        Ok(match self.claims().await?.pop() {
            None => Some(1),
            Some((number, last)) => last.value.released.then_some(number + 1),
        })
    }

    /// Waits for its turn. If the lock is lost later, `interrupt` is raised.
    pub async fn acquire(&self, holder: &str, progress: &dyn Progress, interrupt: &Interrupt) -> Result<Held> {
        let claim = Claim { holder: holder.to_owned(), nonce: uuid::Uuid::new_v4().to_string(), released: false };
        loop {
            let number = interrupt.or(self.wait_until_free(progress)).await?;
            let since = Instant::now();
            self.records.put_new(&number.to_string(), &claim).await?;
            let mut claims = self.claims().await?;
            if claims.pop().is_some_and(|(_, last)| last.value.nonce == claim.nonce) {
                let renewal = tokio::spawn(self.clone().keep(number, claim.clone(), since, interrupt.clone()));
                let held = Held { number, lock: self.clone(), claim, renewal };
                for (_, earlier) in claims {
                    // One that stays is harmless, and the next holder tries again.
                    self.records.delete(&earlier.name).await.ok();
                }
                return Ok(held);
            }
        }
    }

    /// Takes the lock from whoever has it, and says who that was. A live holder stops at its next renewal.
    pub async fn break_open(&self) -> Result<Option<String>> {
        let Some((number, last)) = self.claims().await?.pop().filter(|(_, last)| !last.value.released) else {
            return Ok(None);
        };
        let released = Claim { holder: "unlock".into(), nonce: String::new(), released: true };
        self.records.put_new(&(number + 1).to_string(), &released).await?;
        self.records.delete(&last.name).await?;
        Ok(Some(last.value.holder))
    }

    async fn wait_until_free(&self, progress: &dyn Progress) -> Result<u64> {
        let start = Instant::now();
        let mut watching: Option<((u64, i64), Instant)> = None;
        loop {
            let asked = Instant::now();
            let Some((number, last)) = self.claims().await?.pop() else { return Ok(1) };
            let unchanged_since = watching.filter(|(seen, _)| *seen == (number, last.version)).map(|(_, since)| since);
            let long_dead =
                last.written.and_then(|date| date.elapsed().ok()).is_some_and(|age| age > EXPIRY + CLOCK_SKEW);
            if last.value.released || long_dead || unchanged_since.is_some_and(|since| asked - since >= EXPIRY) {
                return Ok(number + 1);
            }
            let holder = &last.value.holder;
            if start.elapsed() > PATIENCE {
                return Err(Error::new(format!("{holder} has held the cluster's lock for over an hour"))
                    .help("apply again once it has finished, or stop it with `eks-deploy unlock`"));
            }
            if watching.is_none_or(|((seen, _), _)| seen != number) {
                progress.note(&format!("waiting for the cluster's lock, held by {holder}"));
            }
            watching = Some(((number, last.version), unchanged_since.unwrap_or_else(Instant::now)));
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn keep(self, number: u64, claim: Claim, mut since: Instant, interrupt: Interrupt) {
        let reason = loop {
            let renewal = async {
                sleep(RENEW_EVERY).await;
                let began = Instant::now();
                self.records.put(&number.to_string(), &claim).await?;
                Ok::<_, Error>((began, self.claims().await?.pop()))
            };
            match timeout_at(since + LEASE, renewal).await {
                Ok(Ok((began, Some((_, last))))) if last.value.nonce == claim.nonce => since = began,
                Ok(Ok(_)) => break "stopped, because the cluster's lock was taken away",
                Ok(Err(error)) => tracing::warn!("cannot renew the lock: {error}"),
                Err(_) => break "stopped, because the cluster's lock could not be renewed",
            }
        };
        interrupt.raise(reason, Duration::ZERO);
    }

    /// By rising number.
    async fn claims(&self) -> Result<Vec<(u64, Record<Claim>)>> {
        let numbered = |record: Record<Claim>| Some((record.name.parse().ok()?, record));
        let mut claims: Vec<(u64, _)> = self.records.list().await?.into_iter().filter_map(numbered).collect();
        claims.sort_by_key(|(number, _)| *number);
        Ok(claims)
    }
}

impl Held {
    /// A failure only means that the next apply waits for the expiry.
    pub async fn release(self) {
        let released = Claim { released: true, ..self.claim.clone() };
        self.end(async |records, name| records.put(name, &released).await).await;
    }

    /// Leaves no trace, for when the cluster is gone.
    pub async fn remove(self) {
        self.end(async |records, name| records.delete(name).await).await;
    }

    async fn end(mut self, write: impl AsyncFnOnce(&Records, &str) -> Result<()>) {
        self.renewal.abort();
        (&mut self.renewal).await.ok();
        if let Err(error) = write(&self.lock.records, &self.number.to_string()).await {
            tracing::warn!("the lock is left to expire: {error}");
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}
