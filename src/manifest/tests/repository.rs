//! Confinement, listing, and the record of what was read.

use super::*;
use crate::manifest::{INLINE, Source, limits};

#[test]
fn no_path_or_link_leaves_the_repository() {
    let checkout = Checkout::new(&[("../out.yaml", "secret"), ("dir/a.yaml", "inside"), ("chart/sub/a.yaml", "")]);
    checkout.link("relative.yaml", "../out.yaml");
    checkout.link("absolute.yaml", checkout.0.path().join("out.yaml"));
    checkout.link("dangling.yaml", "../none.yaml");
    checkout.link("up", "..");
    checkout.link("token.yaml", ".git/config");
    checkout.link("chart/sub/shared", "../../dir");
    checkout.link("dir/alias.yaml", checkout.repository().top().join("dir/a.yaml"));
    checkout.link("circle", "circle");
    let repository = checkout.repository();

    let paths = ["../out.yaml", "/out.yaml", "relative.yaml", "absolute.yaml", "dangling.yaml", "up/out.yaml"];
    for path in paths.into_iter().chain([".git/config", "token.yaml"]) {
        refusal(repository.text(path), "outside the repository");
        refusal(repository.files(path), "outside the repository");
    }
    refusal(repository.files("*.yaml"), "outside the repository");
    refusal(repository.text("circle"), "circle");
    assert_eq!(repository.text("chart/sub/shared/alias.yaml").unwrap(), "inside");
    assert_eq!(repository.tree("chart").unwrap(), repository.top().join("chart"));

    checkout.link("dir/.hidden", "../up");
    refusal(repository.tree("chart"), "`dir/.hidden` leads outside");
    checkout.link("dir/again", ".");
    refusal(repository.files("dir"), "circle");
    refusal(checkout.load("relative.yaml"), "outside the repository");
}

#[test]
fn lists_files_in_a_stable_order() {
    let names = ["k/b.yml", "k/a.yaml", "k/c/d.JSON", "k/e.yaml.hbs", "k/README.md", "k/.x/f.yaml", "[p] 1/g.yaml"];
    let checkout = Checkout::new(&names.map(|name| (name, "")));
    let repository = checkout.repository();
    let cases: [(&str, &[&str]); 8] = [
        ("k", &["k/a.yaml", "k/b.yml", "k/c/d.JSON", "k/e.yaml.hbs"]),
        ("./k/README.md", &["k/README.md"]),
        ("k/*.y*ml", &["k/a.yaml", "k/b.yml"]),
        ("k/{b,c}*", &["k/b.yml", "k/c/d.JSON"]),
        ("**/*.yaml", &["[p] 1/g.yaml", "k/a.yaml"]),
        ("*/c", &["k/c/d.JSON"]),
        ("[p] 1", &["[p] 1/g.yaml"]),
        ("[p] 1/*.yaml", &["[p] 1/g.yaml"]),
    ];
    for (pattern, expected) in cases {
        assert_eq!(repository.files(pattern).unwrap(), expected, "{pattern}");
    }
    refusal(repository.files("k/A.yaml"), "did you mean `a.yaml`");
    refusal(repository.files("k/[a"), "not a valid glob");
}

#[test]
fn knows_which_changes_concern_it() {
    let names = ["dir/a.yaml", "glob/a-1.yaml", "chart/Chart.yaml", "real/one.yaml", "shared/b.yaml"];
    let checkout = Checkout::new(&names.map(|name| (name, "")));
    checkout.link("one.yaml", "real/one.yaml");
    checkout.link("dir/linked", "../shared");
    let fields = "kubernetes: [{name: a, files: [dir, 'glob/a-*', one.yaml]}, {name: b, helm: {chart: chart}}]";
    let repository = checkout.with(fields).unwrap().repository;
    let new = ["dir/new/deep.json", "glob/a-2.yaml", "chart/templates/NOTES.txt", "shared/new.yaml"];
    for path in names.into_iter().chain(new).chain(["m.yaml", "one.yaml", "dir/linked"]) {
        assert!(repository.concerns(path), "{path}");
    }
    for path in ["README.md", "dir/README.md", "dir2/a.yaml", "glob/b.yaml", "real/two.yaml", "charts/a"] {
        assert!(!repository.concerns(path), "{path}");
    }
}

#[test]
fn a_root_is_the_start_and_the_boundary() {
    let checkout = Checkout::new(&[("sub/a.yaml", ""), ("b.yaml", "")]);
    let inline = |path: &str| {
        let text = format!("{HEAD}{CLUSTER}kubernetes: [{{name: a, files: [{path}]}}]");
        load(&Request { origin: Origin::Inline { text }, root: Some(checkout.path("sub")), ..checkout.request("") })
    };
    assert_eq!(inline("a.yaml").unwrap().manifest.kubernetes[0].source, Source::Files(vec!["a.yaml".into()]));
    assert_eq!(refusal(inline("../b.yaml"), "outside the repository").place.unwrap().file, INLINE);

    checkout.write("sub/m.yaml", format!("{HEAD}{CLUSTER}kubernetes: [{{name: a, files: [../b.yaml]}}]"));
    checkout.load("sub/m.yaml").unwrap();
    fs::remove_dir_all(checkout.path(".git")).unwrap();
    refusal(checkout.load("sub/m.yaml"), "outside the repository");
}

#[test]
fn refuses_what_is_not_a_text_file_of_a_sane_size() {
    let checkout = Checkout::new(&[("nul", "a\nb\0")]);
    checkout.write("latin", b"a: b\nc: \xE9t\xE9");
    checkout.write("cut", b"\xFF\xFEa\0b");
    fs::File::create(checkout.path("huge")).unwrap().set_len(limits::FILE_BYTES as u64 + 1).unwrap();
    let repository = checkout.repository();
    refusal(repository.text("latin"), "not UTF-8 or UTF-16 text\n  --> latin:2:4");
    refusal(repository.text("cut"), "not UTF-8 or UTF-16");
    refusal(repository.text("nul"), "nul:2:2");
    refusal(repository.text("huge"), "larger than 64 MiB");
    refusal(repository.text("."), "is a directory");
}
