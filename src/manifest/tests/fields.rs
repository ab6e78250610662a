//! What fields are read as, and their defaults.

use serde_json::json;

use super::*;
use crate::manifest::yaml::{self, Dialect, File};
use crate::manifest::*;

#[test]
fn every_example_loads() {
    for name in ["fargate", "first", "minimal", "platform", "private", "windows"] {
        let origin = Origin::File(format!("{name}.yaml").into());
        let request = Request { origin, root: Some(project("tests/manifests")), vars: vec![], var_files: vec![] };
        super::load(&request).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

/// It shows fields that exclude each other, so it is typed but not checked.
#[test]
fn the_reference_has_a_type_for_every_field() {
    let text = fs::read_to_string(project("tests/manifests/reference.yaml")).unwrap();
    let tree = yaml::parse(&File::at("reference.yaml"), &text, Dialect::Ours).unwrap().remove(0);
    let mut findings = Findings::default();
    let manifest: Manifest = typing::read(&tree, &mut findings).unwrap();
    assert_eq!(findings.problems, []);

    let group = &manifest.node_groups["general"];
    assert_eq!(group.image, Some(Image::Release("1.34.2-20261201".into())));
    assert_eq!(group.ingress[0].ports, Some(Ports { from: 30000, to: 32767 }));
    assert_eq!(group.egress[0].to, Peer::SecurityGroup("database".into()));
    assert_eq!(group.launch_template.as_ref().unwrap().version, TemplateVersion::Number(3));
    assert_eq!(json!(group.os_config), json!({"kubelet": {"config": {"maxPods": 58}}}));
    assert_eq!(manifest.cluster.endpoint.public, PublicAccess::Cidrs(vec!["52.94.76.0/24".parse().unwrap()]));
    assert_eq!(manifest.addons["kube-proxy"], Addon::Off);
    let driver = manifest.addons["aws-ebs-csi-driver"].settings().unwrap();
    assert_eq!(driver.permissions.policies, ["service-role/AmazonEBSCSIDriverPolicy"]);
    assert_eq!(manifest.roles["karpenter-node"].trust, ["ec2.amazonaws.com"]);
    let account = &manifest.service_accounts[&"web/uploader".parse().unwrap()];
    assert_eq!(account.permissions.role_name.as_deref(), Some("portal-uploader"));
    let sources: Vec<_> = manifest.kubernetes.iter().map(|entry| entry.source.key()).collect();
    assert_eq!(sources, ["helm", "files", "kustomize", "objects", "secret", "patch", "certificate"]);
}

#[test]
fn left_out_means_the_default() {
    let fields = "nodeGroups:\n  bare:\naddons: {kube-proxy: no, metrics-server: }\n\
                  kubernetes: [{name: web, helm: {chart: 'oci://example.com/web', version: 1.10}}]";
    let manifest = with(fields).unwrap().manifest;
    assert_eq!(manifest.cluster_name(), "demo");
    assert_eq!(manifest.cluster.endpoint, Endpoint::default());
    assert_eq!(manifest.node_groups["bare"], NodeGroup::default());
    let on: Vec<_> = manifest.addons.iter().filter(|(_, addon)| addon.settings().is_some()).map(|(n, _)| n).collect();
    assert_eq!(on, ["coredns", "metrics-server", "vpc-cni"]);
    let entry = &manifest.kubernetes[0];
    let Source::Helm(helm) = &entry.source else { panic!("not a chart") };
    assert_eq!((entry.wait, entry.timeout), (true, Duration::minutes(5)));
    assert_eq!((helm.release.as_str(), helm.version.as_deref()), ("web", Some("1.10")));

    assert!(with("cluster: {existing: true}").unwrap().manifest.addons.is_empty());
    let everyone = with("cluster: {version: 1.34, endpoint: {public: [0.0.0.0/0]}}").unwrap().manifest;
    assert_eq!(everyone.cluster.endpoint.public, PublicAccess::On);
}

#[test]
fn our_fields_keep_their_spelling_and_objects_read_as_in_kubectl() {
    let values = "{a: 1.30, b: 0644, c: yes, d: 012345678901}";
    let fields = format!(
        "cluster: {{version: 1.30, subnets: {{tags: {values}}}}}\naws: {{account: 012345678901}}\ntags: {values}\n\
         kubernetes: [{{name: a, objects: [{values}]}}, {{name: b, patch: {{gone: null, bare: }}}}]"
    );
    let manifest = with(&fields).unwrap().manifest;
    let written = pairs(&[("a", "1.30"), ("b", "0644"), ("c", "yes"), ("d", "012345678901")]);
    assert_eq!(manifest.cluster.version, Some(Version::new(30)));
    assert_eq!(manifest.aws.account.as_deref(), Some("012345678901"));
    assert_eq!(manifest.tags, written);
    assert_eq!(manifest.cluster.subnets, Some(Subnets::Tagged(written)));
    let object = json!({"a": 1.3, "b": 420, "c": true, "d": 12_345_678_901_u64});
    assert_eq!(manifest.kubernetes[0].source, Source::Objects(vec![object]));
    assert_eq!(manifest.kubernetes[1].source, Source::Patch(json!({"gone": null, "bare": null})));
}

#[test]
fn files_as_people_save_them_mean_the_same() {
    let clean = "version: 1\nname: demo\ntags: {équipe: 日本語}\ncluster:\n  version: \"1.30\"\nnodeGroups:\n  \
                 a: {spot: true, userData: {before: \"one\\ntwo\\n\"}}\n  b: {spot: true, size: {min: 1}}\n";
    let blocks = "version: 1\nname: demo\ntags: {équipe: 日本語}\ncluster:\n  version: 1.30\nnodeGroups:\n  a:\n    \
                  <<: &spot {spot: yes}\n    userData:\n      before: |\n        one\n        two\n  b:\n    \
                  size: {min: 1}\n    <<: [*spot, {size: {min: 0}}]\n";
    let json = json!({"version": 1, "name": "demo", "tags": {"équipe": "日本語"}, "cluster": {"version": "1.30"},
        "nodeGroups": {"a": {"spot": true, "userData": {"before": "one\ntwo\n"}}, "b": {"spot": true, "size": {"min": 1}}}});
    let windows = format!("\u{FEFF}{}", blocks.replace('\n', "\r\n"));
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let forms = [
        ("anchors, merge keys and blocks", blocks.into()),
        ("a BOM and CRLF", windows.clone().into_bytes()),
        ("CR", blocks.replace('\n', "\r").into()),
        ("UTF-16 from PowerShell", utf16(&windows, u16::to_le_bytes)),
        ("UTF-16, big-endian", utf16(&windows, u16::to_be_bytes)),
        ("UTF-16 with no BOM", utf16(blocks, u16::to_le_bytes)),
        ("empty documents", format!("%YAML 1.1\n---\n# none\n---\n{clean}...\n---\n").into()),
        ("no final newline", clean.trim_end().into()),
        ("JSON", json.to_string().into()),
        ("JSON indented with tabs", format!("{json:#}").replace("  ", "\t").into()),
    ];
    let checkout = Checkout::new(&[("clean.yaml", clean)]);
    let expected = checkout.load("clean.yaml").unwrap().manifest;
    for (form, bytes) in forms {
        checkout.write("my files/манифест.yaml", bytes);
        let loaded = checkout.load("my files/манифест.yaml").unwrap_or_else(|error| panic!("{form}: {error}"));
        assert_eq!(loaded.manifest, expected, "{form}");
    }
}

#[test]
fn places_fall_back_to_the_nearest_ancestor() {
    let checkout = Checkout::new(&[("a.yaml", ""), ("b.yaml", "")]);
    let manifest = checkout.with("kubernetes:\n  - name: web\n    files: [a.yaml, b.yaml]").unwrap().manifest;
    let place = |path: &[&str]| manifest.place(path).unwrap().to_string();
    assert_eq!(place(&["kubernetes", "0", "files", "1"]), "m.yaml:5:21");
    assert_eq!(place(&["kubernetes", "0", "timeout"]), "m.yaml:4:5");
    assert_eq!(place(&["nodeGroups", "none"]), "m.yaml:1:1");
    assert!(manifest.is_written(&["kubernetes", "0", "name"]) && !manifest.is_written(&["kubernetes", "0", "wait"]));
}

#[test]
fn scalars_display_as_they_parse() {
    fn check<T: std::str::FromStr + ToString>(valid: &[&str], invalid: &[&str]) {
        for text in valid {
            assert_eq!(text.parse::<T>().ok().map(|value| value.to_string()).as_deref(), Some(*text));
        }
        for text in invalid {
            assert!(text.parse::<T>().is_err(), "{text}");
        }
    }
    check::<Version>(&["1.9", "1.34"], &["1", "v1.34", "1.34.2", "2.0", "1.+3"]);
    check::<Duration>(&["1s", "15m", "1h30m5s", "24h"], &["", "5", "0s", "1.5h", "30m1h", "25h", "5ms"]);
    check::<Taint>(&["a=b:NoSchedule", "example.com/a:NoExecute"], &["a=b", "a=b:NO_SCHEDULE"]);
    check::<Ports>(&["443", "0-65535"], &["2-1", "65536", "-1", "http"]);
    check::<MaxUnavailable>(&["1", "25%"], &["0", "101", "0%", "%"]);
    check::<Peer>(&["10.0.0.0/8", "::/0", "pl-0a1b", "web", "pl-ugins"], &["10.0.0.1", "10.0.0.1/8", "10.0.0/8", ""]);
    check::<TemplateVersion>(&["3", "$Latest", "$Default"], &["0", "latest"]);
    assert!(Version::new(9) < Version::new(34));
    assert_eq!([3, 10].map(|size| MaxUnavailable::Percent(25).of(size)), [1, 2]);
}
