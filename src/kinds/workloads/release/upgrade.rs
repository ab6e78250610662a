//! Installs or upgrades a release within what was planned, and keeps its mirror in the inventory up to date.

use std::collections::{HashMap, HashSet};

use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use serde_json::Value;

use super::inspection::{Actual, Inspection, Setting};
use super::trouble::{self, messages};
use super::{Upgrade, hooks, record};
use crate::engine::Run;
use crate::error::{Error, Result};
use crate::kinds::workloads::addons;
use crate::kinds::workloads::journal::{Before, ReleaseBefore};
use crate::kinds::workloads::session::Session;
use crate::kubernetes::helm::history::{self, Revision};
use crate::kubernetes::helm::rendering::Document;
use crate::kubernetes::helm::{self, Helm, post_renderer};
use crate::kubernetes::tool::Complaint;
use crate::kubernetes::{is_terminating, managed, redact, steady, uid};
use crate::model::workloads::{
    Applied, Catalog, Inputs, ObjectId, Path, Record, ReleaseSpec, Released, Rendered, Row, State,
};

const LONGEST_FAILURE: usize = 1500;

pub async fn upgrade(session: &Session, call: &Upgrade, run: &Run<'_>) -> Result<()> {
    let id = &call.inputs.id;
    let spec = session.context().workloads.release(id).filter(|spec| spec.inputs.chart == call.inputs.chart);
    let spec = spec.ok_or_else(|| Error::new("the chart that was planned is not at hand").help("plan again"))?;
    let previous = session.inventory.row(&id.key());
    let record = previous.as_ref().and_then(Row::release).cloned();
    let record = record.unwrap_or_else(|| Released::nothing(id, call.inputs.group.timeout));
    let (revisions, catalog) = (record::recovered(session, &record).await?, session.fresh_catalog().await?);
    let state = previous.map(|row| row.state);
    let mut upgrading = Upgrading { session, call, spec, revisions, catalog, record, state, secrets: Vec::new(), run };
    let Err(error) = upgrading.run().await else { return Ok(()) };

    session.journal.note_failure(&call.inputs.group);
    let error = error.reworded(|message| redact::without(message.to_owned(), upgrading.secrets.iter().cloned()));
    if let Some(state) = upgrading.state {
        upgrading.record.failure = Some(messages(&error).chars().take(LONGEST_FAILURE).collect());
        upgrading.commit(state).await?;
    }
    Err(error)
}

struct Upgrading<'a> {
    session: &'a Session,
    call: &'a Upgrade,
    spec: &'a ReleaseSpec,
    revisions: Vec<Revision>,
    catalog: Catalog,
    record: Released,
    /// What a failure leaves the row as. `None` while there need be no row.
    state: Option<State>,
    /// To be kept out of errors.
    secrets: Vec<String>,
    run: &'a Run<'a>,
}

impl<'a> Upgrading<'a> {
    async fn run(&mut self) -> Result<()> {
        let inspection = self.inspect().await?;
        let replaced = inspection.rehearse().await?;
        if self.call.inputs.group.rolls_back {
            self.note_for_rollback(&inspection).await?;
        }
        self.write_ahead(&inspection).await?;
        let prepared = self.make_way(&inspection, &replaced).await?;
        if let Err(error) = self.run_helm(&inspection, &prepared).await {
            self.note_what_is_left(&inspection).await;
            return Err(error);
        }
        let (session, inputs) = (self.session, &self.call.inputs);
        session.fresh_catalog().await?;
        let members = try_join_all(inspection.members().map(|member| self.settle(&inspection, member))).await?;
        inspection.leaving.see_through(session, &inputs.group, self.run).await?;
        self.record = Released {
            revision: history::latest(&history::revisions(&session.api, &inputs.id).await?),
            chart: inputs.chart.clone(),
            values: inputs.values_digest(),
            ignored: inputs.ignored.clone(),
            directory: self.spec.package.directory.as_ref().map(|directory| directory.digest.clone()),
            members,
            hooks: std::mem::take(&mut self.record.hooks),
            looked_up: std::mem::take(&mut self.record.looked_up),
            ..Released::nothing(&inputs.id, inputs.group.timeout)
        };
        self.commit(State::Ready).await?;
        // An object that has come from elsewhere needs its own row no more.
        let keys = self.record.members.iter().map(|member| member.id.key());
        let passed_on =
            keys.filter(|key| session.inventory.row(key).is_some_and(|row| row.state == State::Pending)).collect_vec();
        try_join_all(passed_on.iter().map(|key| session.inventory.commit(key, None))).await.map(drop)
    }

    async fn commit(&self, state: State) -> Result<()> {
        let row = Row::new(&self.call.inputs.group, state, Record::Release(self.record.clone()));
        self.session.inventory.commit(&self.record.id.key(), Some(row)).await
    }

