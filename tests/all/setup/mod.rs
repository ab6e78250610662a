//! `init`, `policy`, and installing the crate.
