//! A forge that limits and fails, an apply that fails, and a job that is cancelled.

use rustix::process::Signal;

use super::forge::{Repository, SETTINGS, assert_has};
use crate::support::step;

on_both_forges!(failures_double_nothing_and_hide_nothing);

const CREATE: &str = "--on 'Create(Comment|Note)'";

fn failures_double_nothing_and_hide_nothing(repository: &Repository) {
    repository.deploy("red");
    repository.tree("green");

    step("a plan's comment survives each fault, once");
    for fault in ["error-after", "error-before", "rate-limit", "rate-limit-reset"] {
        let request = repository.open("red", "green");
        repository.fault(&format!("{fault} {CREATE} --times 2"));
        repository.reset_calls();
        request.run().succeeds();
        assert!(repository.calls().iter().any(|call| call.write && call.status >= 400), "{fault} did not strike");
        assert_eq!((request.comments().len(), request.status("app")), (1, "pending".into()), "{fault}");
        repository.fault("--clear");
    }

    step("a plan that cannot be posted fails its status, also where planning is enough to pass");
    let request = repository.open("red", "green");
    repository.fault(&format!("forbidden {CREATE}"));
    request.run_with(&[("apply-on", "merge")]).fails().says("could not be posted");
    assert_eq!(request.status("app"), "failure");
    repository.fault("--clear");

    step("an apply whose every kind of request fails at first");
    let id = request.plan(&[]);
    request.approve("reviewer");
    for action in ["Get.*", "List.*", "(?i).*graphql.*|Query.*", "Create.*", "Update.*", ".*Status"] {
        repository.fault(&format!("error-after --on '{action}' --times 2"));
    }
    request.apply(&id).succeeds();
    repository.fault("--clear");
    request.assert_reply(&["Applied"]);
    assert_eq!(
        (request.ours().len(), request.status("app"), repository.colour()),
        (2, "success".into(), "green".into())
    );

    step("an apply whose reply cannot be posted is told in the log and the status, and is not repeated");
    request.act("push", repository.tree("blue"));
    let id = request.plan(&[]);
    request.approve("reviewer");
    repository.fault("forbidden --on '(Create|Update)(Comment|Note)'");
    request.apply(&id).succeeds().says(&format!("Applied plan {id}")).says("not on the request");
    assert_eq!((request.status("app"), repository.colour()), ("success".into(), "blue".into()));
    repository.fault("--clear");
    repository.reset_calls();
    request.run().fails();
    repository.assert_wrote_only_the_lock();
    assert_has(&request.plan_comment().body, &["No changes"]);

    step("a failed apply lists what was done, and the remainder is the new plan");
    let later = "  - name: later\n    objects:\n      - {apiVersion: v1, kind: Service, metadata: {name: bad, namespace: \
                 default}, spec: {ports: [{port: 80}], clusterIP: 192.0.2.1}}\n";
    repository.append(&format!("{}/eks-deploy.yaml", repository.tree("broken")), later);
    request.act("push", "broken");
    let id = request.plan(&[]);
    request.approve("reviewer");
    request.apply(&id).fails().says("192.0.2.1");
    request.assert_reply(&["The apply failed", "192.0.2.1", "Done: ", SETTINGS, "Failed, or done in part: 1"]);
    let left = request.plan_comment().body;
    assert_has(&left, &["Service/default/bad", "eks-deploy apply"]);
    assert!(!left.contains(SETTINGS) && !left.contains(&id), "{left}");
    assert_eq!((request.status("app"), repository.colour()), ("failure".into(), "broken".into()));

    step("a cancelled job reports, ends its status and releases the lock");
    let never_ready = "  - name: later\n    objects:\n      - {apiVersion: apps/v1, kind: Deployment, metadata: {name: slow, \
                       namespace: default}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, \
                       spec: {containers: [{name: a, image: a}]}}}}\n";
    repository.append(&format!("{}/eks-deploy.yaml", repository.tree("slow")), never_ready);
    request.act("push", "slow");
    let id = request.plan(&[]);
    request.approve("reviewer");
    request.comment("writer", &format!("eks-deploy apply {id}"));
    let mut job = repository.job(&request.number, &[]).spawn();
    job.wait_for("Deployment/default/slow: started");
    job.signal(Signal::INT);
    job.wait().fails().says("interrupted by SIGINT");
    request.assert_reply(&["The apply failed", "interrupted", SETTINGS]);
    assert_eq!(request.status("app"), "failure");
    let mut holder = repository.spawn("exec eks-deploy apply --yes -f slow/eks-deploy.yaml");
    holder.wait_for("Deployment/default/slow: started");
    holder.output().never_says("waiting for the cluster's lock");

    step("the gates are asked again after the wait for the lock");
    request.comment("writer", &format!("eks-deploy apply {id}"));
    let mut job = repository.job(&request.number, &[]).spawn();
    job.wait_for("waiting for the cluster's lock");
    request.act("dismiss", "--as reviewer");
    holder.signal(Signal::TERM);
    job.wait().fails().never_says(": started");
    request.assert_reply(&["Not applied", "0 of the 1 approvals"]);
    holder.wait().fails();
}
