//! Templates, globs, kustomize and patches.

use serde_json::json;

use super::{Apps, FILE, config_map};
use crate::support::{Workspace, step};

#[test]
fn templates_and_kustomize_get_references_that_are_known_only_after_apply() {
    let apps = Apps::with_roles();
    apps.write("parts/a.yaml.hbs", config_map("a", "{{ cluster.vpcId }} {{ cluster.endpoint }}"));
    apps.write("parts/deep/b.yaml", config_map("b", "{{ left.as.it.is }}"));
    apps.write("base/kustomization.yaml", "resources: [c.yaml]");
    apps.write("base/c.yaml", config_map("c", "1"));
    let overlay = "resources: [../base]\nnamePrefix: prod-\nconfigMapGenerator: [{name: made, literals: [key=1]}]";
    apps.write("overlay/kustomization.yaml", overlay);
    apps.set(
        "
        kubernetes:
          - {name: parts, files: ['parts/*.hbs', 'parts/**/*.yaml']}
          - {name: built, namespace: built, kustomize: overlay}
          - name: inline
            objects:
              - {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: '{{ cluster.oidcIssuer }}'}}",
    );
    let plan = apps.converge();
    assert!(plan.change("kubernetes/parts/ConfigMap/default/a").to_string().contains("(known after apply)"));
    apps.use_cluster("apps");
    let cluster = &apps.aws("eks describe-cluster --name apps")["cluster"];
    let expected = [&cluster["resourcesVpcConfig"]["vpcId"], &cluster["endpoint"]].map(|it| it.as_str().unwrap());
    assert_eq!(apps.get("cm a", ".data.key"), expected.join(" "));
    assert_eq!(apps.get("cm b", ".data.key"), "{{ left.as.it.is }}");
    let issuer = apps.sh("kubectl get secret s -o 'jsonpath={.data.key}' | base64 -d");
    assert_eq!(cluster["identity"]["oidc"]["issuer"], issuer);

    step("a generated ConfigMap is followed by its successor");
    apps.write("overlay/kustomization.yaml", overlay.replace("key=1", "key=2"));
    assert_eq!(apps.converge().changes().len(), 2);
    assert_eq!(apps.get("-n built cm -l eks-deploy/owner", ".items[*].data.key"), "1 2");
}

#[test]
fn a_patch_is_undone_when_it_goes() {
    let apps = Apps::on_existing_cluster();
    apps.sh("kubectl apply -f k8s/web.yaml && kubectl annotate deploy web old=yes");
    let state = || apps.get("deploy web", ".spec}{.metadata.annotations.old}{.metadata.labels");
    let original = state();
    let patch = |name: &str, replicas: &str| {
        apps.set(&format!(
            "
            kubernetes:
              - name: {name}
                patch:
                  apiVersion: apps/v1
                  kind: Deployment
                  metadata: {{name: web, labels: {{new: 'yes'}}, annotations: {{old: null}}}}
                  spec:
                    {replicas}
                    strategy: {{type: Recreate, rollingUpdate: null}}
                    template:
                      spec:
                        containers: [{{name: web, image: 'nginx:patched', env: [{{name: A, value: b}}]}}]"
        ))
    };
    let address = "kubernetes/p/Deployment/default/web";
    let plan = patch("p", "replicas: 3").converge();
    assert_eq!(plan.assert_actions(&[(address, "update")]).fields(address).len(), 7, "{}", plan.json);
    let patched = ".spec.replicas}{.spec.strategy}{.spec.template.spec.containers[0].image}{.metadata.annotations.old";
    assert_eq!(apps.get("deploy web", patched), r#"3{"type":"Recreate"}nginx:patched"#);

    step("edits by hand are undone");
    apps.sh("kubectl set image deploy/web web=nginx:by-hand && kubectl annotate deploy web old=again");
    assert_eq!(
        apps.converge().fields(address),
        ["spec.template.spec.containers[web].image", "metadata.annotations.old"]
    );

    step("a field that leaves the patch gets its old value");
    let fields = json!([{"path": "spec.replicas", "before": 3, "after": 2}]);
    assert_eq!(patch("p", "").converge().change(address)["fields"], fields);

    step("the originals outlive a change of the entry's name");
    patch("q", "").converge();
    assert_eq!(apps.get("deploy web", patched), r#"2{"type":"Recreate"}nginx:patched"#);
    apps.set("").converge();
    assert_eq!(state(), original);
    assert!(!apps.sh("kubectl get deploy web -o yaml --show-managed-fields").contains("eks-deploy"));
}

#[test]
fn validate_names_the_place_and_the_fix() {
    let workspace = Workspace::offline().with_tools(&["kubernetes"]);
    workspace.write("remote/kustomization.yaml", "Resources: ['https://example.com/base']");
    workspace.write("outside/kustomization.yaml", "resources: [../../..]");
    workspace.write("broken/Chart.yaml", "{apiVersion: v2, name: broken, version: 0.1.0}");
    workspace.write("broken/templates/a.yaml", "{{ fail .Values.password }}");
    let a = config_map("a", "1");
    let patch = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {key: '2'}}";
    for (entries, expected) in [
        ("objects: [{apiVersion: v1, kind: ConfigMap}]".to_owned(), "has no `metadata.name`"),
        (format!("objects: [{}]", a.replace("ConfigMap", "ConfigMpa")), "did you mean `ConfigMap`?"),
        (format!("objects: [{}]", a.replace("ConfigMap", "Deployment")), "Deployment is in `apps`"),
        (format!("objects: [{a}, {a}]"), "is there twice"),
        (format!("objects: [{a}]}}, {{name: b, patch: {patch}"), "this patch sets `data.key`, and so does"),
        (format!("patch: {}", patch.replace("ConfigMap", "Secret")), "cannot change a Secret's values"),
        (format!("objects: [{a}], ignore: [{{kind: A, paths: [metadata]}}]"), "cannot be ignored"),
        ("kustomize: remote".to_owned(), "is remote"),
        ("kustomize: outside".to_owned(), "repository"),
        ("helm: {chart: broken, values: {password: hunter2}}".to_owned(), "cannot be rendered"),
        ("helm: {chart: minimal.yaml}".to_owned(), "not a chart's archive"),
    ] {
        let head = "version: 1\nname: a\ncluster: {existing: true}";
        workspace.write(FILE, format!("{head}\nkubernetes: [{{name: a, {entries}}}]"));
        let output = workspace.run(&format!("eks-deploy validate -f {FILE}"));
        output.fails().says(expected).says(".yaml:").says("help").never_says("hunter2");
    }
}
