//! Whatever stops an apply, the next one completes it.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::replacement::web;
use super::rig::{FILE, Rig, group};
use crate::support::Cases;

#[test]
fn failures_are_reported_and_made_good() {
    Cases::on(|| Rig::start(json!({"cluster": {"version": "1.33"}, "nodeGroups": {"g": {"size": {"min": 1}}}})))
        .case(a_failed_roll_of_a_managed_group_is_tried_again)
        .row("managed_nodes_fail_to_launch", |rig| nodes_fail_to_launch(rig, "managed", "c5.large"))
        .case(a_self_managed_group_outlasts_a_failed_launch)
        .soak_row("self_managed_nodes_fail_to_launch", |rig| nodes_fail_to_launch(rig, "self-managed", "m5.large"))
        .case(what_an_upgrade_has_left_behind_must_catch_up_before_the_next)
        .run();
}

fn a_failed_roll_of_a_managed_group_is_tried_again(rig: &Rig) {
    rig.begin(json!({}));
    rig.patch(group("g", json!({"metadataHops": 2})));
    rig.sh("sandbox fault --failed-updates 1");
    rig.try_apply().fails().says("Failed");
    rig.plans(&["update nodeGroups/g disruptive"]);
    rig.converge();
}

fn nodes_fail_to_launch(rig: &Rig, kind: &str, machine: &str) {
    rig.sh(&format!("sandbox fault --no-capacity {machine}"));
    let old = rig.look("instances g InstanceId");
    rig.patch(group("g", json!({"type": kind, "instanceTypes": [machine]})));
    rig.try_apply().fails().says("nodeGroups/g").says("a launch failed: ").says("capacity");
    assert_eq!(rig.look("instances g InstanceId"), old, "the predecessor stays");
    rig.sh("sandbox fault --clear");
    rig.converge();
    rig.sees("instances g InstanceType", machine);
}

fn a_self_managed_group_outlasts_a_failed_launch(rig: &Rig) {
    rig.sh("sandbox fault --no-capacity r5.large");
    rig.patch(group("g", json!({"type": "self-managed", "instanceTypes": ["r5.large"]})));
    let mut apply = rig.spawn(&format!("eks-deploy apply --yes -f {FILE}"));
    apply.wait_for("a launch failed: ");
    rig.sh("sandbox fault --clear");
    apply.wait().succeeds();
    rig.sees("instances g InstanceType", "r5.large");
}

fn what_an_upgrade_has_left_behind_must_catch_up_before_the_next(rig: &Rig) {
    rig.begin(group("own", json!({"type": "self-managed", "size": {"min": 1}})));
    rig.aws("eks update-cluster-version --name rig --kubernetes-version 1.34");
    rig.sees("aws eks describe-cluster --name rig --query 'cluster.[version,status]' --output text", "1.34 ACTIVE");
    let behind = ["node group `g-", "node group `rig-own-", "runs 1.33"];
    rig.refuses(json!({"cluster": {"version": "1.35"}}), &behind);
    rig.patch(json!({"cluster": {"version": "1.34"}}));
    let plan = rig.plan(FILE);
    for address in ["addons/coredns", "nodeGroups/g", "nodeGroups/own"] {
        plan.assert_has(address, "update");
    }
}

