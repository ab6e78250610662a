//! Looks at releases: Helm's record if the role may read it, and each release's objects.

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use itertools::Itertools;
use serde_json::Value;

use super::{Live, record};
use crate::engine::Found;
use crate::error::Result;
use crate::kinds::workloads;
use crate::kinds::workloads::object::is_intact;
use crate::kinds::workloads::observer::Observer;
use crate::kinds::workloads::survey::Seen;
use crate::kubernetes::helm::preview::Previewer;
use crate::kubernetes::helm::{self, Archive, history};
use crate::kubernetes::{is_terminating, managed, redact, text};
use crate::model::workloads::{
    Applied, Hook, IgnoreRule, ObjectId, ObjectSpec, Operation, Path, Preview, RecordedHook, ReleaseId, ReleaseSpec,
    Rendered, Row, State, UNKNOWN, WorkloadSpec, digest,
};
use crate::model::{Claim, Resource};

fn releases(wanted: &[Resource<WorkloadSpec>]) -> impl Iterator<Item = &ReleaseSpec> {
    wanted.iter().filter_map(|it| if let WorkloadSpec::Release(spec) = &it.spec { Some(&**spec) } else { None })
}

pub fn without_cluster(wanted: &[Resource<WorkloadSpec>]) -> Vec<Found<workloads::Live>> {
    let look = |spec: &ReleaseSpec| {
        let id = &spec.inputs.id;
        let live = Live { preview: spec.preview.clone(), revisions: Some(Vec::new()), ..Live::new(id, None) };
        Found::new(id.key(), &spec.inputs.group.address, Claim::Ours, workloads::Live::Release(Box::new(live)))
    };
    releases(wanted).map(look).collect()
}

pub async fn observe(observer: &Observer<'_>) -> Result<Vec<Found<workloads::Live>>> {
    let wanted = releases(observer.wanted).map(|spec| (&spec.inputs.id, Some(spec)));
    let unwanted = observer.unwanted.iter().filter_map(|(_, row)| Some((&row.release()?.id, None)));
    let mut recorded = Vec::new();
    for id in releases(observer.wanted).map(|spec| &spec.inputs.id) {
        recorded.extend(observer.row(&id.key()).into_iter().flat_map(Row::objects).map(|applied| (id, applied)));
    }
    let listed = observer
        .survey
        .labelled(recorded.iter().map(|(_, it)| &it.id).collect(), helm::SELECTOR, helm::MANAGER)
        .await?;
    let drifted = drifted(observer, recorded, listed).await?;
    try_join_all(wanted.chain(unwanted).map(|(id, spec)| one(observer, id, spec, &drifted))).await
}

/// By release, since one that an object has moved out of has a stale record of it until its own upgrade.
type Drifted<'a> = HashSet<(&'a ReleaseId, &'a ObjectId)>;

async fn drifted<'a>(
    observer: &Observer<'_>,
    recorded: Vec<(&'a ReleaseId, &'a Applied)>,
    listed: HashMap<ObjectId, Value>,
) -> Result<Drifted<'a>> {
    let unlisted = recorded.iter().map(|(_, applied)| applied).filter(|applied| !listed.contains_key(&applied.id));
    let fetched =
        observer.survey.fetch(unlisted.map(|applied| (&applied.id, applied.version.as_str())).collect()).await?;
    let (mut drifted, mut scaled) = (HashSet::new(), Vec::new());
    for (release, applied) in recorded {
        let seen = fetched.get(&applied.id);
        match listed.get(&applied.id).or(seen.and_then(Seen::object)) {
            None if matches!(seen, Some(Seen::Unreadable)) || applied.expires => {}
            Some(object) if applied.expires && is_terminating(object) => {}
            Some(object) if is_intact(applied, object, helm::MANAGER) => {
                let holds = managed::holds(&managed::fields_of(object, helm::MANAGER), &Path::replicas());
                scaled.extend((applied.replicas.is_some() && !holds).then_some((release, &applied.id)));
            }
            _ => drop(drifted.insert((release, &applied.id))),
        }
    }
    let autoscaled = observer.autoscaled(scaled.iter().map(|(_, id)| *id)).await?;
    drifted.extend(scaled.into_iter().filter(|(_, id)| !autoscaled.contains(id)));
    Ok(drifted)
}

