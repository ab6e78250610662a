//! The container action, the GitLab component, the workflows in the manual, and the demo.

mod action;
mod component;
mod demo;
mod workflows;

use serde_json::Value;

use crate::support::{Command, Sandbox, repository};

/// Runs `line` where podman holds the image, built from the Dockerfile around the binary under test.
/// In it, `$RUNNERS` is the directory of scripts that turn a `sandbox job` into containers.
fn with_image(sandbox: &Sandbox, line: &str) -> Command {
    let runners = repository().join("tests/containers");
    sandbox.command(r#""$RUNNERS/with-image" bash -o pipefail -c"#).arg(line).env("RUNNERS", runners)
}

/// The bodies of the bot's comments on a request.
fn bot_comments(sandbox: &Sandbox, number: &str) -> Vec<String> {
    let comments = sandbox.run(&format!("sandbox pr comments {number}")).succeeds().json();
    let by_bot = comments.as_array().unwrap().iter().filter(|comment| comment["author"] != "writer");
    by_bot.map(|comment| comment["body"].as_str().unwrap().to_owned()).collect()
}

fn status(sandbox: &Sandbox, number: &str) -> Value {
    sandbox.run(&format!("sandbox pr statuses {number}")).succeeds().json()[0]["state"].clone()
}

/// The documents of a YAML file in the repository.
fn yaml(file: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&std::fs::read_to_string(repository().join(file)).unwrap()).unwrap()
}