#[test]
fn a_roll_that_is_reverted_halfway_leaves_nothing_on_standby() {
    let rig = Rig::new(json!({"addons": {"coredns": false}}));
    rig.patch(group("own", json!({"type": "self-managed", "size": {"min": 1}})));
    rig.converge();
    rig.use_cluster("rig");
    // A copy of our own template, whose version the manifest then chooses.
    let id = rig.look(
        "aws ec2 create-launch-template --launch-template-name theirs --query LaunchTemplate.LaunchTemplateId \
         --output text --launch-template-data \"$(aws ec2 describe-launch-template-versions --launch-template-id \
         $(scaling own LaunchTemplate.LaunchTemplateId) --query 'LaunchTemplateVersions[0].LaunchTemplateData')\"",
    );
    rig.aws(&format!(
        r#"ec2 create-launch-template-version --launch-template-id {id} --source-version 1 --launch-template-data '{{"InstanceType":"t3.medium"}}'"#
    ));
    rig.patch(group(
        "g",
        json!({"type": "self-managed", "size": {"min": 1}, "launchTemplate": {"id": id, "version": 1}}),
    ));
    rig.converge();

    rig.patch(group("g", json!({"launchTemplate": {"version": 2}})));
    assert!(rig.plan(FILE).fields("nodeGroups/g").contains(&"processes.AZRebalance"));
    rig.sh("sandbox fault --no-capacity t3.medium");
    let mut apply = rig.spawn(&format!("exec eks-deploy apply --yes -f {FILE}"));
    apply.wait_for("a launch failed: ");
    apply.signal(Signal::TERM);
    apply.wait().fails();
    rig.sh("sandbox fault --clear");
    rig.patch(group("g", json!({"launchTemplate": {"version": 1}})));
    rig.converge();
    rig.sees("scaling g 'Instances[].[LifecycleState,LaunchTemplate.Version][]'", "InService 1");
    assert_eq!(rig.look("scaling g SuspendedProcesses[].ProcessName"), "AZRebalance");
}

fn both_types() -> Rig {
    let one = json!({"min": 1, "max": 3});
    Rig::start(json!({
        "nodeGroups": {"managed": {"size": one}, "own": {"type": "self-managed", "size": one}},
        "kubernetes": web(),
    }))
}

#[test]
fn a_replacement_survives() {
    Cases::on(both_types)
        .case(a_roll_is_killed_again_and_again)
        .soak(a_succession_is_killed_again_and_again)
        .case(throttling_and_lost_answers_are_ridden_out)
        .run();
}

fn a_roll_is_killed_again_and_again(rig: &Rig) {
    apply_through_kills(
        rig,
        json!({
            "nodeGroups": {"managed": {"metadataHops": 2}, "own": {"metadataHops": 2}},
            "addons": {"coredns": {"values": {"replicaCount": 1}}},
        }),
    );
    assert_eq!(rig.look("template own MetadataOptions.HttpPutResponseHopLimit"), "2");
}

fn a_succession_is_killed_again_and_again(rig: &Rig) {
    let larger = json!({"instanceTypes": ["m5.large"]});
    apply_through_kills(rig, json!({"nodeGroups": {"managed": larger, "own": larger}, "addons": null}));
    assert_eq!(rig.look("instances managed InstanceType; instances own InstanceType"), "m5.large m5.large");
}

fn throttling_and_lost_answers_are_ridden_out(rig: &Rig) {
    rig.patch(json!({"nodeGroups": {"managed": {"type": "self-managed"}, "own": {"metadataHops": 3}}}));
    rig.sh("sandbox fault --throttle 0.3 --errors 0.1");
    rig.apply(FILE);
    rig.sh("sandbox fault --clear");
    rig.assert_no_changes(FILE);
    rig.sees("instances managed InstanceId | wc -w; instances own InstanceId | wc -w", "1 1");
}

fn apply_through_kills(rig: &Rig, patch: Value) {
    let inventory = "instances managed InstanceId | wc -w; instances own InstanceId | wc -w; scaling own '[MinSize,MaxSize,DesiredCapacity]'; \
         aws ec2 describe-launch-templates --query 'length(LaunchTemplates)'; aws iam list-roles --query 'length(Roles)'; \
         aws autoscaling describe-auto-scaling-groups --query 'length(AutoScalingGroups)'; nodes kubernetes.io/os .spec.unschedulable";
    let before = rig.look(inventory);
    rig.patch(patch);
    rig.run_through_kills("apply --yes", FILE);
    rig.assert_no_changes(FILE);
    rig.sees(inventory, &before);
}
