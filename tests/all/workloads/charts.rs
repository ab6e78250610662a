//! Where charts come from.

use std::net::TcpListener;

use super::{Apps, FILE, config_map};
use crate::support::{repository, step};

const ECR: &str = "123456789012.dkr.ecr.us-east-2.amazonaws.com";

#[test]
fn charts_come_from_directories_archives_repositories_and_ecr() {
    let mut apps = Apps::on_existing_cluster();
    for name in ["leaf", "local", "parent"] {
        apps.write(&format!("{name}/Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"));
        apps.write(&format!("{name}/values.yaml"), "a: default\nb: default\nc: default\n");
        let values = "{{ .Values.a }} {{ .Values.b }} {{ .Values.c }}";
        apps.write(
            &format!("{name}/templates/a.yaml"),
            config_map(&format!("'{{{{ .Release.Name }}}}-{name}'"), values),
        );
    }
    apps.sh("helm package leaf -d served && helm repo index served");
    apps.sh(&format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry \
         -addext subjectAltName=DNS:{ECR} -keyout key.pem -out cert.pem"
    ));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = repository().join("tests/all/workloads/chart_server.py");
    let mut server = apps.spawn(&format!("exec $SANDBOX_PYTHON {} {port}", server.display()));
    server.wait_for("listening");
    apps.sandbox.set_env("HTTPS_PROXY", &format!("http://127.0.0.1:{port}"));
    apps.sandbox.set_env("NO_PROXY", "127.0.0.1,localhost");
    let certificate = apps.path("cert.pem").display().to_string();
    apps.sandbox.set_env("AWS_CA_BUNDLE", &certificate);

    let repo = format!("http://127.0.0.1:{port}");
    let dependencies = format!(
        "dependencies: [{{name: leaf, version: 1.0.0, repository: '{repo}'}}, \
         {{name: local, version: 1.0.0, repository: 'file://../local'}}]\n"
    );
    apps.append("parent/Chart.yaml", &dependencies);
    apps.write("first.yaml", "{a: first, b: first, c: first}");
    apps.write("second.yaml.hbs", "{b: '{{ aws.region }}', c: second}");
    apps.set(&format!(
        "
        kubernetes:
          - name: directory
            helm: {{chart: parent, valuesFiles: [first.yaml, second.yaml.hbs], values: {{c: inline}}}}
          - {{name: archive, helm: {{chart: served/leaf-1.0.0.tgz}}}}
          - {{name: repository, helm: {{chart: leaf, repo: '{repo}', version: 1.0.0}}}}
          - {{name: ecr, helm: {{chart: 'oci://{ECR}/charts/leaf', version: 1.0.0}}}}"
    ));
    apps.converge();
    assert_eq!(apps.sh("helm list -q"), "archive\ndirectory\necr\nrepository");
    assert_eq!(apps.get("cm directory-parent", ".data.key"), "first eu-west-1 inline");
    assert!(["directory-leaf", "directory-local", "ecr-leaf"].iter().all(|name| apps.has(&format!("cm {name}"))));
    assert!(!apps.path("parent/charts").exists() && !apps.path("parent/Chart.lock").exists());

    step("other contents under the same version are a change");
    apps.edit("leaf/values.yaml", "a: default", "a: republished");
    apps.sh("helm package leaf -d served && helm repo index served");
    let plan = apps.planned();
    assert_eq!(plan.fields("kubernetes/repository"), ["chartDigest"]);
    assert_eq!(plan.fields("kubernetes/ecr/ConfigMap/default/ecr-leaf"), ["data.key"]);

    step("a version that is not there");
    apps.edit(FILE, "version: 1.0.0", "version: 9.9.9");
    apps.plan_fails().says("9.9.9").says("apps.yaml:");
}
