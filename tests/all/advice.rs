//! What a plan says beside its changes: what it costs, and what will fail.

use serde_json::{Value, json};

use crate::setup::{ROLES, assert_nothing_was_denied};
use crate::support::{Cases, Sandbox, eventually, step};

const FILE: &str = "m.yaml";
const WARNED: &str = "this is likely to fail";

fn write(sandbox: &Sandbox, rest: &str) {
    sandbox.write(FILE, format!("version: 1\nname: m\n{ROLES}{rest}\n"));
}

fn write_group(sandbox: &Sandbox, fields: &str) {
    let cluster = "cluster: {version: '1.34', vpc: main}";
    write(sandbox, &format!("{cluster}\nnodeGroups: {{g: {{size: {{min: 2, max: 5}}, drainTimeout: 5s, {fields}}}}}"));
}

fn with_nodes() -> Sandbox {
    let sandbox = Sandbox::start();
    write_group(&sandbox, "instanceTypes: [t3.medium]");
    sandbox.confine_roles_to(FILE);
    sandbox.apply(FILE).never_says(WARNED).never_says("could not be read");
    sandbox.use_cluster("m");
    sandbox
}

#[track_caller]
fn assert_warns_and_fails(sandbox: &Sandbox, warning: &str, failure: &str) {
    sandbox.run(&format!("eks-deploy plan -f {FILE}")).succeeds().says(WARNED).says(warning);
    sandbox.run(&format!("eks-deploy apply --yes -f {FILE}")).fails().stderr_has(failure);
}

#[track_caller]
fn assert_no_warning(sandbox: &Sandbox) {
    sandbox.run(&format!("eks-deploy plan -f {FILE}")).succeeds().never_says(WARNED);
}

#[test]
fn advice_on_nodes() {
    Cases::on(with_nodes)
        .case(another_instance_type_shows_its_price_and_a_new_price_refuses_nothing)
        .case(a_successor_needs_vcpus_beside_the_old_group)
        .soak(a_roll_to_a_larger_type_in_ones_own_template_is_priced_and_counted)
        .case(a_budget_blocks_a_roll)
        .case(a_subnet_runs_out)
        .case(a_role_without_the_permissions_gets_one_line)
        .run();
}

fn another_instance_type_shows_its_price_and_a_new_price_refuses_nothing(sandbox: &Sandbox) {
    sandbox.reset_calls();
    assert_eq!(sandbox.plan(FILE).json["cost"], Value::Null);
    assert!(sandbox.calls().iter().all(|call| call.service != "pricing" && !call.service.contains("quota")));

    write_group(sandbox, "instanceTypes: [m5.large]");
    let plan = sandbox.plan(FILE);
    // The control plane is 0.10 × 730 = 73. A node is 0.0416 × 730 = 30.368 or 0.096 × 730 = 70.08, and 20 GiB × 0.08.
    let cost = &plan.json["cost"];
    let expected = json!(["USD", {"min": 136.94, "max": 232.84}, {"min": 216.36, "max": 431.4}]);
    assert_eq!(json!([cost["currency"], cost["before"], cost["after"]]), expected, "{cost:#}");
    sandbox
        .run(&format!("eks-deploy plan -f {FILE} --format markdown"))
        .says("**Cost:** 79.42 to 198.56 USD more a month");
    sandbox.sh("sandbox price m5.large 0.5");
    sandbox.run(&format!("eks-deploy apply -f {FILE} --plan {}", plan.id())).succeeds().says("730.00 to 1825.00");
    assert_nothing_was_denied(sandbox);
}

fn a_successor_needs_vcpus_beside_the_old_group(sandbox: &Sandbox) {
    write_group(sandbox, "instanceTypes: [m5.xlarge]");
    sandbox.sh("sandbox quota L-1216C47A 11");
    let figures = "needs 8 more on-demand vCPUs for 2 m5.xlarge of `nodeGroups/g`, and 4 of the quota's 11 are in use";
    assert_warns_and_fails(sandbox, figures, "VcpuLimitExceeded");
    sandbox.sh("sandbox quota L-1216C47A 12");
    sandbox.apply(FILE).never_says(WARNED);
    sandbox.sh("sandbox quota L-1216C47A 1024");
}

