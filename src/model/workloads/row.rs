//! A row of the inventory. Its JSON is stored in clusters, so every later release must read it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Group, ObjectId, ObjectSpec, Parameter, Rank};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The start of its address, and that entry's position.
    pub group: String,
    pub position: u32,
    pub state: State,
    pub record: Record,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Written ahead of a change that has not been seen to end well.
    Pending,
    Ready,
    /// A creation found it there already. It is not ours, and a plan that may not read it learns of it from here.
    Foreign,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Record {
    Object(Applied),
}

/// An object as we last applied it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub id: ObjectId,
    pub version: String,
    /// `None` until it is known to exist.
    pub uid: Option<String>,
    /// Of what we sent, and of our entry in `managedFields`. Both leave out ignored fields and `spec.replicas`.
    pub digest: String,
    pub managed: String,
    /// Kept apart, since it is an autoscaler's for as long as there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    /// Of the immutable fields, for a plan that may not read the object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fixed: Option<String>,
    /// It had `immutable: true`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub frozen: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, Parameter>,
}

impl Applied {
    pub fn nothing(id: &ObjectId, version: &str) -> Self {
        Self {
            id: id.clone(),
            version: version.to_owned(),
            uid: None,
            digest: String::new(),
            managed: String::new(),
            replicas: None,
            fixed: None,
            frozen: false,
            parameters: BTreeMap::new(),
        }
    }
}

impl Row {
    pub fn new(group: &Group, state: State, record: Record) -> Self {
        Self { group: group.address.clone(), position: group.position, state, record }
    }

    pub fn object(&self) -> Option<&Applied> {
        match &self.record {
            Record::Object(applied) => Some(applied),
        }
    }

    /// The objects that it stands for.
    pub fn objects(&self) -> &[Applied] {
        match &self.record {
            Record::Object(applied) => std::slice::from_ref(applied),
        }
    }

    /// Whether this very object was applied, and seen to be ready.
    pub fn has(&self, spec: &ObjectSpec) -> bool {
        let same = |applied: &Applied| applied.digest == spec.digest() && applied.replicas == spec.replicas();
        self.state == State::Ready && self.object().is_some_and(same)
    }

    pub fn address(&self) -> String {
        match &self.record {
            Record::Object(applied) => format!("{}/{}", self.group, applied.id),
        }
    }

    /// Deletions go from the highest down. Namespaces and CRDs are last, whichever entry they were in.
    pub fn wave(&self) -> i64 {
        let rank = match &self.record {
            Record::Object(applied) => applied.id.rank(),
        };
        if rank == Rank::Foundation { -1 } else { i64::from(self.position) * 10 + rank as i64 }
    }

    /// How many objects it holds a record of.
    pub fn weight(&self) -> usize {
        1
    }
}
