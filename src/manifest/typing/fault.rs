//! A value of the wrong shape, in the manifest's words and not serde's.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::{self, Expected, Unexpected};

use crate::error::{Place, Problem};
use crate::manifest::suggest;
use crate::manifest::yaml::dotted;

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.problem)]
pub struct Fault(Box<Details>);

#[derive(Debug)]
struct Details {
    problem: Problem,
    path: Option<Vec<String>>,
    /// The fields of which one had to be there.
    missing: Vec<&'static str>,
}

impl Fault {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Problem::new(message).help(help).into()
    }

    #[must_use]
    pub fn lacking(mut self, fields: &[&'static str]) -> Self {
        self.0.missing = fields.to_vec();
        self
    }

    /// The innermost value that a fault passes through is the one at fault.
    #[must_use]
    pub fn at(mut self, path: &[String], place: Place) -> Self {
        self.0.path.get_or_insert_with(|| path.to_vec());
        self.0.problem.place.get_or_insert(place);
        self
    }

    /// The value's path, and the problem, unless it only follows from one that is already reported.
    pub fn conclude(self, damaged: &BTreeSet<Vec<String>>) -> (Vec<String>, Option<Problem>) {
        let Details { mut problem, path, missing } = *self.0;
        let path = path.unwrap_or_default();
        let follows = missing.iter().any(|field| damaged.contains(&[path.as_slice(), &[field.to_string()]].concat()));
        if !path.is_empty() {
            problem.message = format!("`{}`: {}", dotted(&path), problem.message);
        }
        (path, (!follows).then_some(problem))
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self(Box::new(Details { problem, path: None, missing: Vec::new() }))
    }
}

impl de::Error for Fault {
    /// The types' parsers fail with a `Problem`, which serde hands over only as text.
    fn custom<T: fmt::Display>(problem: T) -> Self {
        let text = problem.to_string();
        match text.rsplit_once("\n  help: ") {
            Some((message, help)) => Self::new(message, help),
            None => Problem::new(text).into(),
        }
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Str(text) => format!("`{text}`"),
            Unexpected::Bool(_) => "a boolean".to_owned(),
            Unexpected::Seq => "a list".to_owned(),
            Unexpected::Map => "a map".to_owned(),
            Unexpected::Unit => "no value".to_owned(),
            _ => "a number".to_owned(),
        };
        Self::new(format!("expected {expected}, found {found}"), "write it in one of those forms")
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self::new(format!("unknown value `{word}`"), suggest::choices(word, known.iter().copied()))
    }

    fn missing_field(field: &'static str) -> Self {
        let help = if field == "version" { "add `version: 1`".to_owned() } else { format!("add `{field}`") };
        Self::new(format!("`{field}` is missing"), help).lacking(&[field])
    }
}
