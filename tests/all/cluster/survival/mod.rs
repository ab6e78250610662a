//! Kills, throttling and server errors lead to the same end as an undisturbed run.

mod account;
mod stale_reads;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

pub use self::account::listing;
use crate::support::{Cases, Output, Sandbox, assert_same, eventually, step};

const MANIFEST: &str = "
version: 1
name: life
vars: {version: '1.33', type: t3.medium}
aws:
  roles: {plan: 'arn:aws:iam::123456789012:role/plan', apply: 'arn:aws:iam::123456789012:role/deploy'}
cluster: {version: '{{ vars.version }}', vpc: main}
nodeGroups:
  managed: {instanceTypes: ['{{ vars.type }}'], size: {min: 1, max: 2}}
  own: {type: self-managed, instanceTypes: ['{{ vars.type }}'], size: {min: 1, max: 2}}
kubernetes:
  - {name: web, namespace: web, files: [k8s/web.yaml]}
";

/// A cluster's life: each stage's name, and the flags that lead to it.
const STAGES: [(&str, &str); 4] = [
    ("creation", "apply --yes"),
    ("upgrade", "apply --yes --var version=1.34"),
    ("node replacement", "apply --yes --var version=1.34 --var type=m5.large"),
    ("destroy", "destroy --confirm life --var version=1.34 --var type=m5.large"),
];

/// Goes through the stages, each killed after its share of `kills` writes and then run again. Gives each stage's end
/// state, and the number of writes of its last run.
fn live(sandbox: &Sandbox, kills: [Option<usize>; 4]) -> Vec<(String, usize)> {
    let stages = STAGES.iter().zip(kills).map(|((stage, command), kill)| {
        step(&format!("{stage}, killed after {kill:?} writes"));
        if let Some(writes) = kill {
            let killed = sandbox.killed_after(writes, command);
            // The number of writes varies a little, since the lock is renewed by the clock.
            assert!([137, 0].contains(&killed.code), "{killed}");
            // Waiting for the lock to expire has a test of its own.
            sandbox.sh("eks-deploy unlock");
        }
        sandbox.reset_calls();
        sandbox.sh(&format!("eks-deploy {command}"));
        let writes = sandbox.writes().len();
        if let Some(flags) = command.strip_prefix("apply --yes") {
            sandbox.assert_no_changes(&format!("eks-deploy.yaml {flags}"));
        }
        (listing(sandbox), writes)
    });
    stages.collect()
}

#[test]
fn a_killed_run_is_completed_by_the_next() {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[8; 32]);
    ends_the_same(|writes| vec![writes.map(|writes| Some(1 + random.next_u32() as usize % writes))]);
}

/// A kill after every write, as three tests that can run side by side.
mod soak {
    fn kill_after_every_third_write(first: usize) {
        super::ends_the_same(|writes| {
            let kills = (first..=writes.into_iter().max().unwrap()).step_by(3);
            kills.map(|kill| writes.map(|writes| (kill <= writes).then_some(kill))).collect()
        });
    }

    #[test]
    fn kills_from_the_first_write() {
        kill_after_every_third_write(1);
    }

    #[test]
    fn kills_from_the_second_write() {
        kill_after_every_third_write(2);
    }

    #[test]
    fn kills_from_the_third_write() {
        kill_after_every_third_write(3);
    }
}

/// `rounds` gets each stage's number of writes, and gives the `kills` of each further life.
fn ends_the_same(rounds: impl FnOnce([usize; 4]) -> Vec<[Option<usize>; 4]>) {
    let sandbox = Sandbox::start();
    sandbox.write("eks-deploy.yaml", MANIFEST);
    let empty = listing(&sandbox);
    let undisturbed = live(&sandbox, [None; 4]);
    assert_same(&undisturbed[3].0, &empty, "after destroy");

    for kills in rounds([0, 1, 2, 3].map(|stage| undisturbed[stage].1)) {
        for (stage, ((actual, _), (expected, _))) in live(&sandbox, kills).iter().zip(&undisturbed).enumerate() {
            assert_same(actual, expected, &format!("{} after {kills:?}", STAGES[stage].0));
        }
    }
}

struct Platform {
    sandbox: Sandbox,
    /// The listings before and after the apply.
    empty: String,
    undisturbed: String,
}

