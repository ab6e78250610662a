//! What the operations of one apply share: the connection, the inventory, and ways to wait.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{Mutex, RwLock};
use tokio::time::Instant;

use crate::engine::{Check, Run};
use crate::error::{Error, Result};
use crate::kinds::Scope;
use crate::kubernetes::inventory::Inventory;
use crate::kubernetes::readiness::{self, Readiness};
use crate::kubernetes::{Api, Fault, Request, diagnose, discovery, items, redact, text, uid};
use crate::model::workloads::{Catalog, Group, ObjectId, Served, manager};

/// What is left to a wait when its entry's time has been spent on earlier waves.
const LEAST_WAIT: Duration = Duration::from_secs(5);
/// Load balancers and volumes take minutes to go.
const DELETION_LIMIT: Duration = Duration::from_secs(600);
const CATALOG_AGE: Duration = Duration::from_millis(500);
/// Most rollouts are over before their pods are worth a look.
const LOOK_AT_PODS_AFTER: Duration = Duration::from_secs(3);
/// A registry may be briefly unwell, or a new node's permissions late. After this long it is the image.
const PULL_PATIENCE: Duration = Duration::from_secs(90);

pub struct Session {
    pub scope: Rc<Scope>,
    pub api: Api,
    pub inventory: Inventory,
    pub manager: String,
    /// Shared by all that are sending an object, so that a webhook's configuration can wait its turn.
    pub sending: RwLock<()>,
    catalog: Mutex<(Catalog, Option<Instant>)>,
    starts: RefCell<HashMap<String, Instant>>,
}

impl Session {
    pub async fn open(scope: &Rc<Scope>) -> Result<Self> {
        let (lookups, manifest) = (&scope.context.workloads, &scope.owner().manifest);
        let api = Api::new(scope.kubernetes.client().await?);
        let inventory = Inventory::load(&api, &lookups.inventory_namespace, manifest).await?;
        inventory.reorder(lookups.entries.iter().map(|entry| &entry.group));
        Ok(Self {
            scope: scope.clone(),
            api,
            inventory,
            manager: manager(manifest),
            sending: RwLock::default(),
            catalog: Mutex::new((lookups.catalog.clone(), None)),
            starts: RefCell::default(),
        })
    }

    /// An entry's time runs from its first operation.
    pub fn time_left(&self, group: &Group) -> Duration {
        let start = *self.starts.borrow_mut().entry(group.address.clone()).or_insert_with(Instant::now);
        group.timeout.saturating_sub(start.elapsed()).max(LEAST_WAIT)
    }

    /// The kind, asking the cluster again if it is not known in this version.
    async fn served(&self, id: &ObjectId, version: Option<&str>) -> Result<Option<Served>> {
        let find = |catalog: &Catalog| {
            let has_version = |served: &&Served| version.is_none_or(|it| served.versions.iter().any(|has| has == it));
            catalog.find(&id.group, &id.kind).filter(has_version).cloned()
        };
        let (catalog, read_at) = &mut *self.catalog.lock().await;
        if find(catalog).is_none() && read_at.is_none_or(|at| at.elapsed() > CATALOG_AGE) {
            (*catalog, *read_at) = (Box::pin(discovery::catalog(&self.api)).await?, Some(Instant::now()));
        }
        match find(catalog) {
            None if version.is_none() && catalog.stale.contains(&id.group) => {
                Err(Error::new(format!("the server behind {} does not answer", id.group))
                    .help("`kubectl get apiservices` shows which one it is"))
            }
            served => Ok(served),
        }
    }

    /// The object's path. `None` if its kind is gone, and so is the object.
    pub async fn path(&self, id: &ObjectId, version: &str) -> Result<Option<String>> {
        Ok(self.served(id, None).await?.map(|served| served.path(version, id)))
    }

    pub async fn read(&self, id: &ObjectId, version: &str) -> Result<Option<Value>> {
        let Some(path) = self.path(id, version).await? else { return Ok(None) };
        Ok(self.api.get(&path).await?)
    }

    pub async fn fresh_catalog(&self) -> Result<Catalog> {
        let fresh = discovery::catalog(&self.api).await?;
        *self.catalog.lock().await = (fresh.clone(), Some(Instant::now()));
        Ok(fresh)
    }

    /// The path, once the kind is served: its CRD may be moments old.
    pub async fn await_path(&self, id: &ObjectId, version: &str, group: &Group, run: &Run<'_>) -> Result<String> {
        let unknown = || Check::Waiting(format!("the cluster has no {} in {}/{version}", id.kind, id.group));
        let check = async || Ok(self.served(id, Some(version)).await?.map_or_else(unknown, Check::Done));
        let served = run.wait(self.time_left(group), check).await?;
        if served.namespaced != id.namespace.is_some() {
            return Err(Error::new(format!("the plan took {} to have another scope than it has", id.kind))
                .help("plan again, now that the cluster knows the kind"));
        }
        Ok(served.path(version, id))
    }

    /// The answer's fault is safe to show.
    pub async fn send(&self, id: &ObjectId, request: Request) -> Result<Value, Fault> {
        self.api.send(request).await.map_err(|fault| redact::fault(id, fault))
    }

