//! An IAM role.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Spec, Tags};

pub const ARN: &str = "arn";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RoleSpec {
    pub trust: Value,
    /// ARNs of managed policies.
    pub policies: BTreeSet<String>,
    /// Inline policy documents, by name.
    pub inline: BTreeMap<String, Value>,
    pub boundary: Option<String>,
    pub tags: Tags,
}

impl Spec for RoleSpec {
    const KIND: &'static str = "role";
}

/// A trust policy that lets one AWS service assume the role.
pub fn trusting(service: &str) -> Value {
    json!({
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Allow", "Principal": {"Service": service}, "Action": "sts:AssumeRole"}],
    })
}

/// The last part of a role's or a user's ARN.
pub fn name_in(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}
