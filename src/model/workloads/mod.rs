//! The specs and lookups of workloads.

#[derive(Clone, Debug, Default)]
pub struct Lookups {}
