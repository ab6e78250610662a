//! Looks at releases: Helm's record if the role may read it, and each release's objects.

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use itertools::Itertools;
use serde_json::Value;

use super::{Live, preview};
use crate::engine::Found;
use crate::error::Result;
use crate::kinds::workloads;
use crate::kinds::workloads::object::is_intact;
use crate::kinds::workloads::observe::Observer;
use crate::kinds::workloads::survey::Seen;
use crate::kubernetes::helm::history::{self, Revision};
use crate::kubernetes::helm::rendering::Rendering;
use crate::kubernetes::{Api, helm, managed, redact, text};
use crate::model::workloads::{Applied, Catalog, ObjectId, Path, ReleaseId, ReleaseSpec, Row, State, WorkloadSpec};
use crate::model::{Claim, Resource};

type Sighting = Found<workloads::Live>;

fn releases(wanted: &[Resource<WorkloadSpec>]) -> impl Iterator<Item = &ReleaseSpec> {
    wanted.iter().filter_map(|it| if let WorkloadSpec::Release(spec) = &it.spec { Some(&**spec) } else { None })
}

pub async fn without_cluster(wanted: &[Resource<WorkloadSpec>]) -> Result<Vec<Sighting>> {
    let look = async |spec: &ReleaseSpec| {
        let (id, preview) = (&spec.inputs.id, Some(preview::of(spec).await?));
        let live =
            workloads::Live::Release(Box::new(Live { preview, revisions: Some(Vec::new()), ..Live::new(id, None) }));
        Ok(Found::new(id.key(), &spec.inputs.group.address, Claim::Ours, live))
    };
    try_join_all(releases(wanted).map(look)).await
}

pub async fn observe(observer: &Observer<'_>) -> Result<Vec<Sighting>> {
    let wanted = releases(observer.wanted).map(|spec| (&spec.inputs.id, Some(spec)));
    let unwanted = observer.unwanted.iter().filter_map(|(_, row)| Some((&row.release()?.id, None)));
    let rows = releases(observer.wanted).filter_map(|spec| observer.row(&spec.inputs.id.key()));
    let recorded: Vec<_> = rows.flat_map(Row::objects).collect();
    let listed =
        observer.survey.labelled(recorded.iter().map(|it| &it.id).collect(), helm::SELECTOR, helm::MANAGER).await?;
    let drifted = drifted(observer, recorded, listed).await?;
    try_join_all(wanted.chain(unwanted).map(|(id, spec)| one(observer, id, spec, &drifted))).await
}

async fn drifted(
    observer: &Observer<'_>,
    recorded: Vec<&Applied>,
    listed: HashMap<ObjectId, Value>,
) -> Result<HashSet<ObjectId>> {
    let unlisted = recorded.iter().filter(|applied| !listed.contains_key(&applied.id));
    let fetched =
        observer.survey.fetch(unlisted.map(|applied| (&applied.id, applied.version.as_str())).collect()).await?;
    let expiring: HashSet<_> = observer.staying().filter(|spec| spec.expires()).map(|spec| &spec.id).collect();
    let (mut drifted, mut scaled) = (HashSet::new(), Vec::new());
    for applied in recorded {
        let seen = fetched.get(&applied.id);
        match listed.get(&applied.id).or(seen.and_then(Seen::object)) {
            None if matches!(seen, Some(Seen::Unreadable)) || expiring.contains(&applied.id) => {}
            Some(object) if is_intact(applied, object, helm::MANAGER) => {
                let holds = managed::holds(&managed::fields_of(object, helm::MANAGER), &Path::replicas());
                scaled.extend((applied.replicas.is_some() && !holds).then_some(&applied.id));
            }
            _ => drop(drifted.insert(applied.id.clone())),
        }
    }
    let autoscaled = observer.autoscaled(scaled.iter().copied()).await?;
    drifted.extend(scaled.into_iter().filter(|id| !autoscaled.contains(id)).cloned());
    Ok(drifted)
}

