//! The manifest: its types, loading and validation, and the only way to read the user's files.

mod load;
mod places;
mod repository;
mod types;

pub use load::{Document, Loaded, Origin, Request, load, parse_documents, parse_vars};
pub use repository::Repository;
pub use types::*;

/// A bound value that is known only after apply stands between these two. No text from a user holds either.
pub const PLACEHOLDER_START: char = '\u{FDD0}';
pub const PLACEHOLDER_END: char = '\u{FDD1}';

/// The manifest's JSON Schema.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(Manifest).to_value()
}
