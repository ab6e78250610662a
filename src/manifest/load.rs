//! From a request to a checked manifest.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Manifest, Repository};
use crate::error::{Error, Place, Result};

#[derive(Clone, Debug)]
pub enum Origin {
    File(PathBuf),
    Inline { text: String },
}

#[derive(Clone, Debug)]
pub struct Request {
    pub origin: Origin,
    /// Where relative paths start, and the boundary that no path may leave.
    pub root: Option<PathBuf>,
    pub vars: Vec<(String, String)>,
    pub var_files: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Loaded {
    pub manifest: Manifest,
    pub repository: Repository,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub value: serde_json::Value,
    pub place: Place,
}

pub(super) fn unbuilt<T>() -> Result<T> {
    Err(Error::new("loading a manifest is not supported yet"))
}

pub fn load(_request: &Request) -> Result<Loaded> {
    unbuilt()
}

/// Reads the action's `vars` input: KEY=VALUE lines, or a YAML map.
pub fn parse_vars(_text: &str) -> Result<Vec<(String, String)>> {
    unbuilt()
}

impl Loaded {
    /// The manifest with the given references filled in, typed and checked again.
    pub fn bind(&self, _values: &BTreeMap<String, String>) -> Result<Loaded> {
        unbuilt()
    }

    /// The documents of a YAML or JSON file as kubectl reads them, without the empty ones.
    pub fn documents(&self, _path: &str) -> Result<Vec<Document>> {
        unbuilt()
    }

    /// A file's text, rendered first if its name ends in `.hbs`.
    pub fn text(&self, _path: &str) -> Result<String> {
        unbuilt()
    }

    /// The place of a field in the document or inline object that starts at `document`, or of its nearest ancestor.
    pub fn place_in(&self, document: &Place, _path: &[&str]) -> Place {
        document.clone()
    }
}

/// Reads YAML that is not one of the user's files, such as helm's output. `name` stands for the file in places.
pub fn parse_documents(_name: &str, _text: &str) -> Result<Vec<Document>> {
    unbuilt()
}
