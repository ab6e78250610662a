//! Where each field of a manifest is written.

use crate::error::Place;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Places {}

impl Places {
    pub fn nearest(&self, _path: &[&str]) -> Option<Place> {
        None
    }

    pub fn is_written(&self, _path: &[&str]) -> bool {
        false
    }
}
