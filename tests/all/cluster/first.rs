//! The main job: `first.yaml` becomes a cluster with running pods, changes, and goes again.

use serde_json::json;

use super::describe;
use crate::support::{Sandbox, step};

#[test]
fn a_manifest_becomes_a_running_cluster() {
    let sandbox = Sandbox::start();

    step("a plan only reads");
    let plan = sandbox.plan("first.yaml");
    plan.assert_has("cluster", "create").assert_has("nodeGroups/general", "create");
    plan.assert_has("addons/coredns", "create").assert_has("kubernetes/web/Deployment/web/web", "create");
    assert_eq!((&plan.json["formatVersion"], &plan.json["complete"]), (&json!(1), &json!(true)));
    sandbox.run("eks-deploy plan -f first.yaml --detailed-exitcode").exits(2).stdout_has(plan.id());
    sandbox.run("eks-deploy plan -f first.yaml --format markdown").succeeds().stdout_has(plan.id());
    sandbox.run("CLICOLOR_FORCE=1 eks-deploy plan -f first.yaml").succeeds().stdout_has("\x1b[32m");
    let as_admin = sandbox.plan("first.yaml --role arn:aws:iam::123456789012:role/deploy");
    assert_eq!(as_admin.id(), plan.id(), "who plans is no part of the id");
    sandbox.run("eks-deploy apply -f first.yaml").fails().says("--plan");
    sandbox.run("eks-deploy apply -f first.yaml --no-such-flag").fails();
    assert!(sandbox.writes().is_empty());

    step("its id applies it");
    sandbox
        .run(&format!("eks-deploy apply -f first.yaml --plan {}", plan.id()))
        .succeeds()
        .stderr_has("nodeGroups/general");
    let cluster = describe(&sandbox, "first");
    assert_eq!((&cluster["status"], &cluster["version"]), (&json!("ACTIVE"), &json!("1.34")));
    assert_eq!(cluster["tags"]["eks-deploy/owner"], "eu-west-1/first/first");
    sandbox.use_cluster("first");
    assert_eq!(sandbox.sh("kubectl get nodes --no-headers | grep -cw Ready"), "2");
    assert_eq!(sandbox.kubectl("get deployment web -n web")["status"]["readyReplicas"], 2);
    sandbox.assert_no_changes("first.yaml");
    sandbox.run("eks-deploy plan -f first.yaml --detailed-exitcode").succeeds();

    step("the planning role reads no Secret");
    sandbox.sh("eks-deploy kubeconfig -f first.yaml > admin.json; eks-deploy kubeconfig -f first.yaml --read-only > reader.json");
    sandbox.sh("kubectl --kubeconfig admin.json get secrets -A");
    sandbox.sh("kubectl --kubeconfig reader.json get deployments -A");
    sandbox.run("kubectl --kubeconfig reader.json get secrets -A").fails().says("Forbidden");

    step("an old id is refused, and changes nothing");
    sandbox.edit("first.yaml", "max: 5", "max: 10");
    sandbox.reset_calls();
    sandbox.run(&format!("eks-deploy apply -f first.yaml --plan {}", plan.id())).fails().says("out of date");
    assert!(sandbox.writes().is_empty());

    step("a small change is a small plan");
    let change = sandbox.plan("first.yaml");
    change.assert_actions(&[("nodeGroups/general", "update")]);
    assert_eq!(change.change("nodeGroups/general")["fields"], json!([{"path": "size.max", "before": 5, "after": 10}]));

    step("a terminal is asked");
    let on_terminal =
        |answer| sandbox.command("script -qec 'eks-deploy apply -f first.yaml' /dev/null").stdin(answer).run();
    on_terminal("no\n").fails().says("nothing was applied");
    assert!(sandbox.writes().is_empty());
    on_terminal("yes\n").succeeds();
    sandbox.assert_no_changes("first.yaml");

    step("tags come and go, and those of others stay");
    sandbox.aws(&format!("eks tag-resource --resource-arn {} --tags scanner=passed", cluster["arn"]));
    sandbox.write("other.yaml", "version: 1\nname: other\ncluster: {name: first, version: '1.34', vpc: main}\n");
    sandbox.run("eks-deploy plan -f other.yaml").fails().says("belongs to eu-west-1/first/first");
    let untagged = sandbox.read("first.yaml");
    sandbox.append("first.yaml", "tags: {env: prod}\n");
    sandbox.apply("first.yaml");
    assert_eq!(describe(&sandbox, "first")["tags"]["env"], "prod");
    sandbox.write("first.yaml", untagged);
    sandbox.apply("first.yaml");
    let tags = &describe(&sandbox, "first")["tags"];
    assert_eq!((&tags["env"], &tags["scanner"]), (&json!(null), &json!("passed")));
    sandbox.assert_no_changes("first.yaml");
}

