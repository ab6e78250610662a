//! What `make demo` plays.

use crate::support::{Sandbox, repository};

#[test]
fn goes_from_a_plan_comment_to_running_pods_and_a_small_diff() {
    let sandbox = Sandbox::start();
    let story = sandbox.command("exec").arg(repository().join("tests/demo").to_str().unwrap()).run().succeeds().stdout;
    let chapters: Vec<_> = story.split("\n== ").collect();
    let expected: [&[&str]; 6] = [
        &["name: first"],
        &["github-actions commented", "nodeGroups/general", "eks-deploy apply "],
        &["create cluster: done", "status eks-deploy/first: success"],
        &[" Ready ", " Running "],
        &["edited its comment", "size.max", "nginx:1.27", "nginx:1.28"],
        &["status eks-deploy/first: success", "nginx:1.28"],
    ];
    assert_eq!(chapters.len(), expected.len() + 1, "{story}");
    for (chapter, texts) in chapters[1..].iter().zip(expected) {
        for text in texts {
            assert!(chapter.contains(text), "no {text:?} in\n{chapter}");
        }
    }
    let group = sandbox.aws("eks list-nodegroups --cluster-name first")["nodegroups"][0].clone();
    let described = sandbox.aws(&format!("eks describe-nodegroup --cluster-name first --nodegroup-name {group}"));
    assert_eq!(described["nodegroup"]["scalingConfig"]["maxSize"], 10);
}
