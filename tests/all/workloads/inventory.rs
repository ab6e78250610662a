//! The inventory at scale, and for a role that is confined to a namespace.

use super::{Apps, FILE, config_map};
use crate::support::step;

/// Enough for a second shard and a third page of a list. `OBJECTS=20000` tries the full size.
const OBJECTS: usize = 1200;

#[test]
fn a_confined_role_keeps_many_objects() {
    let objects = std::env::var("OBJECTS").map_or(OBJECTS, |count| count.parse().unwrap());
    let apps = Apps::on_existing_cluster();
    let entry = "--cluster-name minimal --principal-arn arn:aws:iam::123456789012:role/deploy";
    apps.aws(&format!("eks create-access-entry {entry}"));
    let policy = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSAdminPolicy";
    let scope = "type=namespace,namespaces=team";
    apps.aws(&format!("eks associate-access-policy {entry} --policy-arn {policy} --access-scope {scope}"));
    apps.sh("kubectl create ns team");
    let write = |count: usize| {
        apps.write(
            "many.yaml",
            (0..count).map(|n| format!("---\n{}\n", config_map(&format!("n{n}"), "1"))).collect::<String>(),
        );
    };
    let count = |selector: &str| apps.sh(&format!("kubectl -n team get cm -l {selector} -o name")).lines().count();
    let requests = || apps.calls().into_iter().filter(|call| call.service == "kubernetes").collect::<Vec<_>>();
    write(objects);
    apps.set(
        "
        aws: {roles: {apply: 'arn:aws:iam::123456789012:role/deploy'}}
        inventoryNamespace: team
        kubernetes: [{name: many, namespace: team, files: [many.yaml]}]",
    );

    step("the inventory is written for many objects at a time");
    apps.reset_calls();
    apps.apply(FILE);
    assert_eq!([count("eks-deploy/owner"), count("eks-deploy/inventory")], [objects, objects.div_ceil(1000)]);
    let writes = requests().iter().filter(|call| call.write).count() - objects;
    assert!(writes < objects / 10, "{writes} writes of the inventory");

    step("an unchanged plan reads pages, not objects");
    apps.reset_calls();
    apps.assert_no_changes(FILE);
    eprintln!("{objects} objects: {writes} writes of the inventory, {} requests to plan", requests().len());
    assert!(requests().len() <= 10 + objects / 500, "{:#?}", requests());

    step("pruning reaches across shards");
    write(999);
    apps.apply(FILE);
    assert_eq!(count("eks-deploy/owner"), 999);
    apps.assert_no_changes(FILE);

    step("an inventory from a later release is refused");
    apps.sh(r#"kubectl -n team patch cm eks-deploy.apps.0 -p '{"data": {"format": "2"}}'"#);
    apps.plan_fails().says("has format 2");
}
