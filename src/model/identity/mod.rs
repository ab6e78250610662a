//! The specs and lookups of identity.

#[derive(Clone, Debug, Default)]
pub struct Lookups {}
