//! Tests of the loader as a whole, on files in a temporary repository.

mod documents;
mod extends;
mod fields;
mod messages;
mod properties;
mod references;
mod repository;
mod rules;
mod schema;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Loaded, Origin, Repository, Request, load};
use crate::error::{Problem, Result};

/// Two lines, so what a test adds starts on line 3.
const HEAD: &str = "version: 1\nname: demo\n";
const CLUSTER: &str = "cluster: {version: \"1.34\"}\n";

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A git work tree inside a temporary directory, so that there is an outside.
struct Checkout(TempDir);

impl Checkout {
    fn new(files: &[(&str, &str)]) -> Self {
        let checkout = Self(TempDir::new().unwrap());
        checkout.write(".git/config", "");
        files.iter().for_each(|(path, text)| checkout.write(path, text));
        checkout
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join("top").join(path)
    }

    fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), contents).unwrap();
    }

    fn link(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    fn repository(&self) -> Repository {
        Repository::new(&self.path("")).unwrap()
    }

    fn request(&self, path: &str) -> Request {
        Request { origin: Origin::File(self.path(path)), root: None, vars: Vec::new(), var_files: Vec::new() }
    }

    fn load(&self, path: &str) -> Result<Loaded> {
        load(&self.request(path))
    }

    /// Loads these fields below `HEAD`, with a cluster unless they have one.
    fn with(&self, fields: &str) -> Result<Loaded> {
        let has_cluster = fields.lines().any(|line| line.starts_with("cluster:"));
        self.write("m.yaml", format!("{HEAD}{fields}\n{}", if has_cluster { "" } else { CLUSTER }));
        self.load("m.yaml")
    }
}

fn with(fields: &str) -> Result<Loaded> {
    Checkout::new(&[]).with(fields)
}

fn pairs(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

/// The one problem, which must say this in its message or its help.
#[track_caller]
fn refusal<T>(result: Result<T>, says: &str) -> Problem {
    let Err(error) = result else { panic!("accepted, though it should say: {says}") };
    let [problem] = error.problems() else { panic!("more than one problem, for: {says}\n{error}") };
    assert!(problem.to_string().contains(says), "does not say: {says}\n{problem}");
    assert!(problem.help.is_some(), "has no help: {problem}");
    problem.clone()
}
