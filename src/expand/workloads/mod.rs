//! Expands the `kubernetes` entries, each after the last, and the objects that other sections bring.

mod objects;
mod reader;
mod waves;

pub use self::objects::Objects;
use super::{Expansion, milestones};
use crate::error::Result;

pub fn expand(expansion: &mut Expansion) -> Result<()> {
    let lookups = &expansion.context.workloads;
    expansion.desired.warnings.extend(lookups.warnings.iter().cloned());
    let mut previous = vec![milestones::access(), milestones::compute(), milestones::platform()];
    for contents in &lookups.entries {
        previous = vec![expansion.contents(contents, previous, false)?];
    }
    reader::expand(expansion)
}
