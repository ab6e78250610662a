//! Expands the `kubernetes` entries, each after the last, and the objects that other sections bring.

mod objects;
mod reader;
mod waves;

pub use self::objects::Objects;
use super::{Expansion, certificate, milestones};
use crate::error::Result;

pub fn expand(expansion: &mut Expansion) -> Result<()> {
    let lookups = &expansion.context.workloads;
    expansion.desired.warnings.extend(lookups.warnings.iter().cloned());
    let mut previous = vec![milestones::access(), milestones::compute(), milestones::platform()];
    let mut certificates = certificate::Entries::default();
    for (index, contents) in lookups.entries.iter().enumerate() {
        let applied = expansion.contents(contents, previous, false)?;
        previous = certificates.after(expansion, index, applied)?;
    }
    certificates.finish(expansion, previous)?;
    reader::expand(expansion)
}
