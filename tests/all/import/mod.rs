//! Importing clusters that other tools made.

mod eksctl;
mod terraform;

use crate::support::{Sandbox, step};

const FILE: &str = "imported.yaml";

/// Imports without a write, and returns the manifest.
#[track_caller]
fn import(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.reset_calls();
    let manifest = sandbox.run(&format!("eks-deploy import {arguments}")).succeeds().stdout;
    assert!(sandbox.writes().is_empty(), "{:#?}", sandbox.writes());
    sandbox.write(FILE, &manifest);
    manifest
}

/// The manifest without the ids that differ between runs.
fn steady(manifest: &str) -> String {
    let ids = regex::Regex::new(r"\b(vpc|lt|key)([-/])[0-9a-f][0-9a-f-]{7,}").unwrap();
    ids.replace_all(manifest, "$1${2}ID").into_owned()
}

/// The plan adopts exactly these addresses, and applying it writes nothing but tags and our own records.
#[track_caller]
fn adopts(sandbox: &Sandbox, addresses: &[&str]) {
    step("the plan holds only adoptions");
    let plan = sandbox.plan(FILE);
    plan.assert_actions(&addresses.iter().map(|address| (*address, "adopt")).collect::<Vec<_>>());
    for address in addresses {
        let fields = plan.fields(address);
        assert!(fields.iter().all(|path| path.starts_with("tags.")), "{address}: {fields:?}");
    }

    step("applying it changes only tags");
    sandbox.reset_calls();
    sandbox.run(&format!("eks-deploy apply -f {FILE} --plan {}", plan.id())).succeeds();
    let mut writes = sandbox.writes();
    writes
        .retain(|call| call.service != "ssm" && !["TagResource", "CreateOrUpdateTags"].contains(&call.action.as_str()));
    assert!(writes.is_empty(), "{writes:#?}");
    sandbox.assert_no_changes(FILE);
}