    /// Fails unless Helm would do just what the plan has shown.
    async fn inspect(&mut self) -> Result<Inspection<'a>> {
        let (session, call, id) = (self.session, self.call, &self.call.inputs.id);
        let latest = history::latest(&self.revisions);
        let is_ours = matches!(self.state, Some(State::Ready | State::Pending));
        let is_unowned = !is_ours && latest > 0 && self.revisions.last().is_some_and(|last| last.owner.is_none());
        self.record.latest = Some(latest);
        self.read_lookups().await?;
        let stored = record::objects(&session.api, id, &self.revisions, &self.catalog).await?;
        self.secrets.extend(stored.iter().flat_map(|it| redact::secret_values(&it.object)));
        let (spec, catalog, recorded) = (self.spec, &self.catalog, &self.record);
        let setting = Setting { spec, catalog, revision: latest + 1, recorded, stored: &stored };
        let inspection = Inspection::new(session, call, setting, self.run).await?;
        self.secrets.extend(inspection.secrets());

        let mut objections = inspection.objections(&mut self.record)?;
        if is_unowned && !call.adopts {
            objections.insert(0, format!("the release {id} is already there, and this manifest did not make it"));
        }
        if objections.is_empty() {
            return Ok(inspection);
        }
        if !is_ours {
            self.state = Some(if is_unowned { State::Foreign } else { State::Pending });
        }
        Err(Error::new(format!(
            "Helm would not do what the plan shows, so it was not started: {}",
            objections.join("; ")
        ))
        .help("plan again: the new plan shows it, and adopts what is there"))
    }

    /// Notes which of the objects that the plan could not look up are there, and their values.
    async fn read_lookups(&mut self) -> Result<()> {
        self.record.looked_up.clear();
        for id in &self.call.preview.unread {
            let Some(served) = self.catalog.find(&id.group, &id.kind) else { continue };
            let found = if id.name.is_empty() {
                self.session.api.list(&served.collection("", id.namespace.as_deref()), &[]).await.unwrap_or_default()
            } else {
                Vec::from_iter(self.session.api.get(&served.path("", id)).await.unwrap_or_default())
            };
            self.record.looked_up.extend((!found.is_empty()).then(|| id.clone()));
            self.secrets.extend(found.iter().flat_map(redact::secret_values));
        }
        Ok(())
    }

    async fn note_for_rollback(&self, inspection: &Inspection<'_>) -> Result<()> {
        let (session, Inputs { id, group, .. }) = (self.session, &self.call.inputs);
        let deployed = match history::in_effect(&self.revisions).find(|revision| revision.status == "deployed") {
            Some(revision) => Some(revision.read(&session.api).await?),
            None => None,
        };
        let written = inspection.members().map(|member| Before::of(&inspection.write(member, ""), member.live.clone()));
        let doomed = inspection.leaving.doomed.iter();
        let doomed =
            doomed.map(|it| Before::unwritten(&it.id, &it.version, group, helm::MANAGER, Some(it.object.clone())));
        let (row, members) = (session.inventory.row(&id.key()), written.chain(doomed).collect());
        let hooks = inspection.running_hooks().map(|hook| hook.rendered.id().clone()).collect();
        session.journal.note_release(group, ReleaseBefore { id: id.clone(), row, deployed, members, hooks });
        Ok(())
    }

    /// Records all that Helm may make, so that nothing is lost if we are stopped.
    async fn write_ahead(&mut self, inspection: &Inspection<'_>) -> Result<()> {
        let record = &mut self.record;
        for Actual { rendered, planned, live, .. } in inspection.members() {
            let (id, version) = (rendered.id(), &rendered.spec.version);
            if record.member(id).is_none() {
                record.members.push(Applied::nothing(id, version));
            }
            for applied in record.members.iter_mut().filter(|applied| applied.id == *id) {
                if planned.is_none_or(|planned| planned.digest() != applied.digest) {
                    applied.digest.clear();
                }
                applied.uid = live.as_ref().map(|live| uid(live).to_owned());
                applied.hidden =
                    applied.hidden.iter().cloned().chain(hidden(planned.as_ref().copied())).unique().collect();
                let holders = live.iter().flat_map(|live| addons::holders(self.session.context(), live));
                applied.addons = applied.addons.iter().cloned().chain(holders).unique().collect();
            }
        }
        // Helm deletes these before it waits, so they may be gone though it fails.
        for applied in record.members.iter_mut().filter(|applied| inspection.leaving.dooms(&applied.id)) {
            applied.digest.clear();
        }
        record.hooks = hooks::to_record(&self.call.preview);
        record.attempt = Some(self.revisions.last().map_or(0, |last| last.number) + 1);
        (record.latest, record.failure) = (None, None);
        self.state = Some(State::Pending);
        self.commit(State::Pending).await
    }

    /// Does what must precede Helm's writes. Returns what it is to write.
    async fn make_way(&self, inspection: &Inspection<'_>, replaced: &HashSet<&ObjectId>) -> Result<String> {
        let (session, run) = (self.session, self.run);
        let versions: HashMap<_, _> =
            inspection.members().map(|it| (it.rendered.id(), &it.rendered.spec.version)).collect();
        let may_handle =
            |it: &record::Stored| versions.get(&it.id) == Some(&&it.version) || inspection.leaving.dooms(&it.id);
        record::trim(session, &self.record.id, &self.revisions, &self.catalog, may_handle).await?;

        let body = async |object: &Actual<'_>| {
            let write = inspection.write(object, object.path.as_deref().unwrap_or_default());
            let live = match object.live.as_ref().filter(|_| object.rendered.is_member() && object.path.is_some()) {
                Some(live) if is_terminating(live) || replaced.contains(object.rendered.id()) => {
                    session.delete(object.rendered.id(), write.path, uid(live), run).await?;
                    None
                }
                Some(live) if write.needs_way(live) => write.make_way(run).await?,
                live => live.cloned(),
            };
            Ok::<_, Error>(Document { source: object.rendered.source.clone(), object: write.body(live.as_ref()) })
        };
        let bodies =
            inspection.objects.iter().map(async |it| body(it).await.map_err(|error| error.about(it.rendered.id())));
        Ok(post_renderer::manifest(try_join_all(bodies).await?.into_iter().chain(inspection.idle.iter().cloned())))
    }

    async fn run_helm(&self, inspection: &Inspection<'_>, prepared: &str) -> Result<()> {
        let (session, inputs, run) = (self.session, &self.call.inputs, self.run);
        let members = inspection.members().map(|member| &member.rendered.spec).collect_vec();
        let stop = async {
            tokio::select! {
                error = run.interrupt.raised() => messages(&error),
                why = trouble::watch(session, &members, &inputs.group, run) => why,
            }
        };
        run.interrupt.check()?;
        let helm = Helm::new()?;
        let command = helm.upgrade(inputs, helm::packed(&self.spec.package).await?, session.manifest(), prepared)?;
        match helm.change(command, &session.scope.kubernetes, &inputs.group, run.interrupt, stop).await? {
            Ok(_) => Ok(()),
            Err(Complaint(said)) => {
                let hooks = inspection.running_hooks().map(|hook| &hook.rendered.spec);
                Err(trouble::explain(session, hooks.chain(members.iter().copied()), &said).await)
            }
        }
    }

    /// After a failure, for a plan that may not read it. Whatever cannot be read now stays as it was written ahead.
    async fn note_what_is_left(&mut self, inspection: &Inspection<'_>) {
        let session = self.session;
        if let Ok(revisions) = history::revisions(&session.api, &self.record.id).await {
            self.record.latest = Some(history::latest(&revisions));
        }
        let new = inspection.members().filter(|member| member.live.is_none()).map(|member| &member.rendered.spec);
        let made = join_all(new.map(async |spec| Some((&spec.id, session.read(&spec.id, &spec.version).await.ok()??))));
        let made: HashMap<_, _> = made.await.into_iter().flatten().collect();
        for applied in &mut self.record.members {
            applied.uid = made.get(&applied.id).map(|object| uid(object).to_owned()).or(applied.uid.take());
        }
        for doomed in &inspection.leaving.doomed {
            if let Ok(None) = session.read(&doomed.id, &doomed.version).await {
                self.record.members.retain(|applied| applied.id != doomed.id);
            }
        }
    }

    /// Does what must follow Helm's write of an object, and returns its record.
    async fn settle(&self, inspection: &Inspection<'_>, member: &Actual<'_>) -> Result<Applied> {
        let (session, group, spec) = (self.session, &self.call.inputs.group, &member.rendered.spec);
        let (id, expires) = (&spec.id, spec.expires());
        let path = session.path(id, &spec.version).await?.unwrap_or_default();
        let object: Option<Value> = if path.is_empty() { None } else { session.api.get(&path).await? };
        let Some(object) = object else { return Ok(Applied { expires, ..Applied::nothing(id, &spec.version) }) };
        let write = inspection.write(member, &path);
        let (is_finished, generation) =
            (write.finish(object.clone(), self.run).await, &object["metadata"]["generation"]);
        let finished = is_finished.map_err(|error| error.about(id))?;
        let scales = id.is_scalable() && !spec.ignored(false).contains(&Path::replicas());
        let holds = managed::holds(&managed::fields_of(&finished, helm::MANAGER), &Path::replicas());
        let applied = Applied {
            digest: member.planned.map(|planned| planned.digest()).unwrap_or_default(),
            replicas: finished["spec"]["replicas"].as_i64().filter(|_| scales && holds),
            hidden: hidden(member.planned),
            keep: helm::is_kept(&finished),
            expires,
            addons: self.record.member(id).map(|applied| applied.addons.clone()).unwrap_or_default(),
            ..write.record(&finished)
        };
        // Helm takes a Service to be ready before its load balancer is, and a pod the moment that it starts.
        let is_in_doubt = id.is("Service") || steady::applies_to(id, &finished);
        if group.wait && (is_in_doubt || finished["metadata"]["generation"] != *generation) {
            session.await_ready(id, &path, finished, group, self.run).await.map_err(|error| error.about(id))?;
        }
        Ok(applied)
    }
}

/// All of a Secret is hidden anyway.
fn hidden(planned: Option<&Rendered>) -> Vec<Path> {
    planned
        .filter(|it| !it.id().is("Secret"))
        .map(|it| [it.unknown.as_slice(), &it.copied].concat())
        .unwrap_or_default()
}
