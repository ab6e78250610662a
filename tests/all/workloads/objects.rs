//! Plain objects: what a plan shows, what an apply writes, and how long it waits.

use serde_json::json;

use super::{Apps, FILE, config_map, notes};
use crate::support::{eventually, step};

const WEB: &str = "kubernetes: [{name: web, namespace: web, timeout: 2m, files: [k8s/web.yaml]}]";
const DEPLOYMENT: &str = "kubernetes/web/Deployment/web/web";

#[test]
fn objects_are_compared_as_the_server_keeps_them() {
    let apps = Apps::on_existing_cluster();

    step("an unrelated APIService is dead");
    let dead = json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": "v1.dead.example.com"},
        "spec": {"group": "dead.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
                 "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "nowhere"}}});
    apps.command("kubectl create -f -").stdin(dead.to_string()).run().succeeds();

    step("a new namespace with objects in it, two nameless lists, and values that the server rewrites");
    let list = |name| format!("---\n{{apiVersion: v1, kind: ConfigMapList, items: [{}]}}\n", config_map(name, "1"));
    apps.append("k8s/web.yaml", &(list("one") + &list("two")));
    apps.append("k8s/web.yaml", "---\n{apiVersion: v1, kind: Namespace, metadata: {name: web}}\n");
    apps.edit("k8s/web.yaml", "cpu: 0.1, memory: 0.125Gi", "cpu: 1000m, memory: 1000M");
    apps.edit("k8s/web.yaml", "image: nginx:1.27", "image: nginx:1.27\n          env: []\n          tty: false");
    apps.set(WEB).converge().assert_actions(&[
        ("kubernetes/web/Namespace/web", "create"),
        ("kubernetes/web/ConfigMap/web/one", "create"),
        ("kubernetes/web/ConfigMap/web/two", "create"),
        (DEPLOYMENT, "create"),
        ("kubernetes/web/Service/web/web", "create"),
        ("kubernetes/web/PodDisruptionBudget/web/web", "create"),
    ]);
    assert_eq!(apps.get("-n web deploy web", ".status.readyReplicas"), "2");

    step("one change shows as one field, and writes that object and the inventory");
    apps.edit("k8s/web.yaml", "nginx:1.27", "nginx:1.28");
    apps.reset_calls();
    let image = "spec.template.spec.containers[web].image";
    let fields = json!([{"path": image, "before": "nginx:1.27", "after": "nginx:1.28"}]);
    assert_eq!(apps.converge().assert_actions(&[(DEPLOYMENT, "update")]).change(DEPLOYMENT)["fields"], fields);
    let writes = apps.writes().into_iter().filter(|call| call.service == "kubernetes");
    let written: Vec<_> = writes.map(|call| call.details["name"].clone()).collect();
    assert_eq!(written, ["eks-deploy.apps.0", "web", "eks-deploy.apps.0"]);

    step("edits by hand are undone, and what others add stays");
    apps.sh("kubectl -n web scale deploy web --replicas 3 && kubectl -n web delete cm one");
    apps.sh("kubectl -n web annotate cm two theirs=yes");
    let plan = apps.converge();
    plan.assert_actions(&[(DEPLOYMENT, "update"), ("kubernetes/web/ConfigMap/web/one", "create")]);
    assert_eq!(plan.change(DEPLOYMENT)["fields"], json!([{"path": "spec.replicas", "before": 3, "after": 2}]));
    assert!(notes(&plan, DEPLOYMENT).contains("outside this manifest"));
    assert_eq!(apps.get("-n web cm two", ".metadata.annotations.theirs"), "yes");

    step("a mistyped field, type or kind is an error with its line");
    let line = apps.read("k8s/web.yaml").lines().position(|line| line.contains("image:")).unwrap() + 1;
    for (right, wrong, message) in
        [("image:", "imgae:", "did you mean `image`?"), ("image: nginx:1.28", "image: [nginx]", "must be text")]
    {
        apps.edit("k8s/web.yaml", right, wrong);
        apps.plan_fails().says(message).says(&format!("k8s/web.yaml:{line}:"));
        apps.edit("k8s/web.yaml", wrong, right);
    }
    apps.edit("k8s/web.yaml", "policy/v1", "policy/v1beta1");
    apps.plan_fails().says("use policy/v1");
    apps.edit("k8s/web.yaml", "policy/v1beta1", "policy/v1");

    step("an immutable field plans a replacement, and an invalid successor does not cost the object");
    let uid = apps.get("-n web deploy web", ".metadata.uid");
    apps.edit("k8s/web.yaml", "matchLabels: {app: web}", "matchLabels: {app: web, tier: front}");
    apps.apply_fails().says("does not match template");
    assert_eq!(apps.get("-n web deploy web", ".metadata.uid"), uid);
    apps.edit("k8s/web.yaml", " labels: {app: web}", " labels: {app: web, tier: front}");
    let plan = apps.converge();
    assert_eq!(plan.assert_actions(&[(DEPLOYMENT, "replace")]).change(DEPLOYMENT)["risk"], "destructive");
    assert_ne!(apps.get("-n web deploy web", ".metadata.uid"), uid);

    step("an image that cannot be pulled");
    apps.edit("k8s/web.yaml", "nginx:1.28", "does-not-exist:1");
    apps.edit(FILE, "2m", "40s");
    apps.apply_fails().says("an image cannot be pulled").says("pod web-").says("Image").says("event of");
    apps.planned().assert_actions(&[(DEPLOYMENT, "update")]);
    apps.edit("k8s/web.yaml", "does-not-exist:1", "nginx:1.28");
    apps.set(WEB).converge();

    step("throttling and server errors are ridden out, also when a manifest has nothing left");
    apps.sh("kubectl delete apiservice v1.dead.example.com && sandbox fault --throttle 0.1 --errors 0.1");
    apps.set("").converge().assert_has(DEPLOYMENT, "delete").assert_has("kubernetes/web/Namespace/web", "disown");
    assert!(!apps.has("-n web deploy web") && !apps.has("-n kube-system cm eks-deploy.apps.0"));
}

#[test]
fn fields_that_are_someone_elses_are_left_to_them() {
    let apps = Apps::on_existing_cluster();
    let replicas = || apps.get("-n web deploy web", ".spec.replicas");
    apps.set(WEB).converge();

    step("replicas leave the file while they are still ours alone, and do not dip");
    apps.sh("kubectl -n web autoscale deploy web --min 1 --max 5");
    let generation = || apps.get("-n web deploy web", ".metadata.generation").parse::<u32>().unwrap();
    let before = generation();
    apps.edit("k8s/web.yaml", "  replicas: 2\n", "");
    apps.assert_no_changes(FILE);
    apps.edit("k8s/web.yaml", "nginx:1.27", "nginx:1.28");
    assert_eq!(apps.converge().fields(DEPLOYMENT), ["spec.template.spec.containers[web].image"]);
    assert_eq!(replicas(), "2");
    // Every change of the spec counts, so with only one there was no other number in between.
    assert_eq!(generation(), before + 1);

    step("the autoscaler's number is no change, even with replicas in the file");
    apps.sh(r#"kubectl -n web patch hpa web -p '{"spec": {"minReplicas": 3}}'"#);
    eventually("the autoscaler has scaled", || replicas() == "3");
    apps.assert_no_changes(FILE);
    apps.edit("k8s/web.yaml", "spec:\n  selector:", "spec:\n  replicas: 2\n  selector:");
    apps.assert_no_changes(FILE);
    apps.edit("k8s/web.yaml", "nginx:1.28", "nginx:1.29");
    apps.converge();
    assert_eq!(replicas(), "3");

    step("without the autoscaler, the file counts again");
    apps.sh("kubectl -n web delete hpa web");
    assert_eq!(apps.converge().fields(DEPLOYMENT), ["spec.replicas"]);

    step("an ignored field keeps its live value through other changes");
    let ignore = "ignore: [{kind: Deployment, paths: ['spec.template.spec.containers[web].image']}], files";
    apps.set(&WEB.replace("files", ignore)).converge();
    apps.sh("kubectl -n web set image deploy/web web=nginx:by-hand");
    apps.assert_no_changes(FILE);
    apps.edit("k8s/web.yaml", "replicas: 2", "replicas: 1");
    assert_eq!(apps.converge().fields(DEPLOYMENT), ["spec.replicas"]);
    assert_eq!(apps.get("-n web deploy web", ".spec.template.spec.containers[0].image"), "nginx:by-hand");

    step("aggregated rules and an injected CA are the controllers'");
    let filled = |label: &str| {
        format!(
            "
            kubernetes:
              - name: filled
                objects:
                  - apiVersion: rbac.authorization.k8s.io/v1
                    kind: ClusterRole
                    metadata: {{name: sum, labels: {{v: {label}}}}}
                    aggregationRule:
                      clusterRoleSelectors: [{{matchLabels: {{rbac.authorization.k8s.io/aggregate-to-view: 'true'}}}}]
                    rules: []
                  - apiVersion: admissionregistration.k8s.io/v1
                    kind: ValidatingWebhookConfiguration
                    metadata: {{name: hook, labels: {{v: {label}}}}}
                    webhooks:
                      - {{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1],
                         clientConfig: {{caBundle: Cg==, service: {{name: a, namespace: a}}}}}}"
        )
    };
    apps.set(&filled("a")).converge();
    let inject = r#"{"webhooks": [{"name": "a.example.com", "clientConfig": {"caBundle": "Y2E="}}]}"#;
    apps.command("kubectl patch validatingwebhookconfiguration hook -p").arg(inject).run().succeeds();
    apps.assert_no_changes(FILE);
    apps.set(&filled("b")).converge();
    assert_eq!(apps.get("validatingwebhookconfiguration hook", ".webhooks[0].clientConfig.caBundle"), "Y2E=");
    assert!(apps.get("clusterrole sum", ".rules").contains("configmaps"));
}
