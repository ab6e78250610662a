//! A security group of our own, with its rules.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Spec, Tags};

pub const ID: &str = "id";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecurityGroupSpec {
    pub vpc_id: String,
    pub description: String,
    /// All of them: EC2's default egress rule is removed unless it is listed.
    pub rules: BTreeSet<Rule>,
    pub tags: Tags,
}

impl Spec for SecurityGroupSpec {
    const KIND: &'static str = "securityGroup";
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rule {
    pub egress: bool,
    /// `tcp`, `udp`, `icmp`, or `-1` for all.
    pub protocol: String,
    /// First and last. `None` where the protocol has no ports.
    pub ports: Option<(i32, i32)>,
    pub peer: Peer,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Peer {
    Cidr(String),
    Group(String),
    PrefixList(String),
    /// The group that has the rule.
    Itself,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cidr(peer) | Self::Group(peer) | Self::PrefixList(peer) => f.write_str(peer),
            Self::Itself => f.write_str("itself"),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.protocol == "-1" { "all traffic" } else { &self.protocol })?;
        match self.ports {
            Some((first, last)) if first == last => write!(f, " {first}")?,
            Some((first, last)) => write!(f, " {first}-{last}")?,
            None => {}
        }
        write!(f, " {} {}", if self.egress { "to" } else { "from" }, self.peer)
    }
}
