//! What we write: whatever a manifest holds stays text, and a comment fits its limit.

use super::forge::{Forge, Repository, assert_has, config_map};
use crate::support::step;

on_both_forges!(text_stays_text_and_comments_fit);

const AWKWARD: &str = "```\n````\n</details><img src=x>\n@all\n/merge\r/close\n::set-output name=plan-id::0\n  ::error::a\n\
                       ##[error]b\nsection_start:1:a\r\u{1b}[0K\n<!--";

/// What a forge would read as Markdown: all but fenced blocks, code spans and the marker.
fn outside_code(comment: &str) -> String {
    let (mut text, mut fence) = (String::new(), "");
    let span = regex::Regex::new("`` .*? ``|`[^`]*`").unwrap();
    for line in comment.lines().skip(1) {
        let ticks = &line[..line.len() - line.trim_start_matches('`').len()];
        if fence.is_empty() && ticks.len() >= 3 {
            fence = ticks;
        } else if fence.is_empty() {
            text += &span.replace_all(line, "");
        } else if line.trim().starts_with(fence) && line.trim().chars().all(|c| c == '`') {
            fence = "";
        }
    }
    assert_eq!(fence, "", "a fence is left open:\n{comment}");
    text
}

#[track_caller]
fn assert_inert(comment: &str, log: &str) {
    let prose = outside_code(comment);
    assert!(!["@all", "<img", "<!--"].iter().any(|markup| prose.contains(markup)), "{comment}");
    assert_eq!(prose.matches("<details").count(), prose.matches("</details>").count(), "{comment}");
    assert!(!comment.split(['\n', '\r']).any(|line| line.starts_with('/')), "{comment}");

    assert!(!log.contains("##[") && !log.contains(['\r', '\u{1b}']), "{log}");
    let commands = log.lines().map(str::trim_start).filter(|line| line.starts_with("::"));
    assert!(commands.clone().all(|line| line.contains("title=eks-deploy::")), "{:#?}", commands.collect::<Vec<_>>());
}

fn text_stays_text_and_comments_fit(repository: &Repository) {
    repository.deploy("red");

    step("from a manifest");
    repository.write(&format!("{}/k8s/settings.yaml", repository.tree("awkward")), config_map("settings", AWKWARD));
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: hunter2}\n";
    repository.write("awkward/k8s/login.yaml", secret);
    let request = repository.open("red", "awkward");
    let job = request.run().succeeds().never_says("hunter2");
    let (id, comment) = (repository.output("plan-id"), request.plan_comment().body);
    assert_has(&comment, &["@all", "/merge", "::set-output", "##[error]b"]);
    assert_inert(&comment, &job.text());
    assert!(!format!("{comment}{}", repository.result()).contains("hunter2"));
    request.approve("reviewer");
    let job = request.apply(&id).succeeds();
    assert_inert(&request.comments().pop().unwrap().body, &job.text());
    assert_eq!(repository.kubectl("get configmap settings")["data"]["colour"], AWKWARD);

    step("from the cluster");
    request.act("push", "red");
    let job = request.run().succeeds();
    assert_has(&request.plan_comment().body, &["@all"]);
    assert_inert(&request.plan_comment().body, &job.text());

    step("in an error");
    repository.append("awkward/eks-deploy.yaml", &format!("{}: 1\n", serde_json::Value::from(AWKWARD)));
    request.act("push", "awkward");
    let job = request.run().fails();
    assert_has(&request.plan_comment().body, &["No plan", "@all"]);
    assert_inert(&request.plan_comment().body, &job.text());
    if repository.forge == Forge::GitLab {
        assert_eq!(request.show()["quickActions"], serde_json::json!([]));
    }

    step("a plan that is longer than a comment");
    let lines = if repository.forge == Forge::GitHub { 40 } else { 500 };
    let long = format!("{}\n", "é```".repeat(20)).repeat(lines);
    let maps: Vec<_> = (0..25).map(|number| config_map(&format!("long-{number}"), &long)).collect();
    repository.write(&format!("{}/k8s/long.yaml", repository.tree("long")), maps.join("---\n"));
    request.act("push", "long");
    let job = request.run().succeeds();
    let (id, comment) = (repository.output("plan-id"), request.plan_comment().body);
    assert_has(&comment, &[&format!("eks-deploy apply {id}"), "leaves out the differences of", "`plan-file`"]);
    assert!((0..25).all(|number| comment.contains(&format!("default/long-{number}\n"))));
    assert_inert(&comment, &job.text());
    if repository.forge == Forge::GitHub {
        assert_eq!(repository.result()["summary"].as_str().unwrap().matches("é```\n").count(), 25 * lines);
    }
    request.approve("reviewer");
    request.apply(&id).succeeds();
    assert_eq!(repository.colour(), "long");

    step("help, a mistyped command, and talk");
    request.say("eks-deploy help").succeeds();
    request.assert_reply(&["Commands", "`eks-deploy unlock [NAME]`"]);
    request.say("eks-deploy apply").fails();
    request.assert_reply(&["not a command", "`eks-deploy apply ID`"]);
    request.say(&format!("> eks-deploy apply {id}\n\nWhy?")).succeeds();
    assert!(repository.calls().is_empty());

    step("an edit that turns a comment into a command");
    let talk = request.comments().pop().unwrap().id;
    request.edit(talk, "maintainer", "eks-deploy unlock");
    repository.job(&format!("{} --comment {talk}", request.number), &[]).run().succeeds().says("Nothing to do");
    assert!(repository.writes().is_empty());

    if repository.forge == Forge::GitLab {
        step("a webhook's payload that says more than the note does");
        request.comment("writer", "Fine by me");
        let forged = r#"sed -i 's/Fine by me/eks-deploy unlock/' "$TRIGGER_PAYLOAD" && eks-deploy ci"#;
        let job = repository.command(&format!("sandbox job {} -- sh -c", request.number)).arg(forged).run();
        job.succeeds().says("not as it was written");
        assert!(repository.writes().is_empty());
    }
}
