//! The `aws` section.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Aws {
    /// The region. Default: the environment's.
    pub region: Option<String>,
    /// The account's 12 digits. A run against any other account is refused.
    pub account: Option<String>,
    /// A named profile, for use outside CI.
    pub profile: Option<String>,
    /// The roles to assume. Default: the ambient credentials are used as they are.
    pub roles: AwsRoles,
    /// The ARN of a policy that bounds every role that this manifest creates.
    pub permissions_boundary: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AwsRoles {
    /// The ARN of the role that plans. It only needs to read.
    pub plan: Option<String>,
    /// The ARN of the role that applies. It becomes the cluster's admin.
    pub apply: Option<String>,
}

/// The partition that a region belongs to, as ARNs spell it.
pub fn partition_of(region: &str) -> &'static str {
    const PARTITIONS: [(&str, &str); 7] = [
        ("cn-", "aws-cn"),
        ("us-gov-", "aws-us-gov"),
        ("us-iso-", "aws-iso"),
        ("us-isob-", "aws-iso-b"),
        ("eu-isoe-", "aws-iso-e"),
        ("us-isof-", "aws-iso-f"),
        ("eusc-", "aws-eusc"),
    ];
    PARTITIONS.iter().find(|(prefix, _)| region.starts_with(prefix)).map_or("aws", |(_, partition)| partition)
}
