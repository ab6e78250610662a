//! Talks to the cluster.

pub mod connection;

pub use self::connection::{Connection, Reach};