async fn one(
    observer: &Observer<'_>,
    id: &ReleaseId,
    spec: Option<&ReleaseSpec>,
    drifted: &Drifted<'_>,
) -> Result<Found<workloads::Live>> {
    let (survey, row) = (&observer.survey, observer.row(&id.key()));
    let mut live = Live::new(id, row);
    live.revisions = history::readable_revisions(&survey.api, id).await?;
    if live.revisions.is_none() {
        survey.note_unreadable("Helm's record of releases");
    }
    // After an upgrade of ours that failed, the difference from the record may be our own doing.
    if live.state() == Some(State::Ready) {
        live.drifted = live.members.iter().filter(|member| drifted.contains(&(id, *member))).cloned().collect();
    }
    if spec.is_none_or(|spec| !live.is_settled(&spec.inputs)) {
        look_closer(observer, &mut live, spec).await?;
    }

    let manifest = observer.manifest();
    let exists = if live.revisions.is_some() { live.last().is_some() } else { has_marked_objects(&live) };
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

fn has_marked_objects(live: &Live) -> bool {
    live.seen.values().filter_map(Seen::object).any(|object| ReleaseId::of(object).as_ref() == Some(&live.id))
}

async fn look_closer(observer: &Observer<'_>, live: &mut Live, spec: Option<&ReleaseSpec>) -> Result<()> {
    // Version 0.1.0 has recorded no hooks, which an uninstall must show.
    if !live.is_at_our_revision() || spec.is_none() {
        read_helms_record(observer, live).await?;
    }
    let operation = history::next_operation(live.revisions.as_deref(), live.row.as_ref());
    fetch(observer, live, spec, operation).await?;
    // Only its objects tell such a role that the release is there.
    if live.revisions.is_none() && live.row.is_none() && has_marked_objects(live) {
        fetch(observer, live, spec, Operation::UpgradeToUnknown).await?;
    }

    let members = live.preview.iter().flat_map(Preview::members).map(|member| &member.spec).collect_vec();
    // Nor has it recorded which Jobs delete themselves.
    let gone = members.iter().filter(|spec| spec.expires() && live.seen(&spec.id).object().is_none());
    let expired: HashSet<_> = gone.map(|spec| &spec.id).collect();
    live.drifted.retain(|id| !expired.contains(id));
    let there = members.iter().copied().filter(|spec| live.seen(&spec.id).object().is_some());
    let is_new =
        |spec: &&ObjectSpec| live.applied(&spec.id).is_none_or(|applied| applied.digest != digest(spec.body()));
    let differing = there.filter(|spec| is_new(spec) || !live.is_untouched(&spec.id));
    let unknown = members.iter().map(|spec| &spec.id).filter(|id| live.applied(id).is_none());
    let unknown = unknown.filter(|id| matches!(live.seen(id), Seen::Unreadable));
    let (schemas, certificates, autoscaled) = futures::join!(
        observer.schemas(differing.collect()),
        observer.certificates_in(unknown.collect()),
        observer.autoscaled(members.iter().map(|spec| &spec.id)),
    );
    (live.schemas, live.certificates, live.autoscaled) = (schemas, certificates?.into_keys().collect(), autoscaled?);

    let here: HashSet<_> =
        members.iter().map(|spec| &spec.id).chain(spec.into_iter().flat_map(|it| &it.members)).collect();
    let elsewhere: HashSet<_> = observer.staying().filter(|id| !here.contains(id)).collect();
    live.wanted_elsewhere = live.members.iter().filter(|id| elsewhere.contains(id)).cloned().collect();
    live.drifted.retain(|id| !elsewhere.contains(id));
    let leaving = live.members.iter().filter(|id| !members.iter().any(|spec| spec.id == **id));
    let hooks = live.preview.iter().flat_map(Preview::running_hooks).map(Rendered::id);
    for id in leaving.chain(hooks).chain(live.hooks.iter().map(|hook| &hook.id)) {
        live.users.extend(observer.user_of(id).await?.map(|user| (id.clone(), user)));
    }
    Ok(())
}

async fn read_helms_record(observer: &Observer<'_>, live: &mut Live) -> Result<()> {
    let (api, Some(revisions)) = (&observer.survey.api, &live.revisions) else { return Ok(()) };
    let stored = record::objects(api, &live.id, revisions, &observer.context.workloads.catalog).await?;
    if let Some(failed) = revisions.last().filter(|last| last.status == "failed") {
        let why = text(&failed.read(api).await?["info"]["description"]).to_owned();
        live.failure = Some(redact::message(&why, stored.iter().flat_map(|it| redact::secret_values(&it.object))));
    }
    for record::Stored { id, version, object } in stored {
        match Hook::of(&object) {
            None if !live.members.contains(&id) => live.members.push(id),
            Some(hook) if hook.runs_in("delete") && !live.hooks.iter().any(|known| known.id == id) => {
                live.hooks.push(RecordedHook { id, version, hook, body: Value::Null, hidden: vec![Path::default()] });
            }
            _ => {}
        }
    }
    Ok(())
}

/// Renders the chart, unless that has been done for this operation, and fetches all that the release has or will have.
async fn fetch(
    observer: &Observer<'_>,
    live: &mut Live,
    spec: Option<&ReleaseSpec>,
    operation: Operation,
) -> Result<()> {
    if let Some(release) = spec {
        let mut preview = match release.preview.as_ref().filter(|preview| preview.operation == operation) {
            Some(preview) => preview.clone(),
            None => {
                let (archive, api) =
                    (&Archive::unpack(helm::packed(&release.package).await?)?, Some(&observer.survey.api));
                let previewed =
                    Previewer { release, archive, api, operation, recorded: live.recorded() }.preview().await;
                previewed.map_err(|error| error.about(&release.inputs.group.address))?
            }
        };
        for member in preview.objects.iter_mut().filter(|object| object.is_member()) {
            member.spec = IgnoreRule::apply_all(&release.rules, member.spec.clone());
        }
        live.preview = Some(preview);
    }
    let rendered = live.preview.iter().flat_map(|preview| &preview.objects).filter(|it| !it.has_unknown_name());
    let rendered = rendered.map(|it| (it.id(), it.spec.version.as_str()));
    let hooks = live.hooks.iter().map(|hook| &hook.id).filter(|id| id.name != UNKNOWN);
    let all = rendered.chain(live.members.iter().chain(hooks).map(|id| (id, ""))).unique_by(|(id, _)| *id);
    live.seen = observer.survey.fetch(all.collect()).await?;
    Ok(())
}
