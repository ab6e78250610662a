//! The kinds of identity.

use std::rc::Rc;

use super::Scope;
use crate::engine::AnyKind;

/// Foundations first.
pub fn all(_scope: &Rc<Scope>) -> Vec<Box<dyn AnyKind>> {
    vec![]
}
