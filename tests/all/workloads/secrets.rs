//! No value of a Secret is ever shown, and a plan needs none.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::{Apps, FILE, notes};
use crate::support::{Output, step};

const AS_ADMIN: &str = "--role arn:aws:iam::123456789012:role/deploy";

/// Every value starts with these nine letters, which is a whole number of base64 groups.
const STEM: &str = "swordfish";

#[track_caller]
fn quietly(apps: &Apps, command: &str) -> Output {
    let output = apps.run(&format!("RUST_LOG=trace eks-deploy {command} -f {FILE}"));
    output.never_says(STEM).never_says(&STANDARD.encode(STEM)).never_says("115 119 111 114 100")
}

#[test]
fn values_stay_out_of_every_output() {
    let apps = Apps::with_roles();
    let put = |value: &str| {
        apps.aws(&format!("ssm put-parameter --overwrite --type SecureString --name /db/password --value {value}"))
    };
    let value = |name: &str| apps.sh(&format!("kubectl get secret {name} -o 'jsonpath={{.data.key}}' | base64 -d"));
    let secret = |name: &str, value: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{key: {value}}}}}")
    };
    apps.write("secret.yaml", secret("file", "swordfish-file").replace("key:", "extra: swordfish-extra, key:"));
    apps.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 0.1.0}");
    apps.write("chart/templates/secret.yaml", secret("chart", " {{ .Values.password }} "));
    apps.set(
        "
        kubernetes:
          - {name: file, files: [secret.yaml]}
          - {name: ssm, secret: {name: ssm, fromSsm: {key: /db/password}}}
          - {name: chart, helm: {chart: chart, values: {password: swordfish-chart}}}",
    );
    quietly(&apps, "plan").fails().says("the SSM parameter for `key` does not exist");
    put("swordfish-1");
    quietly(&apps, "apply --yes").succeeds();
    apps.use_cluster("apps");
    assert_eq!(["file", "ssm", "chart"].map(value), ["swordfish-file", "swordfish-1", "swordfish-chart"]);
    let plan = apps.planned();
    assert!(plan.assert_actions(&[]).json["warnings"].to_string().contains("planned from the inventory"));

    step("new values, planned by a role that may read Secrets and by one that may not");
    put("swordfish-2");
    apps.write("secret.yaml", secret("file", "swordfish-new"));
    apps.edit(FILE, "swordfish-chart", "swordfish-next");
    apps.reset_calls();
    for flags in ["--format json", "--format markdown", AS_ADMIN] {
        quietly(&apps, &format!("plan {flags}")).succeeds().says("version 2").says("Secret/default/chart");
    }
    let readable = apps.plan(&format!("{FILE} {AS_ADMIN}"));
    assert_eq!(readable.fields("kubernetes/ssm/Secret/default/ssm"), ["data.key"]);
    assert_eq!(readable.fields("kubernetes/file/Secret/default/file"), ["data.extra", "data.key"]);
    let reads = apps.calls().into_iter().filter(|call| call.action.starts_with("GetParameter"));
    assert!(reads.into_iter().all(|call| !call.details.to_string().contains("/db/password")));
    quietly(&apps, "apply --yes").succeeds();
    assert_eq!(["file", "ssm", "chart"].map(value), ["swordfish-new", "swordfish-2", "swordfish-next"]);
    assert_eq!(apps.get("secret file", ".data.extra"), "");

    step("a Secret that the plan could not see stops the creation, and is then adopted");
    apps.command("kubectl apply -f -").stdin(secret("theirs", "swordfish-theirs")).run().succeeds();
    apps.append("secret.yaml", &format!("\n---\n{}", secret("theirs", "swordfish-ours")));
    quietly(&apps, "apply --yes").fails().says("the new plan adopts it");
    assert_eq!(value("theirs"), "swordfish-theirs");
    quietly(&apps, &format!("plan {AS_ADMIN}")).succeeds().says("(hidden, changed)");
    apps.converge().assert_actions(&[("kubernetes/file/Secret/default/theirs", "adopt")]);
    assert!(!apps.sh("kubectl get secret theirs -o yaml").contains("swordfish-theirs"));

    step("its type cannot change in place");
    apps.edit("secret.yaml", "kind: Secret,", "kind: Secret, type: example.com/other,");
    apps.converge().assert_actions(&[("kubernetes/file/Secret/default/file", "replace")]);

    step("a server that quotes what it refuses");
    let policy = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "loud"},
         "spec": {"matchConstraints": {"resourceRules": [
                      {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["secrets"]}]},
                  "validations": [{"expression": "!has(object.data.key)", "messageExpression": "'weak: ' + string(object.data.key)"}]}},
        {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "loud"},
         "spec": {"policyName": "loud", "validationActions": ["Deny"]}},
    ]});
    apps.command("kubectl create -f -").stdin(policy.to_string()).run().succeeds();
    crate::support::eventually("the policy is in force", || {
        let refused = apps.run("kubectl create secret generic probe --from-literal key=swordfish --dry-run=server");
        refused.stderr.contains(STEM) || refused.stderr.contains(&STANDARD.encode(STEM))
    });
    apps.edit("secret.yaml", "swordfish-new", "swordfish-refused");
    quietly(&apps, "apply --yes").fails().says("loud refused the Secret");
    apps.edit("secret.yaml", "swordfish-refused", "swordfish-new");
    apps.edit(FILE, "swordfish-next", "swordfish-refused");
    quietly(&apps, "apply --yes").fails().says("withheld");
    quietly(&apps, &format!("plan {AS_ADMIN}")).succeeds();
    assert!(notes(&apps.planned(), "kubernetes/chart").contains("the last attempt failed"));

    step("nor is any in the inventory");
    let rows = "kubectl -n kube-system get cm eks-deploy.apps.0 -o 'jsonpath={.binaryData.*}' | base64 -d | gunzip";
    apps.run(rows).succeeds().says("Secret/default/file").never_says(STEM).never_says(&STANDARD.encode(STEM));
}
