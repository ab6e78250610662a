//! The `access` section, with access entries.

use super::{ACCOUNT, Case, Person, bare_cluster, change_and_revert, guest_of, make_role, refuses, summary};
use crate::support::{Sandbox, step};

const FILE: &str = "team.yaml";
const NODES: &str = "  - {principal: '{{ roles.nodes.arn }}', type: linux-node}\n";
const EDITS_IN_WEB: &str = "    policy: edit\n    namespaces: [web]\n";

#[test]
fn entries_follow_the_manifest() {
    let sandbox = Sandbox::start();
    let developers = make_role(&sandbox, "developers");
    let base = bare_cluster("team", "API");
    sandbox.write(FILE, &base);
    assert!(sandbox.plan(FILE).json["warnings"].to_string().contains("no person is given access"));

    step("developers can edit in web and nowhere else, although IAM is slow to show roles");
    sandbox.append(
        FILE,
        &format!("roles:\n  nodes: {{trust: ec2.amazonaws.com, policies: [AmazonEKSWorkerNodePolicy, AmazonEC2ContainerRegistryReadOnly]}}\naccess:\n  - principal: {developers}\n{EDITS_IN_WEB}"),
    );
    sandbox.append(FILE, NODES);
    assert!(!sandbox.plan(FILE).json["warnings"].to_string().contains("no person"));
    sandbox.sh("sandbox fault --iam-lag 2");
    sandbox.apply(FILE);
    sandbox.sh("sandbox fault --clear");
    sandbox.assert_no_changes(FILE);
    sandbox.use_cluster("team");
    Person::new(&sandbox, "team", &developers).can(&[
        ("create deployments -n web", true),
        ("create deployments -n default", false),
        ("list pods -n kube-system", false),
        ("create rolebindings -n web", false),
    ]);

    every_field(&sandbox, &developers);
    entries_of_others(&sandbox, &developers);

    step("a role that was deleted and made again gets a new entry");
    // Entries and roles tell their age in seconds.
    sandbox.sh("aws iam delete-role --role-name developers && sleep 1");
    make_role(&sandbox, "developers");
    assert_eq!(summary(sandbox.plan(FILE).changes()), [("access/developers", "replace", "none")]);
    sandbox.apply(FILE);
    Person::new(&sandbox, "team", &developers).can(&[("create deployments -n web", true)]);

    step("no plan takes away the access of the role that applies it");
    sandbox.write("lockout.yaml", sandbox.read(FILE).replace(":role/deploy", ":role/plan"));
    let apply = format!("eks-deploy apply --yes -f lockout.yaml --role {ACCOUNT}:role/deploy");
    sandbox.run(&apply).fails().says("takes access away");
    sandbox.assert_no_changes(FILE);

    step("an entry of ours that a managed group has come to rely on is left to it");
    let nodes = sandbox.sh("aws iam list-roles --query 'Roles[].Arn' --output text | xargs -n1 | grep team-nodes");
    let subnet = sandbox
        .sh("aws eks describe-cluster --name team --query cluster.resourcesVpcConfig.subnetIds[0] --output text");
    let group = format!("--nodegroup-name theirs --node-role {nodes} --subnets {subnet}");
    sandbox.aws(&format!(
        "eks create-nodegroup --cluster-name team {group} --scaling-config minSize=0,desiredSize=0,maxSize=1"
    ));
    sandbox.edit(FILE, NODES, "");
    sandbox.apply(FILE);
    let entry = sandbox.aws(&format!("eks describe-access-entry --cluster-name team --principal-arn {nodes}"));
    assert_eq!(entry["accessEntry"]["tags"], serde_json::json!({}));
    sandbox.assert_no_changes(FILE);

    step("what EKS would refuse is refused at plan");
    for (item, words) in [
        (format!("{{principal: '{ACCOUNT}:user/nobody', policy: view}}"), "IAM has no"),
        (format!("{{principal: '{developers}', type: fargate}}"), "is both standard and fargate"),
        (
            format!("{{principal: '{developers}', policy: 'arn:aws:eks::aws:cluster-access-policy/Edit'}}"),
            "no access policy",
        ),
    ] {
        refuses(&sandbox, &format!("{}  - {item}\n", sandbox.read(FILE)), &[words, "refused.yaml:"]);
    }
}

