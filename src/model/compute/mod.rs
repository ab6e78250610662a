//! Nodes, Fargate and add-ons: what we want of each, what is live, and what was looked up for them.

pub mod addon;
pub mod fargate;
pub mod group;
pub mod image;
mod lookups;
pub mod managed;
pub mod self_managed;
pub mod template;
pub mod values;

pub use self::lookups::{AddonFacts, GivenTemplate, GroupFacts, Launch, Live, Lookups, Machine};
