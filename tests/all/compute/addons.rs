//! Add-ons.

use serde_json::{Value, json};

use super::rig::{Case, FILE, Rig, case};
use crate::support::step;

const EBS: &str = "aws-ebs-csi-driver";

fn addon(name: &str, settings: Value) -> Value {
    json!({"addons": {name: settings}})
}

#[test]
fn every_field_of_an_add_on() {
    let rig = Rig::start(json!({"nodeGroups": {"g": {"size": {"min": 1}}}}));
    let listed = "aws eks list-addons --cluster-name rig --query 'sort(addons)' --output text";
    let cni_env = "kubectl get daemonset aws-node -n kube-system -o 'jsonpath={..env[*].name}' | xargs -n1 | sort";
    let pinned = "v1.12.3-eksbuild.2";
    let cases = [
        case(addon("kube-proxy", json!(false)), &["delete addons/kube-proxy disruptive"], listed, "coredns vpc-cni"),
        case(
            addon("metrics-server", json!(true)),
            &["create addons/metrics-server none"],
            listed,
            "coredns kube-proxy metrics-server vpc-cni",
        ),
        case(
            addon("vpc-cni", json!({"values": {"env": {"WARM_IP_TARGET": "3"}}})),
            &["update addons/vpc-cni none"],
            cni_env,
            "WARM_IP_TARGET",
        ),
        Case {
            kept: true,
            ..case(
                addon("coredns", json!({"version": pinned})),
                &["update addons/coredns none"],
                "addon coredns addonVersion",
                pinned,
            )
        },
    ];
    cases.into_iter().for_each(|case| rig.round_trip(case));

    step("values that someone else set outlive ours");
    rig.aws(r#"eks update-addon --cluster-name rig --addon-name vpc-cni --configuration-values 'env: {ENABLE_POD_ENI: "true"}'"#);
    rig.sees("addon vpc-cni status", "ACTIVE");
    rig.assert_no_changes(FILE);
    let values = json!({"values": {"env": {"WARM_IP_TARGET": "3"}}});
    rig.round_trip(case(
        addon("vpc-cni", values),
        &["update addons/vpc-cni none"],
        cni_env,
        "ENABLE_POD_ENI WARM_IP_TARGET",
    ));

    step("a role exists first, and is passed at creation");
    let policies = json!(["service-role/AmazonEBSCSIDriverPolicy"]);
    rig.patch(addon(EBS, json!({"policies": policies, "roleName": "ebs"})));
    rig.reset_calls();
    rig.converge();
    let writes = rig.writes();
    let at = |action: &str| writes.iter().rposition(|call| call.action == action).unwrap();
    assert!(at("AttachRolePolicy") < at("CreateAddon"));
    assert!(writes[at("CreateAddon")].details["params"]["serviceAccountRoleArn"].as_str().unwrap().ends_with("/ebs"));
    assert!(
        rig.sh("aws iam get-role --role-name ebs").contains("system:serviceaccount:kube-system:ebs-csi-controller-sa")
    );

    let statement = json!({"Effect": "Allow", "Action": "kms:CreateGrant", "Resource": "*"});
    rig.write("ebs.json", json!({"Version": "2012-10-17", "Statement": [statement]}).to_string());
    let inline_actions = "for name in $(aws iam list-role-policies --role-name ebs --query PolicyNames --output text); do \
         aws iam get-role-policy --role-name ebs --policy-name $name --query 'PolicyDocument.Statement[].Action' --output text; done";
    for settings in [json!({"statements": [statement]}), json!({"policyFiles": ["ebs.json"]})] {
        let plan = [format!("update addons/{EBS}/role none")];
        rig.round_trip(case(addon(EBS, settings), &plan, inline_actions, "kms:CreateGrant"));
    }

    let role_of_pods = format!(
        "addon {EBS} serviceAccountRoleArn | sed 's|.*/||'; \
         aws eks list-pod-identity-associations --cluster-name rig --query associations[].serviceAccount --output text"
    );
    for (settings, expected) in [
        (json!({"via": "pod-identity"}), "None ebs-csi-controller-sa"),
        (json!({"policies": null, "roleName": null}), "None"),
        (json!({"policies": null, "roleName": null, "role": rig.make_role("given", "ec2.amazonaws.com")}), "given"),
    ] {
        step(&settings.to_string());
        let before = rig.patch(addon(EBS, settings));
        rig.plan(FILE).assert_has(&format!("addons/{EBS}"), "update");
        rig.converge();
        assert_eq!(rig.look(&role_of_pods), expected);
        rig.set(before);
        rig.converge();
        assert_eq!(rig.look(&role_of_pods), "ebs");
    }

    step("an update that fails shows its cause, and the next apply makes it");
    rig.patch(addon("coredns", json!({"values": {"replicaCount": 3}})));
    rig.sh("sandbox fault --failed-updates 1");
    rig.try_apply().fails().says("addons/coredns").says("Failed");
    rig.plans(&["update addons/coredns none"]);
    rig.converge();
    assert_eq!(rig.kubectl("get deployment coredns -n kube-system")["spec"]["replicas"], 3);

    step("one that is disowned keeps running, and is adopted with nothing but tags");
    let before = rig.patch(json!({"addons": {"coredns": false}, "disown": ["addons/coredns"]}));
    rig.plans(&["disown addons/coredns none"]);
    rig.converge();
    rig.set(before);
    rig.plans(&["adopt addons/coredns none"]);
    rig.reset_calls();
    rig.converge();
    assert_eq!(rig.written("eks"), ["TagResource"]);
}
