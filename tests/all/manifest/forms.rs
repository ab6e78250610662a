//! However a file was saved, it gives the plan of the clean one.

use serde_json::Value;

use crate::support::{Sandbox, step};

const MANIFEST: &str = r#"version: 1
name: forms
tags: {account: "012345678901", team: "Größe 東京 فريق"}
cluster: {version: "1.30", vpc: main, deletionProtection: true}
nodeGroups:
  one: {size: {min: 1, max: 3}, labels: {tier: web}}
  two: {size: {min: 1, max: 3}, labels: {tier: web}, spot: true}
kubernetes:
  - {name: app, namespace: web, files: [app.yaml]}
"#;

const OBJECTS: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: app, labels: {app: web}, annotations: {app: web}}
data:
  greeting: |
    Größe 東京
    فريق 🙂
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  enableServiceLinks: true
  containers: [{name: app, image: nginx}]
  volumes: [{name: app, configMap: {name: app, defaultMode: 420}}]
"#;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{FEFF}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(bytes).collect()
}

fn json(text: &str) -> Vec<u8> {
    let documents = text.split("---\n").map(|document| serde_saphyr::from_str::<Value>(document).unwrap());
    documents.map(|document| format!("{document:#}\n")).collect::<String>().into()
}

#[test]
fn each_form_of_a_file_gives_the_same_plan() {
    let sandbox = Sandbox::start();
    let id = |manifest: &[u8], objects: &[u8]| {
        sandbox.write("forms.yaml", manifest);
        sandbox.write("app.yaml", objects);
        sandbox.plan("forms.yaml").id().to_owned()
    };
    let edited = |old: &str, new: &str| {
        assert!(MANIFEST.contains(old) || OBJECTS.contains(old), "no {old}");
        id(MANIFEST.replace(old, new).as_bytes(), OBJECTS.replace(old, new).as_bytes())
    };
    let clean = id(MANIFEST.as_bytes(), OBJECTS.as_bytes());

    step("the id does depend on the values below");
    for (old, new) in [("012345678901", "12345678901"), ("420", "644"), ("🙂", "?"), ("Links: true", "Links: false")]
    {
        assert_ne!(edited(old, new), clean, "{new}");
    }

    type Save = fn(&str) -> Vec<u8>;
    let saved: [(&str, Save); 6] = [
        ("a byte order mark", |text| format!("\u{FEFF}{text}").into()),
        ("CRLF", |text| text.replace('\n', "\r\n").into()),
        ("UTF-16 from PowerShell", |text| utf16(text, u16::to_le_bytes)),
        ("big-endian UTF-16", |text| utf16(text, u16::to_be_bytes)),
        ("empty documents", |text| format!("---\n# nothing\n---\n{text}---\n---\n").into()),
        ("JSON", json),
    ];
    for (form, save) in saved {
        step(form);
        assert_eq!(id(&save(MANIFEST), &save(OBJECTS)), clean, "{form}");
    }

    let groups = "{size: {min: 1, max: 3}, labels: {tier: web}}\n  two: {size: {min: 1, max: 3}, labels: {tier: web},";
    for (old, new) in [
        (groups, "&group {size: {min: 1, max: 3}, labels: {tier: web}}\n  two: {<<: *group,"),
        ("labels: {app: web}, annotations: {app: web}", "labels: &app {app: web}, annotations: {<<: *app}"),
        ("\"1.30\"", "1.30"),
        ("\"012345678901\"", "012345678901"),
        (": true", ": yes"),
        ("420", "0644"),
        ("\"Größe 東京 فريق\"", "\"Gr\\u00f6\\u00dfe \\u6771\\u4eac فريق\""),
    ] {
        step(new);
        assert_eq!(edited(old, new), clean, "{new}");
    }

    step("spaces and other scripts in paths");
    sandbox.write("my clusters/東京 prod.yaml", MANIFEST.replace("app.yaml", "k8s files/größe app.yaml"));
    sandbox.write("my clusters/k8s files/größe app.yaml", OBJECTS);
    assert_eq!(sandbox.plan("'my clusters/東京 prod.yaml'").id(), clean);

    step("an inherited entry that is emptied is as good as none");
    sandbox.write("base.yaml", format!("{MANIFEST}  - {{name: old, namespace: old, files: [k8s/web.yaml]}}\n"));
    let over = "extends: base.yaml\nkubernetes: [{name: old, namespace: null, files: null, objects: []}]\n";
    assert_eq!(id(over.as_bytes(), OBJECTS.as_bytes()), clean);
    assert!(sandbox.writes().is_empty());
}