fn a_roll_to_a_larger_type_in_ones_own_template_is_priced_and_counted(sandbox: &Sandbox) {
    let template = sandbox.sh(r#"
        set -e
        aws ec2 create-launch-template --launch-template-name own --launch-template-data InstanceType=t3.medium \
          --query LaunchTemplate.LaunchTemplateId --output text
        aws ec2 create-launch-template-version --launch-template-name own --launch-template-data InstanceType=m5.xlarge > /dev/null"#);
    let with = |version: u32| {
        let launch = format!("launchTemplate: {{id: {template}, version: {version}}}");
        let group = format!("{{subnets: [main-private-a], size: {{min: 4, max: 4}}, {launch}}}");
        write(sandbox, &format!("cluster: {{version: '1.34', vpc: main}}\nnodeGroups: {{g: {group}}}"));
    };
    with(1);
    sandbox.apply(FILE);
    with(2);
    // Two nodes of 4 vCPUs beside the group, once the two others have gone from 2 to 4.
    sandbox.sh("sandbox quota L-1216C47A 19");
    let plan = sandbox.run(&format!("eks-deploy plan -f {FILE}")).succeeds();
    plan.says("needs 12 more on-demand vCPUs").says("2 in place of its t3.medium").says("USD more a month");
    sandbox.run(&format!("eks-deploy apply --yes -f {FILE}")).fails().stderr_has("VcpuLimitExceeded");
    sandbox.sh("sandbox quota L-1216C47A 20");
    assert_no_warning(sandbox);
    sandbox.sh("sandbox quota L-1216C47A 1024");
}

fn a_budget_blocks_a_roll(sandbox: &Sandbox) {
    write_group(sandbox, "instanceTypes: [m5.xlarge]");
    sandbox.apply(FILE);
    sandbox
        .sh("kubectl create deployment web --image web && kubectl create pdb web --selector app=web --min-available 1");
    let budget = |field: &str| sandbox.sh(&format!("kubectl get pdb web -o jsonpath={{.status.{field}}}"));
    eventually("the pod counts", || budget("currentHealthy") == "1");
    write_group(sandbox, "instanceTypes: [m5.xlarge], volume: {size: 30}");
    assert_warns_and_fails(
        sandbox,
        "PodDisruptionBudget default/web, which needs 1 healthy pods and has 1",
        "PodEvictionFailure",
    );
    sandbox.sh("kubectl scale deployment web --replicas 3");
    eventually("there is room", || budget("disruptionsAllowed") == "2");
    assert_no_warning(sandbox);
    sandbox.sh("kubectl delete deployment/web pdb/web");
}

fn a_subnet_runs_out(sandbox: &Sandbox) {
    let small = sandbox.sh(r#"
        set -e
        of() { aws ec2 "describe-$1" --filters "$2" --query "$3" --output text; }
        vpc=$(of vpcs Name=tag:Name,Values=main 'Vpcs[0].VpcId')
        like=$(of subnets Name=tag:Name,Values=main-private-a 'Subnets[0].SubnetId')
        table=$(of route-tables "Name=association.subnet-id,Values=$like" 'RouteTables[0].RouteTableId')
        id=$(aws ec2 create-subnet --vpc-id "$vpc" --cidr-block 127.10.255.0/28 --availability-zone eu-west-1a \
          --query Subnet.SubnetId --output text)
        aws ec2 associate-route-table --route-table-id "$table" --subnet-id "$id" > /dev/null
        echo "$id""#);
    let with = |subnet: &str| {
        write_group(sandbox, "instanceTypes: [m5.xlarge]");
        let group = format!("h: {{instanceTypes: [t3.small], subnets: [{subnet}], size: {{min: 12, max: 12}}}}, g: ");
        sandbox.edit(FILE, "{g: ", &format!("{{{group}"));
    };
    with("main-private-a");
    assert_no_warning(sandbox);
    with(&small);
    assert_warns_and_fails(sandbox, "has 11 free addresses, and nodes need 96", "not enough free addresses");
}

fn a_role_without_the_permissions_gets_one_line(sandbox: &Sandbox) {
    let mut policy: Value = serde_json::from_str(&sandbox.read("plan.json")).unwrap();
    let denial = json!({"Effect": "Deny", "Action": ["pricing:*", "servicequotas:*"], "Resource": "*"});
    policy["Statement"].as_array_mut().unwrap().push(denial);
    write_group(sandbox, "instanceTypes: [c5.large]");
    let informed = sandbox.plan(FILE);
    let put = sandbox.command("aws iam put-role-policy --role-name plan --policy-name plan --policy-document");
    put.arg(policy.to_string()).run().succeeds();
    let plan = sandbox.plan(FILE);
    let lines =
        plan.json["warnings"].as_array().unwrap().iter().filter(|it| it.to_string().contains("could not be read"));
    let lines: Vec<_> = lines.map(|line| line.as_str().unwrap()).collect();
    assert!(matches!(lines[..], [only] if only.starts_with("prices and quotas")), "{lines:?}");
    assert_eq!((plan.id(), &plan.json["cost"]), (informed.id(), &Value::Null));
}

#[test]
fn a_network_is_priced_and_held_against_each_quota() {
    let sandbox = Sandbox::start();
    write(&sandbox, "cluster: false\nnetwork: {cidr: 10.9.0.0/16, zones: 2, endpoints: [s3, sts]}");
    sandbox.confine_roles_to(FILE);
    // A gateway at 0.045, its address at 0.005 and an endpoint in two zones at 0.01, for 730 hours.
    assert_eq!(sandbox.plan(FILE).json["cost"]["after"], json!({"min": 51.1, "max": 51.1}));
    for (code, used, what, failure) in [
        ("L-F678F1CE", 2, "VPCs", "VpcLimitExceeded"),
        ("L-A4707A72", 2, "internet gateways", "InternetGatewayLimitExceeded"),
        ("L-0263D0A3", 1, "Elastic IP addresses", "AddressLimitExceeded"),
        ("L-FE5A380F", 1, "NAT gateways in eu-west-1a", "NatGatewayLimitExceeded"),
    ] {
        step(what);
        sandbox.sh(&format!("sandbox quota {code} {used}"));
        assert_warns_and_fails(
            &sandbox,
            &format!("1 more {what} for `network`, and {used} of the quota's {used}"),
            failure,
        );
        sandbox.sh(&format!("eks-deploy destroy -f {FILE} --confirm m && sandbox quota {code} {}", used + 1));
        assert_no_warning(&sandbox);
    }
    sandbox.apply(FILE);
    assert_nothing_was_denied(&sandbox);
}

#[test]
fn subnets_that_are_yet_to_be_made_can_be_too_small() {
    let sandbox = Sandbox::start();
    let with = |cidr: &str| {
        let group = "{instanceTypes: [m5.large], size: {min: 21, max: 21}}";
        write(
            &sandbox,
            &format!("network: {{cidr: {cidr}}}\ncluster: {{version: '1.34'}}\nnodeGroups: {{g: {group}}}"),
        );
    };
    with("10.9.0.0/16");
    sandbox.confine_roles_to(FILE);
    assert_no_warning(&sandbox);
    with("10.9.0.0/22");
    sandbox.run(&format!("eks-deploy plan -f {FILE}")).succeeds().says("has 123 free addresses, and nodes need 140");
}

#[test]
fn objects_in_an_api_that_goes_are_named() {
    let sandbox = Sandbox::start();
    let level = |name: &str, version: &str| {
        format!(
            "{{apiVersion: flowcontrol.apiserver.k8s.io/{version}, kind: PriorityLevelConfiguration, metadata: {{name: {name}}}, \
             spec: {{type: Limited, limited: {{limitResponse: {{type: Reject}}}}}}}}"
        )
    };
    let with = |kubernetes: &str, version: &str| {
        let entry = format!("{{name: a, timeout: 2s, objects: [{}]}}", level("ours", version));
        write(&sandbox, &format!("cluster: {{version: '{kubernetes}', vpc: main}}\nkubernetes: [{entry}]"));
    };
    with("1.31", "v1beta3");
    sandbox
        .run(&format!("eks-deploy plan -f {FILE}"))
        .succeeds()
        .says("the next Kubernetes version, 1.32, drops")
        .never_says(WARNED);
    with("1.32", "v1beta3");
    assert_warns_and_fails(&sandbox, "has not served since 1.32", "the cluster has no PriorityLevelConfiguration");
    sandbox.sh(&format!("eks-deploy destroy -f {FILE} --confirm m"));

    // The sandbox's one API server cannot hold an object that was written in the old version.
    step("ahead of an upgrade, live objects are looked at");
    with("1.31", "v1");
    sandbox.apply(FILE);
    with("1.32", "v1");
    sandbox.reset_calls();
    sandbox.run(&format!("eks-deploy plan -f {FILE}")).succeeds().never_says(WARNED).never_says("could not be read");
    assert!(sandbox.calls().iter().any(|call| call.action == "list flowschemas" && call.status == 200));
}