fn every_field(sandbox: &Sandbox, developers: &str) {
    let of = format!("--cluster-name team --principal-arn {developers} --output text --query");
    let policies = format!(
        "aws eks list-associated-access-policies {of} 'associatedAccessPolicies[].[policyArn,accessScope.namespaces][][]' \
         | xargs -n1 basename | sort | xargs"
    );
    let entry = |field: &str| format!("aws eks describe-access-entry {of} accessEntry.{field}");
    let (safe, risky) = ([("access/developers", "update", "none")], [("access/developers", "update", "disruptive")]);
    let second = format!("{EDITS_IN_WEB}  - {{principal: '{developers}', policy: view}}\n");
    let by_arn = "policy: 'arn:aws:eks::aws:cluster-access-policy/AmazonEKSAdminPolicy'";
    let whole = format!("  - principal: {developers}\n{EDITS_IN_WEB}");
    let cases = [
        Case { old: "policy: edit", new: "policy: view", plans: &risky, shows: (&policies, "AmazonEKSViewPolicy web") },
        Case { old: "policy: edit", new: by_arn, plans: &safe, shows: (&policies, "AmazonEKSAdminPolicy web") },
        Case { old: "[web]", new: "[web, jobs]", plans: &safe, shows: (&policies, "AmazonEKSEditPolicy jobs web") },
        Case {
            old: EDITS_IN_WEB,
            new: &second,
            plans: &safe,
            shows: (&policies, "AmazonEKSEditPolicy AmazonEKSViewPolicy web"),
        },
        Case {
            old: "[web]",
            new: "[web]\n    groups: [ops]",
            plans: &safe,
            shows: (&entry("kubernetesGroups"), "ops"),
        },
        Case {
            old: "[web]",
            new: "[web]\n    username: 'dev:{{SessionName}}'",
            plans: &risky,
            shows: (&entry("username"), "dev:{{SessionName}}"),
        },
        Case {
            old: EDITS_IN_WEB,
            new: "    type: windows-node\n",
            plans: &[("access/developers", "replace", "disruptive")],
            shows: (&entry("type"), "EC2_WINDOWS"),
        },
        Case {
            old: &whole,
            new: "",
            plans: &[("access/developers", "delete", "disruptive")],
            shows: (&entry("type"), ""),
        },
    ];
    change_and_revert(sandbox, FILE, &cases);
}

fn entries_of_others(sandbox: &Sandbox, developers: &str) {
    let original = sandbox.read(FILE);
    let entries = || sandbox.sh("aws eks list-access-entries --cluster-name team --output text");

    step("an entry without an owner is never pruned");
    let sso = make_role(sandbox, "aws-reserved/sso.amazonaws.com/eu-west-1/AWSReservedSSO_Admin_0123");
    sandbox.aws(&format!("eks create-access-entry --cluster-name team --principal-arn {sso}"));
    sandbox.assert_no_changes(FILE);

    step("an SSO role is found without its path, and its entry is adopted");
    sandbox.append(
        FILE,
        &format!("  - {{principal: '{ACCOUNT}:role/AWSReservedSSO_Admin_0123', policy: cluster-admin}}\n"),
    );
    assert_eq!(summary(sandbox.plan(FILE).changes()), [("access/AWSReservedSSO_Admin_0123", "adopt", "none")]);
    sandbox.apply(FILE);
    sandbox.assert_no_changes(FILE);
    Person::new(sandbox, "team", &sso).can(&[("delete namespaces", true)]);

    step("a disowned entry stays");
    sandbox.write(FILE, format!("{original}disown: [access/AWSReservedSSO_Admin_0123]\n"));
    sandbox.plan(FILE).assert_actions(&[("access/AWSReservedSSO_Admin_0123", "disown")]);
    sandbox.apply(FILE);
    sandbox.write(FILE, &original);
    sandbox.assert_no_changes(FILE);
    assert!(entries().contains(&sso));

    step("another manifest uses an entry that gives what it wants, and cannot change it");
    let guest = |policy| {
        format!("{}access: [{{principal: '{developers}', policy: {policy}, namespaces: [web]}}]\n", guest_of("team"))
    };
    let guest = |policy| format!("{}aws: {{roles: {{apply: '{ACCOUNT}:role/deploy'}}}}\n", guest(policy));
    sandbox.write("guest.yaml", guest("view"));
    sandbox.assert_no_changes("guest.yaml");
    refuses(sandbox, &guest("admin"), &["belongs to eu-west-1/team/team"]);
}
