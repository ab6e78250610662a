//! Who may use the cluster, and which roles its pods have.

mod access_entry;
mod managed;
mod oidc_provider;
mod pod_identity;

use std::rc::Rc;

use super::Scope;
use crate::engine::AnyKind;

/// How many items of a list are described at the same time.
const AT_ONCE: usize = 16;

/// Foundations first.
pub fn all(scope: &Rc<Scope>) -> Vec<Box<dyn AnyKind>> {
    vec![
        Box::new(access_entry::AccessEntries(scope.clone())),
        Box::new(oidc_provider::OidcProviders(scope.clone())),
        Box::new(pod_identity::PodIdentities(scope.clone())),
    ]
}
