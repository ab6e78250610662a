//! Lets an IAM principal into the cluster, in whichever way the cluster's authentication mode calls for.

use std::collections::{BTreeMap, BTreeSet};

use super::Expansion;
use crate::error::{Place, Result};
use crate::manifest::{AccessPolicy, AccessType, Pairs};
use crate::model::Resource;
use crate::model::access_entry::AccessEntrySpec;
use crate::plan::Key;

pub struct Grant {
    pub address: String,
    pub principal: String,
    pub kind: AccessType,
    pub policy: Option<AccessPolicy>,
    /// Where the policy holds. None means the whole cluster.
    pub namespaces: BTreeSet<String>,
    pub groups: BTreeSet<String>,
    pub username: Option<String>,
    pub needs: Vec<Key>,
    pub place: Option<Place>,
}

impl Grant {
    pub fn new(address: impl Into<String>, principal: &str, kind: AccessType) -> Self {
        Self {
            address: address.into(),
            principal: principal.to_owned(),
            kind,
            policy: None,
            namespaces: BTreeSet::new(),
            groups: BTreeSet::new(),
            username: None,
            needs: Vec::new(),
            place: None,
        }
    }
}

impl Expansion<'_> {
    /// Returns what to wait for.
    pub fn grant(&mut self, grant: Grant) -> Result<Key> {
        let entry_type = match grant.kind {
            AccessType::Standard => "STANDARD",
            AccessType::LinuxNode => "EC2_LINUX",
            AccessType::WindowsNode => "EC2_WINDOWS",
            AccessType::Fargate => "FARGATE_LINUX",
        };
        let policy = grant.policy.map(|policy| (policy.arn(&self.site.partition), grant.namespaces));
        let spec = AccessEntrySpec {
            entry_type: entry_type.to_owned(),
            username: grant.username,
            groups: grant.groups,
            policies: BTreeMap::from_iter(policy),
            tags: self.tags(&grant.address, &Pairs::new()),
        };
        let entry = Resource::new(self.site.full_arn(&grant.principal), grant.address, spec);
        Ok(self.desired.add(entry.needs([self.cluster()]).needs(grant.needs).at(grant.place)))
    }
}
