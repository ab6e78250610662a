//! Whose an object is: moving, adopting, letting go and pruning.

use serde_json::json;

use super::{Apps, FILE, config_map, notes};
use crate::support::step;

const CRD: &str = "charts/issuer-controller/crds/clusterissuers.yaml";
const CRD_NAME: &str = "CustomResourceDefinition/clusterissuers.cert-manager.io";
const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, \
                     spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";

#[test]
fn objects_move_stay_and_go() {
    let apps = Apps::on_existing_cluster();
    let autoscaler = |version: &str| {
        format!(
            "{{apiVersion: autoscaling/{version}, kind: HorizontalPodAutoscaler, metadata: {{name: a}}, \
             spec: {{maxReplicas: 3, scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: a}}}}}}"
        )
    };
    let uids = || apps.get("-n team cm/a hpa/a", ".items[*].metadata.uid");
    let precious = format!("{{name: precious, namespace: team, wait: false, files: [{CRD}, claim.yaml]}}");
    apps.write("claim.yaml", CLAIM);
    let (a, v1) = (config_map("a", "1"), autoscaler("v1"));
    apps.set(&format!("kubernetes: [{precious}, {{name: one, namespace: team, objects: [{a}, {v1}]}}]")).converge();
    let before = uids();

    step("another entry, file and API version");
    apps.write("moved.yaml", format!("{a}\n---\n{}", autoscaler("v2")));
    let two = "{name: two, namespace: team, files: [moved.yaml]}";
    apps.set(&format!("kubernetes: [{precious}, {two}]")).converge().assert_actions(&[
        ("kubernetes/two/ConfigMap/team/a", "update"),
        ("kubernetes/two/HorizontalPodAutoscaler/team/a", "update"),
    ]);
    assert_eq!(uids(), before);

    step("another manifest cannot have them");
    apps.write("rival.yaml", apps.read(FILE).replace("name: apps", "name: rival"));
    apps.run("eks-deploy plan -f rival.yaml").fails().says("belongs to the manifest `apps`");

    step("namespaces, CRDs and volumes stay, and so does what is disowned");
    apps.set("disown: [kubernetes/two/ConfigMap]").converge().assert_actions(&[
        ("kubernetes/precious/Namespace/team", "disown"),
        (&format!("kubernetes/precious/{CRD_NAME}"), "disown"),
        ("kubernetes/precious/PersistentVolumeClaim/team/data", "disown"),
        ("kubernetes/two/ConfigMap/team/a", "disown"),
        ("kubernetes/two/HorizontalPodAutoscaler/team/a", "delete"),
    ]);
    assert!(["ns team", CRD_NAME, "-n team pvc data"].iter().all(|object| apps.has(object)));
    assert!(!apps.has("-n team hpa a"));
    assert_eq!(apps.get("-n team cm a", ".data.key"), "1");
    assert!(!apps.sh("kubectl -n team get cm a -o yaml --show-managed-fields").contains("eks-deploy"));

    step("allowDelete lets them go, but not from under what stays");
    apps.write("namespace.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: team}}");
    let plan = apps.set(&format!("kubernetes: [{}]", precious.replace("claim", "namespace.yaml, claim"))).converge();
    assert_eq!(plan.actions().iter().map(|(_, action)| *action).collect::<Vec<_>>(), ["adopt"; 3]);
    let allowed = format!("allowDelete: [Namespace/team, {CRD_NAME}, PersistentVolumeClaim/team/data]");
    let inside = a.replace("name: a", "name: b, namespace: team");
    apps.set(&format!("{allowed}\nkubernetes: [{{name: b, objects: [{inside}]}}]"));
    apps.plan_fails().says("would take ConfigMap/team/b with it");
    let plan = apps.set(&allowed).converge();
    assert!(plan.changes().iter().all(|change| change["action"] == "delete" && change["risk"] == "destructive"));
    assert!(!apps.has("ns team") && !apps.has(CRD_NAME));

    step("what kubectl made is adopted, and loses the fields that we leave out");
    apps.write("by-hand.yaml", apps.read("k8s/web.yaml").replace("image:", "args: [old]\n          image:"));
    apps.sh("kubectl apply -f by-hand.yaml && kubectl create cm made --from-literal key=1 --from-literal more=2");
    let uid = apps.get("deploy web", ".metadata.uid");
    apps.write("made.yaml", config_map("made", "1").replace("key:", "more: '2', key:"));
    let plan = apps.set("kubernetes: [{name: web, files: [k8s/web.yaml, made.yaml]}]").converge();
    assert!(plan.changes().iter().all(|change| change["action"] == "adopt"));
    assert_eq!(
        plan.change("kubernetes/web/Deployment/default/web")["fields"],
        json!([{"path": "spec.template.spec.containers[web].args", "before": ["old"], "after": null}])
    );
    assert_eq!(plan.fields("kubernetes/web/Service/default/web"), [""; 0]);
    assert_eq!(apps.get("deploy web", ".metadata.uid}{.spec.template.spec.containers[0].args"), uid);
    apps.write("made.yaml", config_map("made", "1"));
    assert_eq!(apps.converge().fields("kubernetes/web/ConfigMap/default/made"), ["data.more"]);
    assert_eq!(apps.get("cm made", ".data"), r#"{"key":"1"}"#);

    step("someone else's object of the same name is not pruned");
    apps.sh("kubectl delete cm made && kubectl create cm made");
    apps.edit(FILE, ", made.yaml", "");
    apps.converge().assert_actions(&[("kubernetes/web/ConfigMap/default/made", "disown")]);
    assert!(apps.has("cm made"));

    step("a kill after any write leaves the remainder");
    for writes in 2..=5 {
        let name = format!("killed-{writes}");
        apps.set(&format!("kubernetes: [{{name: k, objects: [{}]}}]", config_map(&name, "1")));
        apps.apply_killed_after(writes, FILE).exits(137);
        apps.sh(&format!("eks-deploy unlock -f {FILE}"));
        let plan = apps.converge();
        let address = format!("kubernetes/k/ConfigMap/default/{name}");
        if plan.actions().contains(&(&address, "update")) {
            assert!(notes(&plan, &address).contains("did not see it through"));
        }
        assert_eq!(apps.sh("kubectl get cm -l eks-deploy/owner=apps -o name"), format!("configmap/{name}"));
    }
}
