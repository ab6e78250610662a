//! YAML as a tree that remembers where each value is written, and how.
//!
//! A scalar keeps its text, because what it means depends on who reads it: `1.30` is a version in our own fields
//! and a number to kubectl.

mod json;
mod parse;
mod syntax;

use std::sync::Arc;

pub use parse::{Dialect, parse, parse_each};

use crate::error::{Place, Problem};

/// The file that a value comes from.
#[derive(Debug, PartialEq, Eq)]
pub struct File {
    pub name: String,
    /// Where the paths that it names start, relative to the repository's top.
    pub directory: String,
}

impl File {
    pub fn at(path: &str) -> Arc<Self> {
        let directory = path.rsplit_once('/').map_or("", |(directory, _)| directory);
        Arc::new(Self { name: path.to_owned(), directory: directory.to_owned() })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub file: Arc<File>,
    pub line: usize,
    pub column: usize,
}

impl Mark {
    pub fn place(&self) -> Place {
        Place { file: self.file.name.clone(), line: self.line, column: self.column }
    }

    pub fn problem(&self, message: impl Into<String>, help: impl Into<String>) -> Problem {
        Problem::new(message).help(help).at(self.place())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scalar {
    pub text: String,
    /// Written without quotes, so that it may stand for a number, a boolean or null.
    pub plain: bool,
    pub mark: Mark,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Scalar(Scalar),
    List(Vec<Node>, Mark),
    Map(Vec<(Scalar, Node)>, Mark),
}

impl Scalar {
    pub fn is_null(&self) -> bool {
        self.plain && matches!(self.text.as_str(), "" | "~" | "null" | "Null" | "NULL")
    }
}

impl Node {
    pub fn mark(&self) -> &Mark {
        match self {
            Self::Scalar(Scalar { mark, .. }) | Self::List(_, mark) | Self::Map(_, mark) => mark,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Scalar(scalar) if scalar.is_null())
    }

    /// A scalar that is not null.
    pub fn scalar(&self) -> Option<&Scalar> {
        match self {
            Self::Scalar(scalar) if !scalar.is_null() => Some(scalar),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&str> {
        self.scalar().map(|scalar| scalar.text.as_str())
    }

    /// Empty for all but a map.
    pub fn entries(&self) -> &[(Scalar, Node)] {
        match self {
            Self::Map(entries, _) => entries,
            _ => &[],
        }
    }

    /// The value under a key or an index, and where the key or the item stands.
    pub fn child(&self, step: &str) -> Option<(&Mark, &Node)> {
        match self {
            Self::Scalar(_) => None,
            Self::List(items, _) => items.get(step.parse::<usize>().ok()?).map(|item| (item.mark(), item)),
            Self::Map(entries, _) => entries.iter().find(|(key, _)| key.text == step).map(|(key, v)| (&key.mark, v)),
        }
    }

    pub fn get(&self, path: &[impl AsRef<str>]) -> Option<&Node> {
        path.iter().try_fold(self, |node, step| node.child(step.as_ref()).map(|(_, child)| child))
    }

    /// Where the path is written, or else its nearest ancestor.
    pub fn nearest(&self, path: &[impl AsRef<str>]) -> &Mark {
        let mut found = (self.mark(), self);
        for step in path {
            let Some(child) = found.1.child(step.as_ref()) else { break };
            found = child;
        }
        found.0
    }

    /// The first map that starts at this place, or whose key stands there.
    pub fn map_at(&self, place: &Place) -> Option<&Node> {
        let here = |mark: &Mark| (mark.line, mark.column) == (place.line, place.column) && mark.file.name == place.file;
        match self {
            Self::Scalar(_) => None,
            Self::List(items, _) => items.iter().find_map(|item| item.map_at(place)),
            Self::Map(_, mark) if here(mark) => Some(self),
            Self::Map(entries, _) => {
                entries.iter().find_map(|(key, value)| if here(&key.mark) { Some(value) } else { value.map_at(place) })
            }
        }
    }

    /// What it is, for an error that must not quote it.
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Map(..) => "a map",
            Self::List(..) => "a list",
            Self::Scalar(scalar) => match scalar.to_json() {
                Ok(serde_json::Value::Null) => "no value",
                Ok(serde_json::Value::Bool(_)) => "a boolean",
                Ok(serde_json::Value::String(_)) => "text",
                _ => "a number",
            },
        }
    }
}

/// A field's path as messages show it: `kubernetes[0].helm.chart`.
pub fn dotted(path: &[impl AsRef<str>]) -> String {
    let mut text = String::new();
    for step in path.iter().map(AsRef::as_ref) {
        if step.parse::<usize>().is_ok() {
            text.extend(["[", step, "]"]);
        } else {
            text.extend([if text.is_empty() { "" } else { "." }, step]);
        }
    }
    text
}
