//! Kills, lost replies and stale reads leave exactly one of each piece, and then none.

use super::listing;
use crate::support::{Sandbox, assert_same, step};

/// Every sort of piece, and a runner.
const MANIFEST: &str = "extends: foundation.yaml\nnetwork: {zones: 2, nat: single, endpoints: [s3, sts], ipv6: true}\n";
const COMMANDS: [&str; 2] = ["apply --yes", "destroy --confirm foundation"];

/// The sandbox, and what it lists after each of the commands when nothing disturbs them.
fn undisturbed() -> (Sandbox, [String; 2]) {
    let sandbox = Sandbox::start();
    sandbox.write("all.yaml", MANIFEST);
    let empty = listing(&sandbox);
    let ends = COMMANDS.map(|command| {
        sandbox.sh(&format!("eks-deploy {command} -f all.yaml"));
        listing(&sandbox)
    });
    assert_same(&ends[1], &empty, "after destroy");
    (sandbox, ends)
}

#[test]
fn kills_and_faults_lead_to_the_same_end() {
    let (sandbox, ends) = undisturbed();
    for (command, end) in COMMANDS.iter().zip(&ends) {
        sandbox.run_through_kills(command, "all.yaml");
        assert_same(&listing(&sandbox), end, command);
    }
    for seed in 1..=5 {
        for (command, end) in COMMANDS.iter().zip(&ends) {
            step(&format!("{command}, with seed {seed}"));
            sandbox.sh(&format!("sandbox fault --errors 0.1 --throttle 0.1 --stale-reads 3 --seed {seed}"));
            sandbox.sh(&format!("eks-deploy {command} -f all.yaml"));
            sandbox.sh("sandbox fault --clear");
            assert_same(&listing(&sandbox), end, command);
        }
    }
}

/// Whatever a kill leaves of a creation, a destroy finds.
#[test]
fn a_destroy_follows_a_creation_that_was_killed_at_any_write() {
    let (sandbox, [_, empty]) = undisturbed();
    for writes in 1.. {
        step(&format!("killed after {writes} writes"));
        let killed = sandbox.apply_killed_after(writes, "all.yaml").code == 137;
        sandbox.sh(&format!("eks-deploy unlock -f all.yaml && eks-deploy {} -f all.yaml", COMMANDS[1]));
        assert_same(&listing(&sandbox), &empty, "after destroy");
        if !killed {
            return;
        }
    }
}
