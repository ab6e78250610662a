//! The specs and lookups of compute.

#[derive(Clone, Debug, Default)]
pub struct Lookups {}
