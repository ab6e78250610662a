//! `--only`, variables from SSM, and applies that run beside each other.

use serde_json::json;

use super::{Apps, FILE, config_map, deployment};
use crate::support::{Sandbox, step};

#[test]
fn an_address_brings_what_it_needs_and_nothing_else() {
    let apps = Apps::start();
    let web = deployment(
        "serviceAccountName: runner, containers: [{name: a, image: a, envFrom: [{configMapRef: {name: used}}]}]",
    );
    apps.set(&format!(
        "
        serviceAccounts: {{$NS/runner: {{policies: [ReadOnlyAccess]}}, $NS/idle: {{policies: [ReadOnlyAccess]}}}}
        kubernetes:
          - {{name: shared, namespace: $NS, objects: [{}, {}]}}
          - {{name: web, namespace: $NS, objects: [{web}]}}",
        config_map("used", "1"),
        config_map("unused", "1")
    ));
    apps.tool("plan --only kubernetes/wbe").fails().says("matches nothing").says("did you mean `kubernetes/web`?");
    let (whole, plan) = (apps.planned(), apps.planned_with("--only kubernetes/web"));
    assert_ne!(whole.id(), plan.id());
    plan.assert_has("kubernetes/shared/ConfigMap/$NS/used", "create")
        .assert_has("serviceAccounts/$NS/runner/role", "create");
    let left_out = plan.json["leftOut"].to_string();
    assert!(left_out.contains("$NS/unused") && left_out.contains("$NS/idle/role"), "{left_out}");
    apps.tool(&format!("apply --plan {}", plan.id())).fails().says("out of date");
    apps.tool(&format!("apply --only kubernetes/web --plan {}", plan.id())).succeeds().says("leaves out");
    assert_eq!((apps.get("deploy web", ".status.readyReplicas"), apps.has("cm unused")), ("1".into(), false));
    let rest: Vec<_> = apps.converge().changes().iter().map(|change| change["address"].clone()).collect();
    assert_eq!(json!(rest), plan.json["leftOut"]);
    apps.tool("destroy --confirm $NS").succeeds();
}

#[test]
fn an_object_that_one_chart_has_taken_from_another_is_no_drift() {
    let apps = Apps::start();
    let give_to = |holder: &str| {
        for chart in ["one", "two"] {
            apps.write(&format!("{chart}/Chart.yaml"), format!("{{apiVersion: v2, name: {chart}, version: 1.0.0}}"));
            let moving = if chart == holder { config_map("moving", holder) } else { String::new() };
            apps.write(&format!("{chart}/templates/all.yaml"), format!("{}\n---\n{moving}", config_map(chart, "1")));
        }
    };
    give_to("one");
    apps.entries(&["name: one, helm: {chart: one}", "name: two, helm: {chart: two}"]).applied();
    give_to("two");
    apps.tool("apply --yes --only kubernetes/two").succeeds();
    apps.tool("plan").succeeds().never_says("outside this manifest");
    apps.converge().assert_actions(&[("kubernetes/one", "update")]);
    assert_eq!(apps.get("cm moving", ".data.key"), "two");
}

#[test]
fn a_variable_comes_from_a_plain_parameter() {
    let apps = Apps::start();
    let put = |kind: &str, name: &str, value: &str| {
        apps.aws(&format!("ssm put-parameter --overwrite --type {kind} --name /$NS/{name} --value '{value}'"))
    };
    apps.write("a.yaml.hbs", config_map("a", "{{ vars.tag }}"));
    apps.set(&format!(
        "vars: {{which: tag, tag: {{fromSsm: '/$NS/{{{{ vars.which }}}}'}}, home: {{fromSsm: /$NS/home}}}}\n\
         inventoryNamespace: '{{{{ vars.home }}}}'\n\
         kubernetes: [{{name: a, namespace: $NS, files: [a.yaml.hbs]}}, {{name: b, namespace: $NS, objects: [{}]}}]",
        config_map("b", "{{ vars.tag }}")
    ));
    put("String", "home", "default");
    apps.tool("validate").succeeds();
    apps.tool("policy plan").succeeds().says("parameter/$NS/tag");
    apps.plan_fails().says("/$NS/tag does not exist");
    apps.tool("plan --var tag=given").succeeds().says("given");
    put("SecureString", "secret", "swordfish");
    apps.tool("plan --var which=secret").fails().says("is a SecureString").never_says("swordfish");
    put("String", "tag", "1.30");
    let reviewed = apps.converge();
    assert_eq!(apps.get("cm a b", ".items[*].data.key"), "1.30 1.30");
    put("String", "tag", "1.31");
    apps.tool(&format!("apply --plan {}", reviewed.id())).fails().says("out of date");
    apps.edit(FILE, "name: $NS", "name: 'a{{ vars.tag }}'");
    apps.tool("validate").fails().says("needed before `vars.tag` is read from SSM");
}

