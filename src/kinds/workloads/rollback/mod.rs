//! `onFailure: rollback`. Each write of such an entry notes what it is about to change, and if the entry fails, all
//! that is put back.
//!
//! Rows are pending until their objects are back, so a kill in between leaves an unfinished apply like any other.

mod object;
mod release;

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};
use itertools::Itertools;
use serde_json::Value;

use self::object::Restored;
use super::journal::{Before, Rollout};
use super::session::Session;
use crate::engine::{Run, Undone};
use crate::error::{Error, Problem, Result};
use crate::kubernetes::uid;
use crate::model::workloads::{ObjectId, Record, Row, State};

pub async fn roll_back(session: &Session, run: &Run<'_>) -> Undone {
    let mut undone = Undone::default();
    for rollout in session.journal.0.take().into_values() {
        if !rollout.has_failed || rollout.objects.is_empty() && rollout.release.is_none() {
            continue;
        }
        let address = &rollout.group.address;
        run.note(&format!("{address} has failed, and is put back as it was"));
        session.restart_clock(&rollout.group);
        undone.problems.extend(match rollout.put_back(session, &mut undone.addresses, run).await {
            Ok(outcomes) => vec![rollout.report(&outcomes)],
            Err(error) => error.about(format!("the rollback of {address} has failed too")).into_problems(),
        });
    }
    undone
}

impl Rollout {
    fn befores(&self) -> impl Iterator<Item = &Before> {
        let members = self.release.iter().flat_map(|release| &release.members);
        self.objects.iter().map(|(before, _)| before).chain(members)
    }

    /// Tells of the rollback, and of each object that it could not give back.
    fn report(&self, outcomes: &BTreeMap<ObjectId, Restored>) -> Problem {
        let mut message = format!("{} was rolled back: it is as it was before this apply", self.group.address);
        let staying =
            outcomes.iter().filter(|(_, outcome)| matches!(outcome, Restored::Stays)).map(|(id, _)| id).join(", ");
        if !staying.is_empty() {
            message = format!("{message}, but for {staying}");
        }
        let mut lines = vec![message];
        for before in self.befores() {
            if let (Some(was), Restored::Back(now)) = (&before.live, &outcomes[&before.id])
                && uid(was) != uid(now)
            {
                lines.push(format!("  {} had been deleted, and is a new object with the earlier fields", before.id));
            }
        }
        for hook in self.release.iter().flat_map(|release| &release.hooks) {
            lines.push(format!("  {hook} is a hook: if it has run, that is not undone"));
        }
        Problem::new(lines.join("\n")).help("the manifest still asks for the change: mend it, or revert it")
    }

    async fn put_back(
        &self,
        session: &Session,
        undone: &mut BTreeSet<String>,
        run: &Run<'_>,
    ) -> Result<BTreeMap<ObjectId, Restored>> {
        let inventory = &session.inventory;
        let unsettled = self.objects.iter().filter(|(before, _)| !before.id.is_precious()).filter_map(|(before, _)| {
            let row = inventory.row(&before.id.key()).filter(|row| row.state == State::Ready)?;
            Some((before.id.key(), Row { state: State::Pending, ..row }))
        });
        try_join_all(unsettled.map(async |(key, row)| inventory.commit(&key, Some(row)).await)).await?;

        let mut outcomes = BTreeMap::new();
        // What pods read goes back before the pods do, and what is new goes once nothing uses it.
        let order = |before: &&Before| (before.live.is_none(), before.id.rank());
        for (_, wave) in &self.befores().sorted_by_key(order).chunk_by(order) {
            let restore = async |before: &Before| {
                let restored = Box::pin(before.restore(session, run)).await;
                restored.map(|restored| (before.id.clone(), restored)).map_err(|error| error.about(&before.id))
            };
            outcomes.extend(Error::collect(join_all(wave.map(restore)).await)?);
        }

        for (id, outcome) in &outcomes {
            let Restored::Back(object) = outcome else { continue };
            let Some(path) = session.path(id, version_of(object)).await? else { continue };
            let ready = session.await_ready(id, &path, object.clone(), &self.group, run).await;
            ready.map_err(|error| error.about(format!("{id} is back, and is not ready")))?;
        }
        for (id, outcome) in &outcomes {
            if !matches!(outcome, Restored::Stays) {
                undone.insert(self.group.address_of(id));
            }
        }
        // By a foreign row, the next plan learns of an object that this one could not see.
        let is_foreign =
            |before: &Before| inventory.row(&before.id.key()).is_some_and(|row| row.state == State::Foreign);
        let rows =
            self.objects.iter().filter(|(it, _)| !matches!(outcomes[&it.id], Restored::Stays) && !is_foreign(it));
        let commit = async |(before, row): &(Before, Option<Row>)| {
            let mut row = row.clone();
            if let Some(Row { record: Record::Object(applied), .. }) = &mut row {
                before.follow(applied, &outcomes[&before.id]);
            }
            inventory.commit(&before.id.key(), row).await
        };
        try_join_all(rows.map(commit)).await?;
        if let Some(release) = &self.release {
            release.record(session, &self.group, &outcomes).await?;
            undone.insert(self.group.address.clone());
        }
        Ok(outcomes)
    }
}

fn version_of(object: &Value) -> &str {
    object["apiVersion"].as_str().and_then(|version| version.rsplit('/').next()).unwrap_or_default()
}