async fn one(
    observer: &Observer<'_>,
    id: &ReleaseId,
    spec: Option<&ReleaseSpec>,
    drifted: &HashSet<ObjectId>,
) -> Result<Sighting> {
    let (survey, row) = (&observer.survey, observer.row(&id.key()));
    let mut live = Live::new(id, row);
    live.revisions = survey.noting_refusal("Helm's record of releases", history::revisions(&survey.api, id).await)?;
    // After an upgrade of ours that failed, the difference from the record may be our own doing.
    if live.state() == Some(State::Ready) {
        live.drifted = live.members.iter().filter(|id| drifted.contains(id)).cloned().collect();
    }
    if spec.is_none_or(|spec| !live.is_settled(&spec.inputs)) {
        look_closer(observer, &mut live, spec).await?;
    }

    let manifest = &observer.scope.owner().manifest;
    let annotated =
        live.seen.values().filter_map(Seen::object).any(|object| ReleaseId::of(object).as_ref() == Some(id));
    let exists = if live.revisions.is_some() { live.last().is_some() } else { annotated };
    let claim = match (live.last().and_then(|last| last.owner.as_ref()), live.state()) {
        _ if spec.is_none() => Claim::Ours,
        (Some(other), _) if other != manifest => Claim::Other(format!("the manifest `{other}`")),
        (Some(_), _) | (None, Some(State::Pending | State::Ready)) => Claim::Ours,
        (None, Some(State::Foreign)) if live.revisions.is_none() => Claim::Nobody,
        (None, _) if exists => Claim::Nobody,
        (None, _) => Claim::Ours,
    };
    let address = row.map(Row::address).or(spec.map(|spec| spec.inputs.group.address.clone())).unwrap_or_default();
    let live = workloads::Live::Release(Box::new(live));
    Ok(Found { wave: row.map_or(0, Row::wave), ..Found::new(id.key(), address, claim, live) })
}

async fn look_closer(observer: &Observer<'_>, live: &mut Live, spec: Option<&ReleaseSpec>) -> Result<()> {
    let (api, catalog) = (&observer.survey.api, &observer.scope.context.workloads.catalog);
    if let Some(revisions) = live.revisions.as_deref().filter(|_| !live.is_at_our_revision()) {
        let objects = stored_objects(api, revisions).await?;
        let members = objects.iter().filter_map(|object| Some(identify(object, &live.id, catalog)?.0));
        if let Some(failed) = revisions.last().filter(|last| last.status == "failed") {
            let why = text(&failed.read(api).await?["info"]["description"]).to_owned();
            live.failure = Some(redact::message(&why, objects.iter().flat_map(redact::secret_values)));
        }
        live.members = members.unique().collect();
    }
    if let Some(spec) = spec {
        live.preview = Some(preview::of(spec).await?);
    }
    let rendered =
        live.preview.iter().flat_map(|preview| &preview.members).map(|it| (&it.spec.id, it.spec.version.as_str()));
    let all: Vec<_> = rendered.chain(live.members.iter().map(|id| (id, ""))).unique_by(|(id, _)| *id).collect();
    let autoscaled = observer.autoscaled(all.iter().map(|(id, _)| *id));
    (live.seen, live.autoscaled) = futures::try_join!(observer.survey.fetch(all.clone()), autoscaled)?;

    let here: HashSet<_> = spec.into_iter().flat_map(|spec| &spec.members).map(|member| &member.id).collect();
    let leaving: HashSet<_> = live.members.iter().filter(|id| !here.contains(id)).collect();
    live.wanted_elsewhere = observer.staying().filter(|it| leaving.contains(&it.id)).map(|it| it.id.clone()).collect();
    if leaving.iter().any(|id| id.is_precious()) {
        live.users = observer.users().into_iter().map(|(holder, user)| (holder, user.clone())).collect();
    }
    Ok(())
}

/// The objects that Helm takes the release to have.
pub async fn stored_objects(api: &Api, revisions: &[Revision]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for revision in history::in_effect(revisions) {
        objects.extend(Rendering::parse("the release", text(&revision.read(api).await?["manifest"]))?.objects);
    }
    Ok(objects)
}

/// With its version. `None` if the cluster has no such kind, and so no such object.
pub fn identify(object: &Value, release: &ReleaseId, catalog: &Catalog) -> Option<(ObjectId, String)> {
    let (id, version) = ObjectId::of(object).ok()?;
    let namespaced = catalog.find(&id.group, &id.kind)?.namespaced;
    Some((id.scoped(namespaced, Some(&release.namespace)), version))
}
