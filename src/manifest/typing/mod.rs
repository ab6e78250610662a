//! Gives a tree its types, and finds every value of the wrong shape.
//!
//! serde stops at the first fault, so each one is noted, and the tree is read again without the value at fault.

mod fault;
mod reader;

use std::cell::RefCell;

use serde::de::DeserializeOwned;

use self::reader::{Reader, Reading};
use super::yaml::Node;
use super::{Findings, limits};
use crate::error::Problem;

/// What is left of the value without its damaged parts, if that is enough to make one.
pub fn read<T: DeserializeOwned>(tree: &Node, findings: &mut Findings) -> Option<T> {
    for _ in 0..limits::SHAPE_ERRORS {
        let reading = Reading { damaged: &findings.damaged, unknown_keys: RefCell::default() };
        let result = Reader::new(tree, &reading).read(std::marker::PhantomData::<T>);
        for (problem, meant) in reading.unknown_keys.into_inner() {
            findings.problems.push(problem);
            findings.damaged.extend(meant);
        }
        match result {
            Ok(value) => return Some(value),
            Err(fault) => {
                let (path, problem) = fault.conclude(&findings.damaged);
                findings.problems.extend(problem);
                if path.is_empty() {
                    return None;
                }
                findings.damaged.insert(path);
            }
        }
    }
    let message = format!("stopped after {} values of the wrong shape", limits::SHAPE_ERRORS);
    findings.problems.push(Problem::new(message).help("mend those, and run this again"));
    None
}
