//! The wording and places of errors in a manifest's syntax and shape.

use super::*;

fn transcript(cases: &[(&str, String)]) -> String {
    let checkout = Checkout::new(&[]);
    let section = |(case, text): &(&str, String)| {
        checkout.write("m.yaml", text);
        format!("# {case}\n{}\n", checkout.load("m.yaml").expect_err(case))
    };
    cases.iter().map(section).collect::<Vec<_>>().join("\n")
}

#[test]
fn text_that_is_no_manifest() {
    let head = |fields: &str| format!("{HEAD}{fields}\n");
    let aliases: String = (0..20).map(|n| format!("a{}: &a{} [*a{n}, *a{n}, *a{n}]\n", n + 1, n + 1)).collect();
    let errors = transcript(&[
        ("empty", "# nothing\n".into()),
        ("a list", "- a\n".into()),
        ("eksctl", "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\n".into()),
        ("an object", "apiVersion: v1\nkind: Namespace\n".into()),
        ("two documents", head("---\nname: other")),
        ("a tab", head("cluster:\n\tversion: 1.34")),
        ("a tab after spaces", head("cluster:\n  vpc: main\n\tversion: 1.34")),
        ("duplicate keys", head("tags: {a: b, a: c}\nname: again")),
        ("unquoted braces", head("tags:\n  env: {{ vars.env }}")),
        ("unquoted braces, then text", head("tags:\n  env: {{ vars.env }}-a")),
        ("unquoted braces in a list", head("disown: [a-{{ vars.env }}]")),
        ("a tag", head("tags: {env: !Ref Env}")),
        ("an open quote", head("tags: {env: \"prod}")),
        ("bad indentation", head("cluster:\n  vpc: main\n   version: 1.34")),
        ("a no-break space", head("cluster:\u{A0}a\ntags: {}")),
        ("a code fence", format!("```yaml\n{HEAD}```\n")),
        ("a merge conflict", head("<<<<<<< HEAD\ntags: {}\n=======\n>>>>>>> main")),
        ("an unknown alias", head("tags: *none")),
        ("a circular alias", head("tags: &a [*a]")),
        ("too many aliases", head(&format!("a0: &a0 [x]\n{aliases}"))),
        ("too deep", head(&format!("tags: {}{}", "[".repeat(101), "]".repeat(101)))),
        ("too large", head(&"#".repeat(5 << 20))),
        ("a reserved character", head("tags: {a: b\u{FDD0}}")),
        ("a reserved character, escaped", head("tags: {a: \"\\uFDD1\"}")),
    ]);
    insta::assert_snapshot!(errors);
}

#[test]
fn all_faults_at_once_and_each_once() {
    let text = r#"version: 1
name: demo
nodegroups: {}
colour: blue
cluster:
  verison: "1.34"
  vpc: [main]
  subnets: subnet-0a
  logs: [api, audits]
  endpoint: {public: [52.94.76.1], private: maybe}
  secretsKey:
fargateProfiles:
  web: {selector: [{namespace: web}]}
  jobs: {}
nodeGroups:
  a: {size: {min: 5, max: ten}, taints: dedicated}
  b: {size: {min: 5}, os: ubuntu, drainTimeout: 15}
addons:
  coredns: v1.11.1
  vpc-cni: {polices: [a]}
serviceAccounts:
  uploader: {}
tags: {env: "{{ vars.env }}", zone: "{{ aws.zone }}"}
kubernetes:
  - {name: a, files: [missing.yaml]}
  - {name: b, file: [a.yaml]}
  - {name: c}
  - {name: d, objects: [], kustomize: a}
  - {name: e, helm: {chart: a, repo: "https://example.com", version: 1, values: hunter2}}
  - {name: f, namespace: Web, files: [[a], also-missing.yaml]}
"#;
    let errors = transcript(&[("many", text.into()), ("no version", format!("name: demo\n{CLUSTER}"))]);
    insta::assert_snapshot!(errors);
}
