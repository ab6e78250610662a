//! `action.yml` and the image, run as containers.

use super::{bot_comments, status, with_image, yaml};
use crate::support::{Cases, Output, Sandbox, step};

const WORKFLOW: &str = r#"
on: [pull_request, issue_comment]
permissions: {contents: read, pull-requests: write, statuses: write, id-token: write}
jobs:
  eks:
    runs-on: ubuntu-latest
    steps:
      - id: eks
        uses: org/eks-deploy@v1
        with:
          aws-region: eu-west-1
          vars: replicas=3
          manifest: |
            version: 1
            name: inline
            aws:
              roles:
                plan: arn:aws:iam::123456789012:role/plan
                apply: arn:aws:iam::123456789012:role/deploy
            cluster: {version: "1.34", vpc: main}
            nodeGroups:
              general:
                size: {min: "{{ vars.replicas }}", max: 5}
            kubernetes:
              - {name: web, namespace: web, files: [k8s/web.yaml]}
      - env:
          OUTPUTS: ${{ toJSON(steps.eks.outputs) }}
        run: echo "outputs=$(echo "$OUTPUTS" | tr -d '\n')"
"#;

#[test]
fn plans_and_applies_an_inline_manifest_under_act() {
    let mut sandbox = Sandbox::start();
    sandbox.add_tools(&["act"]);
    sandbox.write("base/.github/workflows/eks.yml", WORKFLOW);
    sandbox.copy("base", "head");
    sandbox.write("head/k8s/web.yaml", sandbox.read("k8s/web.yaml"));
    let number = sandbox.sh("sandbox pr open base head");
    let act = || {
        let line = format!(r#"sandbox job {number} -- "$RUNNERS/act" .github/workflows/eks.yml"#);
        let log = with_image(&sandbox, &line).run().succeeds().stdout;
        let outputs = log.lines().find_map(|line| line.split_once("| outputs=")).expect(&log).1;
        serde_json::from_str::<serde_json::Value>(outputs).unwrap()
    };

    step("the pull request gets a plan, and the next step gets the outputs");
    let outputs = act();
    let id = outputs["plan-id"].as_str().unwrap();
    assert_eq!((&outputs["has-changes"], &outputs["cluster-name"]), (&"true".into(), &"inline".into()));
    let comments = bot_comments(&sandbox, &number);
    assert_eq!(comments.len(), 1, "{comments:#?}");
    for expected in [&format!("eks-deploy apply {id}"), "nodeGroups/general", "kubernetes/web/Deployment/web/web"] {
        assert!(comments[0].contains(expected), "no {expected:?} in\n{}", comments[0]);
    }
    let elsewhere: Vec<_> = sandbox.writes().into_iter().filter(|call| call.service != "github").collect();
    assert!(elsewhere.is_empty(), "{elsewhere:#?}");

    step("a comment applies it");
    sandbox.sh(&format!("sandbox pr approve {number} --as reviewer"));
    sandbox.sh(&format!("sandbox pr comment {number} --as writer 'eks-deploy apply {id}'"));
    let outputs = act();
    assert_eq!(status(&sandbox, &number), "success");
    sandbox.use_cluster("inline");
    assert_eq!(sandbox.kubectl("get nodes")["items"].as_array().unwrap().len(), 3);
    assert_eq!(sandbox.kubectl("get deployment web --namespace web")["status"]["readyReplicas"], 2);
    let cluster = sandbox.aws("eks describe-cluster --name inline");
    assert_eq!(outputs["cluster-endpoint"], cluster["cluster"]["endpoint"]);
}

/// A request for `first.yaml`, and its number.
fn a_request() -> (Sandbox, String) {
    let sandbox = Sandbox::start();
    sandbox.sh("mkdir -p base head/k8s && cp first.yaml head/eks-deploy.yaml && cp k8s/web.yaml head/k8s");
    let number = sandbox.sh("sandbox pr open base head");
    (sandbox, number)
}

/// Runs a job in the container, after which a runner that is not root must be able to delete all that it left.
#[track_caller]
fn run_and_clean_up(sandbox: &Sandbox, inputs: &str, event: &str) -> Output {
    let line = format!(r#"env {inputs} sandbox job {event} -- "$RUNNERS/reused-runner""#);
    with_image(sandbox, &line).run().never_says("left to root")
}

/// One test, since containers take turns at podman's store and each that waits would hold a thread.
#[test]
fn a_runner_can_clean_up() {
    Cases::on(a_request)
        .case(after_a_plan)
        .soak(after_a_command_on_the_workspace)
        .soak(after_a_failure_before_any_plan)
        .soak(after_a_drift_check_that_fails)
        .run();
}

fn after_a_plan((sandbox, number): &(Sandbox, String)) {
    run_and_clean_up(sandbox, "", number).succeeds().says("plan file:");
}

fn after_a_command_on_the_workspace((sandbox, number): &(Sandbox, String)) {
    run_and_clean_up(sandbox, "INPUT_COMMAND=plan", number).succeeds().says("create nodeGroups/general");
}

fn after_a_failure_before_any_plan((sandbox, number): &(Sandbox, String)) {
    let absent = "INPUT_ROLE-TO-ASSUME=arn:aws:iam::123456789012:role/absent";
    run_and_clean_up(sandbox, absent, number).fails().says("role/absent");
}

fn after_a_drift_check_that_fails((sandbox, _): &(Sandbox, String)) {
    sandbox.sh("sandbox pr merge $(sandbox pr open base head)");
    run_and_clean_up(sandbox, "", "--event schedule").fails().says("plan file:");
}

#[test]
fn the_image_has_the_tools_that_the_tests_run_and_what_runners_need() {
    let sandbox = Sandbox::start();
    let versions = "helm version --short && kustomize version";
    let needs = "test -s /etc/ssl/certs/ca-certificates.crt && env tail /etc/passwd | grep -q :";
    let inside = with_image(&sandbox, &format!("podman run --rm --entrypoint sh $IMAGE -c '{needs} && {versions}'"));
    assert_eq!(inside.run().succeeds().stdout.trim(), sandbox.sh(versions));
}

#[test]
fn declares_exactly_the_outputs_that_are_set() {
    let (sandbox, number) = a_request();
    sandbox.sh(&format!("sandbox job {number} -- eks-deploy ci"));
    let outputs = || sandbox.run("sandbox forge result").json()["outputs"].as_object().unwrap().clone();
    let mut set = outputs();
    sandbox.sh(&format!("INPUT_COMMAND=select INPUT_TARGETS='[{{name: a}}]' sandbox job {number} -- eks-deploy ci"));
    set.extend(outputs());
    assert!(set.keys().eq(yaml("action.yml")[0]["outputs"].as_object().unwrap().keys()), "{set:#?}");
}
