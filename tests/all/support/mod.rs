//! Starts sandboxes and runs commands in them.
//!
//! Commands are `bash` lines, run in a temporary copy of `tests/manifests`:
//!
//! ```ignore
//! let sandbox = Sandbox::start();
//! sandbox.apply("first.yaml");
//! sandbox.edit("first.yaml", "max: 5", "max: 10");
//! sandbox.plan("first.yaml").assert_actions(&[("nodeGroups/general", "update")]);
//! sandbox.run("eks-deploy apply -f first.yaml --plan 000000000000").fails().says("plan");
//! ```

#![allow(dead_code, unused_imports, reason = "a toolbox: no test needs every part")]

mod cases;
mod command;
mod dice;
mod kills;
mod output;
mod plan;
mod sandbox;
mod tenant;
mod workspace;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use cases::{Cases, soaking};
pub use command::{Command, Running};
pub use dice::Dice;
pub use kills::kill_points;
pub use output::Output;
pub use plan::Plan;
pub use sandbox::{Call, Sandbox};
pub use tenant::Tenant;
pub use workspace::Workspace;

/// Generous, since tests share few cores with several control planes.
const PATIENCE: Duration = Duration::from_secs(180);

/// The root of this repository.
pub fn repository() -> PathBuf {
    std::env::var_os("CARGO_MANIFEST_DIR").map_or_else(|| env!("CARGO_MANIFEST_DIR").into(), PathBuf::from)
}

/// The `eks-deploy` under test.
pub fn binary() -> PathBuf {
    std::env::var_os("SANDBOX_BINARY").map_or_else(|| env!("CARGO_BIN_EXE_eks-deploy").into(), PathBuf::from)
}

/// Polls until `holds` is true.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(2)));
    }
}

/// For two listings, of which it shows the difference.
#[track_caller]
pub fn assert_same(actual: &str, expected: &str, what: &str) {
    let diff = similar::TextDiff::from_lines(expected, actual);
    assert!(actual == expected, "{what}:\n{}", diff.unified_diff().header("expected", "actual"));
}

/// Names a step of a long scenario in the output of a failed test.
pub fn step(name: &str) {
    eprintln!("--- {name}");
}