fn platform() -> Platform {
    let sandbox = Sandbox::start();
    let key = sandbox.aws("kms create-key --query KeyMetadata.KeyId");
    sandbox.aws(&format!("kms create-alias --alias-name alias/eks-secrets --target-key-id {key}"));
    let trust = sandbox.aws("iam get-role --role-name plan --query Role.AssumeRolePolicyDocument");
    sandbox.aws(&format!("iam create-role --role-name developers --assume-role-policy-document '{trust}'"));
    let empty = listing(&sandbox);
    sandbox.apply("platform.yaml");
    let undisturbed = listing(&sandbox);
    Platform { sandbox, empty, undisturbed }
}

fn destroy(sandbox: &Sandbox, flags: &str) -> Output {
    sandbox.run(&format!("eks-deploy destroy -f platform.yaml {flags}"))
}

#[test]
fn a_platform_is_destroyed_and_made_again() {
    Cases::on(platform)
        .case(a_destroy_shows_first)
        .case(a_destroy_spares_a_cluster_that_another_manifest_uses)
        .soak(throttling_and_server_errors_are_ridden_out)
        .soak(stale_reads::change_nothing_about_a_platform)
        .run();
}

fn a_destroy_shows_first(Platform { sandbox, .. }: &Platform) {
    sandbox.reset_calls();
    destroy(sandbox, "").succeeds().says("nodeGroups/general").says("--confirm platform");
    destroy(sandbox, "--confirm other").fails().says("nothing was deleted");
    assert!(sandbox.writes().is_empty());
}

fn a_destroy_spares_a_cluster_that_another_manifest_uses(Platform { sandbox, undisturbed, .. }: &Platform) {
    let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: guest, namespace: default}}";
    let guest = format!(
        "version: 1\nname: guest\ncluster: {{name: platform, existing: true}}\nkubernetes: [{{name: a, objects: [{object}]}}]\n"
    );
    sandbox.write("guest.yaml", guest);
    sandbox.apply("guest.yaml");
    destroy(sandbox, "--confirm platform").fails().says("other manifests still use cluster `platform`: guest");
    sandbox.sh("eks-deploy destroy -f guest.yaml --confirm guest");
    assert_same(&listing(sandbox), undisturbed, "after the guest has left");
}

fn throttling_and_server_errors_are_ridden_out(Platform { sandbox, empty, undisturbed }: &Platform) {
    destroy(sandbox, "--confirm platform").succeeds();
    assert_same(&listing(sandbox), empty, "after destroy");

    step("30% throttled, 10% failing after taking effect");
    sandbox.sh("sandbox fault --throttle 0.3 --errors 0.1 --seed 1");
    sandbox.reset_calls();
    sandbox.apply("platform.yaml");
    sandbox.sh("sandbox fault --clear");
    let calls = sandbox.calls();
    assert!(calls.iter().any(|call| call.write && call.status >= 500) && calls.iter().any(|call| call.status == 429));
    assert_same(&listing(sandbox), undisturbed, "under faults");
    sandbox.assert_no_changes("platform.yaml");
}

#[test]
fn a_destroy_finds_what_is_left_of_a_cluster_that_is_gone() {
    let sandbox = Sandbox::start();
    let empty = listing(&sandbox);
    let host = "version: 1\nname: host\naddons: {coredns: false, kube-proxy: false, vpc-cni: false}\n\
                cluster: {version: '1.34', vpc: main, tagSubnets: true}\n";
    sandbox.write("host.yaml", host);
    sandbox.apply("host.yaml");
    let guest =
        "version: 1\nname: guest\ncluster: {name: host, existing: true}\nroles: {a: {trust: ec2.amazonaws.com}}\n";
    sandbox.write("guest.yaml", guest);
    sandbox.apply("guest.yaml");
    sandbox.sh("aws eks delete-cluster --name host");
    eventually("the cluster is gone", || sandbox.run("aws eks describe-cluster --name host").code != 0);

    // As for an adopted cluster, only the cluster itself said which VPC it is in.
    sandbox.edit("host.yaml", "vpc: main, ", "");
    sandbox.sh("eks-deploy destroy -f guest.yaml --confirm guest && eks-deploy destroy -f host.yaml --confirm host");
    assert_same(&listing(&sandbox), &empty, "after both");
}