    /// Reads the object and sends what `change` makes of it, again if someone else gets in between.
    pub async fn change(
        &self,
        id: &ObjectId,
        path: &str,
        run: &Run<'_>,
        change: impl Fn(&Value) -> Option<Request>,
    ) -> Result<()> {
        let attempt = async || {
            let Some(request) = self.api.get(path).await?.as_ref().and_then(&change) else {
                return Ok(Check::Done(()));
            };
            match self.send(id, request).await {
                Err(fault) if fault.is_conflict() => Ok(Check::Waiting(fault.message)),
                Err(fault) if !fault.is_not_found() => Err(fault.into()),
                _ => Ok(Check::Done(())),
            }
        };
        run.wait(Duration::from_secs(60), attempt).await
    }

    /// Finalizers are named, and never taken off.
    pub async fn await_gone(&self, path: &str, gone: &str, run: &Run<'_>) -> Result<()> {
        let check = async || {
            let Some(object) = self.api.get(path).await?.filter(|object| uid(object) == gone) else {
                return Ok(Check::Done(()));
            };
            let finalizers =
                items(&object["metadata"]["finalizers"]).iter().chain(items(&object["spec"]["finalizers"]));
            Ok(Check::Waiting(match itertools::join(finalizers.map(text), ", ") {
                none if none.is_empty() => "it is being deleted".to_owned(),
                finalizers => format!("its deletion waits for {finalizers}"),
            }))
        };
        run.wait(DELETION_LIMIT, check).await.map_err(|error| error.help("see why its controller does not let it go"))
    }

    /// `object` is its state so far. A failure names the pods, their state and the last events.
    pub async fn await_ready(
        &self,
        id: &ObjectId,
        path: &str,
        mut object: Value,
        group: &Group,
        run: &Run<'_>,
    ) -> Result<()> {
        let (start, limit) = (Instant::now(), self.time_left(group));
        let (mut is_fresh, mut unpullable_since) = (true, None);
        let check = async || {
            if !std::mem::take(&mut is_fresh) {
                match self.api.get(path).await? {
                    Some(now) => object = now,
                    None if object["spec"]["ttlSecondsAfterFinished"].is_number() => return Ok(Check::Done(())),
                    None => return Err(Error::new("it was deleted while we waited for it")),
                }
            }
            let status = match readiness::of(id, &object) {
                Readiness::Ready => return Ok(Check::Done(())),
                Readiness::Failed(why) => return Err(Error::new(format!("it will not be ready: {why}"))),
                Readiness::Waiting(_) if self.binds_later(id, &object).await => return Ok(Check::Done(())),
                Readiness::Waiting(status) if start.elapsed() < LOOK_AT_PODS_AFTER => {
                    return Ok(Check::Waiting(status));
                }
                Readiness::Waiting(status) => status,
            };
            let Some(pod) = diagnose::pods(&self.api, id, &object).await.into_iter().next() else {
                return Ok(Check::Waiting(status));
            };
            unpullable_since = pod.unpullable.then(|| unpullable_since.unwrap_or_else(Instant::now));
            if unpullable_since.is_some_and(|since| since.elapsed() >= pull_patience(limit)) {
                return Err(Error::new(format!("{status}, and an image cannot be pulled"))
                    .help("correct the image's name and tag, or let the nodes pull from its registry"));
            }
            Ok(Check::Waiting(format!("{status} (pod {}: {})", pod.name, pod.state)))
        };
        let Err(error) = Box::pin(run.wait(limit, check)).await else { return Ok(()) };
        run.interrupt.check()?;
        let help = "mend the cause; if it only needs longer, raise the entry's `timeout` or set `wait: false`";
        Err(appended(error, &Box::pin(diagnose::explain(&self.api, id, &object)).await).help(help))
    }

    /// A claim that gets its volume with its first pod, which may be in a later entry.
    async fn binds_later(&self, id: &ObjectId, claim: &Value) -> bool {
        let Some(class) = claim["spec"]["storageClassName"].as_str().filter(|_| id.is("PersistentVolumeClaim")) else {
            return false;
        };
        match self.api.get(&format!("/apis/storage.k8s.io/v1/storageclasses/{class}")).await {
            Ok(class) => class.is_some_and(|class| class["volumeBindingMode"] == "WaitForFirstConsumer"),
            // Without knowing, it is for the pod to wait.
            Err(fault) => fault.is_forbidden(),
        }
    }
}

/// By uid, as someone may have made another of that name meanwhile. Without the policy, a Job would leave its pods.
pub fn deletion(path: &str, object: &Value) -> Request {
    Request::delete(path, &json!({"propagationPolicy": "Background", "preconditions": {"uid": uid(object)}}))
}

pub fn pull_patience(limit: Duration) -> Duration {
    PULL_PATIENCE.min(limit / 4)
}

fn appended(error: Error, details: &str) -> Error {
    let mut problems = error.clone().into_problems();
    problems.iter_mut().for_each(|problem| problem.message.push_str(details));
    Error::check(problems).err().unwrap_or(error)
}
