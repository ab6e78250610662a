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
    /// Whether a complaint about this field may come only from a damaged value in it, around it or beside it.
    pub fn casts_doubt_on(&self, path: &[String], is_written: bool) -> bool {
        self.damaged.iter().any(|damaged| {
            let Some((last, parent)) = damaged.split_last() else { return true };
            // A list without one of its items gives the later ones the wrong places.
            let shifts = last.parse::<usize>().is_ok_and(|index| {
                let own = path.strip_prefix(parent).and_then(|rest| rest.first()?.parse::<usize>().ok());
                own.is_some_and(|own| own >= index)
            });
            let beside = !is_written && path.split_last().is_some_and(|(_, own)| own == parent);
            damaged.starts_with(path) || path.starts_with(damaged) || shifts || beside
        })
    }
}
