//! Applies on one cluster exclude each other, whatever becomes of the holder.

use itertools::Itertools;
use rustix::process::Signal;

use super::{FILE, describe, write_bare};
use crate::support::{Sandbox, step};

#[test]
fn applies_take_turns() {
    let sandbox = Sandbox::start();
    write_bare(&sandbox, "");
    sandbox.append(FILE, "vars: {run: first}\ntags: {run: '{{ vars.run }}'}\n");
    sandbox.apply(FILE);
    let apply = |run: &str| format!("eks-deploy apply --yes -f {FILE} --var run={run}");

    step("eight at once");
    sandbox.reset_calls();
    let running: Vec<_> = (0..8).map(|run| sandbox.spawn(&apply(&format!("turn{run}")))).collect();
    running.into_iter().for_each(|run| drop(run.wait().succeeds()));
    // Each run writes its own value to several resources. If two overlapped, a value would come in two stretches.
    let writer =
        |call: crate::support::Call| Some(call.details["params"].to_string().split_once("turn")?.1.chars().next());
    let writers: Vec<_> = sandbox.writes().into_iter().filter_map(writer).collect();
    let turns: Vec<_> = writers.iter().dedup().collect();
    assert!(writers.len() >= 8 * 3 && turns.len() == 8 && turns.iter().all_unique(), "{writers:?}");
    sandbox.assert_no_changes(&format!("{FILE} --var run=turn{}", turns[7].unwrap()));

    step("after kill -9, the next apply gets through by itself");
    sandbox.apply_killed_after(3, &format!("{FILE} --var run=killed")).exits(137);
    sandbox.run(&apply("next")).succeeds().says("waiting for the cluster's lock");
    assert_eq!(describe(&sandbox, "bare")["tags"]["run"], "next");

    // EKS stays busy, so the apply waits for as long as the test needs.
    sandbox.sh("sandbox fault --eks-busy 100000");
    sandbox.edit(FILE, "vpc: main,", "vpc: main, logs: [api]");
    for (signal, name) in [(Signal::INT, "SIGINT"), (Signal::TERM, "SIGTERM")] {
        step(name);
        let mut waiting = sandbox.spawn(&apply("next"));
        waiting.wait_for("in progress");
        waiting.signal(signal);
        waiting.wait().fails().says(&format!("interrupted by {name}"));
        sandbox.run(&format!("eks-deploy unlock -f {FILE}")).succeeds().says("not locked");
    }

    step("a holder that loses the lock stops");
    let mut waiting = sandbox.spawn(&apply("next"));
    waiting.wait_for("in progress");
    sandbox.run(&format!("eks-deploy unlock -f {FILE}")).succeeds().says("Took the lock");
    waiting.wait().fails().says("the cluster's lock was taken away");

    step("unlocking a dead holder leaves one record");
    sandbox.apply_killed_after(3, &format!("{FILE} --var run=dead")).exits(137);
    sandbox.run(&format!("eks-deploy unlock -f {FILE}")).succeeds().says("Took the lock");
    assert_eq!(
        sandbox.aws("ssm get-parameters-by-path --path /eks-deploy/v1/bare/lock --query 'length(Parameters)'"),
        1
    );
}
