//! The kinds that a cluster serves, and where.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::ObjectId;

/// Names of roles, for one, may hold spaces and question marks.
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// By group, then by kind.
    pub groups: BTreeMap<String, BTreeMap<String, Served>>,
    /// Groups whose server does not answer. Nothing is known of them, which does not mean that they are empty.
    pub stale: BTreeSet<String>,
}

impl Catalog {
    pub fn find(&self, group: &str, kind: &str) -> Option<&Served> {
        self.groups.get(group)?.get(kind)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Served {
    pub group: String,
    pub plural: String,
    pub namespaced: bool,
    /// The preferred one first.
    pub versions: Vec<String>,
}

impl Served {
    /// `apis/apps/v1`, or `api/v1`.
    pub fn root(group: &str, version: &str) -> String {
        if group.is_empty() { format!("api/{version}") } else { format!("apis/{group}/{version}") }
    }

    /// The path of the kind's objects, in `version` if that is served.
    pub fn collection(&self, version: &str, namespace: Option<&str>) -> String {
        let served = self.versions.iter().find(|served| *served == version).or(self.versions.first());
        let root = Self::root(&self.group, served.map_or(version, String::as_str));
        match namespace {
            Some(namespace) => {
                format!("/{root}/namespaces/{}/{}", utf8_percent_encode(namespace, IN_PATH), self.plural)
            }
            None => format!("/{root}/{}", self.plural),
        }
    }

    pub fn path(&self, version: &str, id: &ObjectId) -> String {
        format!("{}/{}", self.collection(version, id.namespace.as_deref()), utf8_percent_encode(&id.name, IN_PATH))
    }
}