#[test]
fn own_objects_do_not_wait_for_another_manifest_and_one_manifest_never_overlaps() {
    let sandbox = Sandbox::start();
    sandbox.apply("minimal.yaml");
    let head = "version: 1\nname: apps\ncluster: {name: minimal, existing: true}\n";
    let entries = format!("kubernetes: [{{name: a, objects: [{}]}}]\n", config_map("a", "1"));
    sandbox.write(FILE, format!("{head}{entries}"));
    sandbox.write("role.yaml", format!("{head}{entries}roles: {{a: {{trust: ec2.amazonaws.com}}}}"));
    sandbox.write("logs.yaml", "version: 1\nextends: minimal.yaml\ncluster: {logs: [api]}");
    sandbox.sh("sandbox fault --eks-busy 100000");
    let mut long = sandbox.spawn("eks-deploy apply --yes -f logs.yaml");
    long.wait_for("in progress");
    sandbox.apply(FILE).says("can run beside it");

    step("a change in AWS waits, and so does the next apply of its manifest");
    let mut in_aws = sandbox.spawn("eks-deploy apply --yes -f role.yaml");
    in_aws.wait_for("waiting for the cluster's lock");
    sandbox.write("later.yaml", sandbox.read("role.yaml").replace("'1'", "'2'"));
    let mut later = sandbox.spawn("eks-deploy apply --yes -f later.yaml --only kubernetes");
    later.wait_for("waiting for the cluster's lock");
    sandbox.sh("sandbox fault --clear");
    [long, in_aws, later].into_iter().for_each(|apply| drop(apply.wait().succeeds()));
    sandbox.assert_no_changes("later.yaml");
}

#[test]
fn a_namespace_takes_the_deletions_in_it_and_a_new_key_comes_along() {
    let apps = Apps::start();
    let with = |entries: &[String]| {
        apps.set(&format!("allowDelete: [Namespace/$NS-old]\nkubernetes: [{}]", entries.join(", ")))
    };
    let entry = |name: &str, namespace: &str, object: &str| {
        format!("{{name: {name}, namespace: {namespace}, objects: [{object}]}}")
    };
    let settings = config_map("settings", "1");
    with(&[
        entry("home", "$NS-old", &config_map("a", "1")),
        entry("guest", "$NS-old", &config_map("b", "1")),
        entry("elsewhere", "$NS", &config_map("c", "1")),
        entry("settings", "$NS", &settings),
    ])
    .applied();
    let web = deployment("containers: [{name: a, image: a, envFrom: [{configMapRef: {name: settings}}]}]");
    with(&[entry("settings", "$NS", &settings.replace("key:", "new: a, key:")), entry("web", "$NS", &web)]);
    apps.planned_with("--only kubernetes/home").assert_actions(&[
        ("kubernetes/home/ConfigMap/$NS-old/a", "delete"),
        ("kubernetes/home/Namespace/$NS-old", "delete"),
        ("kubernetes/guest/ConfigMap/$NS-old/b", "delete"),
    ]);
    apps.planned_with("--only kubernetes/web").assert_actions(&[
        ("kubernetes/settings/ConfigMap/$NS/settings", "update"),
        ("kubernetes/web/Deployment/$NS/web", "create"),
    ]);
}