#[test]
fn mistakes_name_the_place_the_cause_and_the_fix() {
    let sandbox = Sandbox::start();
    let original = sandbox.read("first.yaml");
    for (old, new, line, cause, fix) in [
        ("vpc: main", "vcp: main", 11, "vcp", "vpc"),
        ("max: 5", "max: many", 14, "number", "help:"),
        ("k8s/web.yaml", "k8s/wbe.yaml", 18, "k8s/wbe.yaml", "help:"),
        ("vpc: main", "vpc: mian", 11, "there is no VPC `mian`", "main (vpc-"),
        ("role/plan", "role/nobody", 7, "cannot assume arn:aws:iam::123456789012:role/nobody", "trust"),
        ("\"1.34\"", "\"1.50\"", 10, "EKS does not offer Kubernetes 1.50", "1.34"),
        ("vpc: main", "vpc: main\n  subnets: [main-private-a]", 12, "two zones", "another zone"),
        (
            "vpc: main",
            "vpc: main\n  subnets: [main-private-a, main-privat]",
            12,
            "no subnet `main-privat`",
            "main-private-a",
        ),
        ("vpc: main", "vpc: main\n  subnets: {tags: {tier: none}}", 12, "no subnet with these tags", "choose from"),
        ("vpc: main", "vpc: main\n  endpoint: {allow: [runners]}", 12, "no security group `runners`", "ci-runner"),
        ("vpc: main", "vpc: main\n  endpoint: {public: false, private: false}", 12, "endpoint", "help:"),
        ("vpc: main", "vpc: main\n  endpoint: {public: [10.0.0.0/8]}", 12, "10.0.0.0/8", "help:"),
        ("vpc: main", "vpc: main\n  endpoint: {public: [203.0.113.0/24]}", 12, "203.0.113.0/24", "help:"),
        ("vpc: main", "vpc: main\n  secretsKey: alias/none", 12, "no KMS key `alias/none`", "list-aliases"),
        (
            "vpc: main",
            "vpc: main\n  role: arn:aws:iam::123456789012:role/none",
            12,
            "no role `none`",
            "create the role",
        ),
        ("  version: \"1.34\"\n  vpc: main", "  existing: true", 10, "does not exist", "leave out `existing`"),
    ] {
        step(new);
        sandbox.write("first.yaml", original.replacen(old, new, 1));
        sandbox
            .run("eks-deploy apply --yes -f first.yaml")
            .fails()
            .says(&format!("first.yaml:{line}:"))
            .says(cause)
            .says(fix);
    }

    step("more than 40 CIDRs");
    let cidrs: Vec<_> = (0..41).map(|n| format!("52.94.{n}.0/24")).collect();
    sandbox
        .write("first.yaml", original.replace("vpc: main", &format!("vpc: main\n  endpoint: {{public: {cidrs:?}}}")));
    sandbox.run("eks-deploy apply --yes -f first.yaml").fails().says("first.yaml:12:").says("40");
    assert!(sandbox.writes().is_empty());
}

#[test]
fn vpcs_and_subnets_are_chosen_as_written() {
    let sandbox = Sandbox::start();
    let ids = |filter: &str| {
        sandbox.aws(&format!("ec2 describe-subnets --filters {filter} --query 'sort(Subnets[].SubnetId)'"))
    };
    let main =
        sandbox.sh("aws ec2 describe-vpcs --filters Name=tag:Name,Values=main --query 'Vpcs[0].VpcId' --output text");
    let (private, public) = (ids("Name=tag:tier,Values=private"), ids("Name=tag:tier,Values=public"));
    let two = json!([public[0], public[1]]);
    for (settings, expected) in [
        (String::new(), ids("Name=default-for-az,Values=true")),
        ("vpc: main".into(), private.clone()),
        (format!("vpc: {main}, subnets: public"), public),
        ("vpc: main, subnets: all".into(), ids(&format!("Name=vpc-id,Values={main}"))),
        ("vpc: main, subnets: {tags: {tier: private}}".into(), private),
        (format!("vpc: main, subnets: {two}"), two),
    ] {
        sandbox.write("m.yaml", format!("version: 1\nname: m\ncluster: {{version: '1.34', {settings}}}\n"));
        let plan = sandbox.plan("m.yaml");
        let fields = plan.change("cluster")["fields"].as_array().unwrap();
        assert_eq!(fields.iter().find(|field| field["path"] == "subnets").unwrap()["after"], expected, "{settings}");
    }
}
