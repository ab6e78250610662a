//! GitHub and GitHub Enterprise Server.

mod actions;
mod api;

pub use self::actions::Actions;
