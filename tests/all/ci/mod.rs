//! Tests of `eks-deploy ci`. Most scenarios run once for each forge.

/// Makes a test for each forge of a scenario that takes a `Repository`.
macro_rules! on_both_forges {
    ($scenario:ident) => {
        mod $scenario {
            use crate::ci::forge::{Forge, Repository};

            #[test]
            fn github() {
                super::$scenario(&Repository::start(Forge::GitHub));
            }

            #[test]
            fn gitlab() {
                super::$scenario(&Repository::start(Forge::GitLab));
            }
        }
    };
}

mod comments;
mod events;
mod forge;
mod gates;
mod planning;
mod trouble;
