//! An EKS access entry with its policies. Its name is the principal's ARN.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Spec, Tags};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AccessEntrySpec {
    /// `STANDARD`, `EC2_LINUX`, `EC2_WINDOWS` or `FARGATE_LINUX`.
    pub entry_type: String,
    /// `None` leaves it to EKS.
    pub username: Option<String>,
    pub groups: BTreeSet<String>,
    /// Each access policy's ARN, with the namespaces that it holds in. None means the whole cluster.
    pub policies: BTreeMap<String, BTreeSet<String>>,
    pub tags: Tags,
}

impl Spec for AccessEntrySpec {
    const KIND: &'static str = "accessEntry";
}
