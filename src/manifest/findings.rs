//! The problems of one reading of a manifest, kept so that one mistake gives one error.

use std::collections::BTreeSet;

use crate::error::Problem;

#[derive(Debug, Default)]
pub struct Findings {
    pub problems: Vec<Problem>,
    /// The paths of values that could not be read. The typed manifest has defaults in their place, or lacks them.
    pub damaged: BTreeSet<Vec<String>>,
}

impl Findings {
    /// The indices at which the items of a typed list are written, since it lacks the damaged ones.
    pub fn indices(&self, list: &[impl AsRef<str>], length: usize) -> Vec<String> {
        let path = |index: &str| list.iter().map(AsRef::as_ref).chain([index]).map(str::to_owned).collect::<Vec<_>>();
        (0..)
            .map(|index: usize| index.to_string())
            .filter(|index| !self.damaged.contains(&path(index)))
            .take(length)
            .collect()
    }

    /// Whether a complaint about this field may come only from a damaged value in it, around it or beside it.
    pub fn casts_doubt_on(&self, path: &[String], is_written: bool) -> bool {
        self.damaged.iter().any(|damaged| {
            let Some((_, parent)) = damaged.split_last() else { return true };
            let beside = !is_written && path.split_last().is_some_and(|(_, own)| own == parent);
            damaged.starts_with(path) || path.starts_with(damaged) || beside
        })
    }
}
