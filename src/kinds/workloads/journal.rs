//! What the writes of entries with `onFailure: rollback` have found, so that it can be put back.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::model::workloads::{Group, ObjectId, Path, ReleaseId, Row};

/// By the entry's address.
#[derive(Default)]
pub struct Journal(pub RefCell<BTreeMap<String, Rollout>>);

pub struct Rollout {
    pub group: Group,
    pub has_failed: bool,
    /// Each with its row.
    pub objects: Vec<(Before, Option<Row>)>,
    pub release: Option<ReleaseBefore>,
}

impl Journal {
    pub fn note_object(&self, group: &Group, before: Before, row: Option<Row>) {
        self.with(group, |rollout| rollout.objects.push((before, row)));
    }

    pub fn note_release(&self, group: &Group, before: ReleaseBefore) {
        self.with(group, |rollout| rollout.release = Some(before));
    }

    pub fn note_failure(&self, group: &Group) {
        self.with(group, |rollout| rollout.has_failed = true);
    }

    fn with(&self, group: &Group, change: impl FnOnce(&mut Rollout)) {
        let new = || Rollout { group: group.clone(), has_failed: false, objects: Vec::new(), release: None };
        change(self.0.borrow_mut().entry(group.address.clone()).or_insert_with(new));
    }
}

/// It has no `Debug`, as it may be a Secret.
pub struct Before {
    pub id: ObjectId,
    pub live: Option<Value>,
    pub version: String,
    pub group: Group,
    pub manager: String,
    /// These are someone else's, who may have changed them since.
    pub ignored: Vec<Path>,
}

pub struct ReleaseBefore {
    pub id: ReleaseId,
    pub row: Option<Row>,
    /// Helm's record of the revision that was deployed.
    pub deployed: Option<Value>,
    /// With those that the rollout adds or deletes.
    pub members: Vec<Before>,
    /// Those that the rollout runs.
    pub hooks: Vec<ObjectId>,
}
