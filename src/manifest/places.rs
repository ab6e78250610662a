//! Where each field of a manifest is written.

use std::fmt;
use std::sync::Arc;

use super::yaml::Node;
use crate::error::Place;

/// The tree that a manifest was read from.
#[derive(Clone, Default)]
pub struct Places(pub Option<Arc<Node>>);

impl Places {
    pub fn nearest(&self, path: &[impl AsRef<str>]) -> Option<Place> {
        self.0.as_ref().map(|tree| tree.nearest(path).place())
    }

    pub fn node(&self, path: &[impl AsRef<str>]) -> Option<&Node> {
        self.0.as_ref()?.get(path)
    }

    pub fn is_written(&self, path: &[impl AsRef<str>]) -> bool {
        self.node(path).is_some()
    }
}

/// Manifests that mean the same are equal, however they are laid out.
impl PartialEq for Places {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Places {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
