//! The only way to read the user's files. Paths are relative to the repository's top.

use std::path::{Path, PathBuf};

use super::load::unbuilt;
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct Repository {
    top: PathBuf,
}

impl Repository {
    /// The real path of the boundary.
    pub fn top(&self) -> &Path {
        &self.top
    }

    pub fn text(&self, _path: &str) -> Result<String> {
        unbuilt()
    }

    pub fn bytes(&self, _path: &str) -> Result<Vec<u8>> {
        unbuilt()
    }

    /// The YAML and JSON files that a file, directory or glob stands for, in a stable order. None is an error.
    pub fn files(&self, _pattern: &str) -> Result<Vec<String>> {
        unbuilt()
    }

    /// The real path of a file or directory to hand to another program, once no link below it is seen to escape.
    pub fn tree(&self, _path: &str) -> Result<PathBuf> {
        unbuilt()
    }

    pub fn is_directory(&self, _path: &str) -> bool {
        false
    }

    /// `path` as seen from `directory`, relative to the top. It is an error to leave the repository.
    pub fn join(&self, _directory: &str, _path: &str) -> Result<String> {
        unbuilt()
    }

    /// Whether changing, adding or deleting this path could change what has been read.
    pub fn concerns(&self, _path: &str) -> bool {
        true
    }
}
