//! From a pull request to a changed cluster, and each gate on the way.

use super::forge::{Forge, Repository, Request, SETTINGS, assert_has};
use crate::support::step;

on_both_forges!(a_comment_applies_what_was_reviewed_and_nothing_else);

fn a_comment_applies_what_was_reviewed_and_nothing_else(repository: &Repository) {
    let first = creates_the_cluster(repository);
    let second = is_refused_by_a_hold(repository, &first);
    is_refused_without_a_review(repository, &second);
    is_refused_when_the_plan_is_not_as_posted(repository, &second);
    is_refused_for_what_the_request_is(repository);
}

#[track_caller]
fn assert_refused(repository: &Repository, request: &Request, id: &str, reason: &str) {
    request.apply(id).fails().says(reason);
    request.assert_reply(&["Not applied", reason, "What to do"]);
    repository.assert_wrote_nothing();
}

fn creates_the_cluster(repository: &Repository) -> Request<'_> {
    step("an apply before the first plan is refused, and no status turns green");
    let request = repository.open("empty", repository.tree("red"));
    repository.sh("sandbox forge protect eks-deploy/app");
    request.approve("reviewer");
    assert_refused(repository, &request, "0123456789ab", "not the id of a current plan");
    assert_eq!(request.status("app"), "");

    step("a comment asks for the plan");
    request.say("eks-deploy plan").succeeds();
    let id = repository.output("plan-id");
    assert_has(&request.plan_comment().body, &[&format!("\neks-deploy apply {id}\n"), "+ create cluster", SETTINGS]);
    assert_eq!(request.status("app"), "pending");
    repository.assert_wrote_nothing();

    step("our own required status does not block the apply, and turns green");
    request.apply(&id).succeeds();
    request.assert_reply(&["Applied", &id, "+ create cluster", SETTINGS]);
    assert_eq!(request.status("app"), "success");
    assert!(repository.output("cluster-endpoint").starts_with("https://"));
    assert_has(&repository.output("outputs"), &["arn:aws:eks:eu-west-1:123456789012:cluster/app"]);
    assert_has(&request.plan_comment().body, &["has been applied"]);
    repository.use_cluster("app");
    assert_eq!(repository.colour(), "red");
    let comments = request.comments();
    assert_eq!(comments[comments.len() - 2].reactions.len(), 1);

    step("running the job again does nothing, and a second comment is told so");
    repository.reset_calls();
    request.run().succeeds();
    repository.assert_wrote_nothing();
    assert_eq!(request.comments().len(), comments.len());
    assert_refused(repository, &request, &id, "already been applied");
    request
}

fn is_refused_by_a_hold<'a>(repository: &'a Repository, holder: &Request) -> Request<'a> {
    step("an applied request holds the manifest");
    let request = repository.open("empty", repository.tree("green"));
    let id = request.plan(&[]);
    assert_has(&request.plan_comment().body, &["**Warning:**", "holds it"]);
    request.approve("reviewer");
    assert_refused(repository, &request, &id, "holds it");

    step("a merge ends the hold, and moves the base");
    holder.act("merge", "");
    assert_refused(repository, &request, &id, "the base branch has changed");

    step("a comment after the merge, with the branch deleted, takes no lock");
    holder.act("delete-branch", "");
    assert_refused(repository, holder, &id, "already merged");

    step("a plan of an older commit");
    request.act("push", "green --rebase");
    assert_refused(repository, &request, &id, "plan is for an older commit");
    request
}

fn is_refused_without_a_review(repository: &Repository, request: &Request) {
    step("an old id");
    let old = request.say("eks-deploy plan").succeeds();
    let old_id = repository.output("plan-id");
    assert_has(&old.stdout, &["red → green"]);
    request.act("push", repository.tree("blue"));
    let id = request.plan(&[]);
    assert_refused(repository, request, &old_id, "not the id of a current plan");

    step("an approval of an older commit");
    assert_refused(repository, request, &id, "approved an older commit");

    step("no approval, though GitLab says that none is left to give");
    request.act("dismiss", "--as reviewer");
    assert_refused(repository, request, &id, "0 of the 1 approvals");

    step("approvals by the author, a reader and the bot");
    for user in ["writer", "reader", "bot"] {
        request.approve(user);
    }
    assert_refused(repository, request, &id, "the author's own approval does not count");

    step("a writer wants changes");
    request.approve("reviewer");
    request.act("request-changes", "--as maintainer");
    assert_refused(repository, request, &id, "requested changes");
    request.act("dismiss", "--as maintainer");

    step("a commenter without write access");
    for user in ["reader", "stranger"] {
        request.comment(user, &format!("eks-deploy apply {id}"));
        repository.reset_calls();
        request.run().fails();
        request.assert_reply(&["needs write access"]);
        assert!(repository.calls().iter().all(|call| call.service.starts_with("git")));
    }

    step("a check that cannot be made refuses");
    repository.fault("forbidden --on '.*(Reviews|Approvals)'");
    assert_refused(repository, request, &id, "403 Forbidden");
    repository.fault("--clear");

    step("a draft");
    request.act("draft", "");
    assert_refused(repository, request, &id, "is a draft");
    request.act("ready", "");
    assert_eq!(request.status("app"), "pending");
}

fn is_refused_when_the_plan_is_not_as_posted(repository: &Repository, request: &Request) {
    request.say("eks-deploy plan").succeeds();
    let id = repository.output("plan-id");
    let posted = request.plan_comment();
    let harmless = posted.body.replace("red → blue", "red → pink");
    assert_ne!(harmless, posted.body);

    step("a person edited the plan comment");
    request.edit(posted.id, "maintainer", &harmless);
    assert_refused(repository, request, &id, "plan comment was edited");
    assert_has(&request.plan_comment().body, &["red → blue"]);

    step("another workflow edited it, as the bot");
    request.edit(posted.id, "bot", &harmless);
    request.apply(&id).fails();
    request.assert_reply(&["plan comment was edited"]);
    repository.assert_wrote_only_the_lock();
    assert_has(&request.plan_comment().body, &["red → blue"]);

    step("the cluster changed since the plan");
    repository.sh(r#"kubectl patch configmap settings -p '{"data": {"colour": "grey"}}'"#);
    request.apply(&id).fails();
    request.assert_reply(&["the plan has changed"]);
    repository.assert_wrote_only_the_lock();
    let id = repository.output("plan-id");
    assert_has(&request.plan_comment().body, &["grey → blue", &format!("eks-deploy apply {id}")]);

    step("the new plan applies, though someone has pasted our marker and GitLab's status is already running");
    request.comment("stranger", &harmless);
    if repository.forge == Forge::GitLab {
        let url =
            format!("$CI_API_V4_URL/projects/$CI_PROJECT_ID/statuses/{}", request.show()["head"].as_str().unwrap());
        let post = format!(
            r#"curl -sf -H "PRIVATE-TOKEN: $EKS_DEPLOY_GITLAB_TOKEN" -d "state=running&name=eks-deploy/app" {url}"#
        );
        repository.command(&format!("sandbox job {} -- sh -c", request.number)).arg(post).run().succeeds();
        assert_eq!(request.status("app"), "running");
    }
    request.apply(&id).succeeds().never_says("there is no status");
    assert_eq!((repository.colour().as_str(), request.status("app").as_str()), ("blue", "success"));
}

fn is_refused_for_what_the_request_is(repository: &Repository) {
    step("a fork is neither planned nor applied");
    let fork = repository.open("red", &format!("{} --fork", repository.tree("black")));
    repository.reset_calls();
    fork.run().fails().says("from a fork");
    if repository.forge == Forge::GitHub {
        repository.job(&format!("{} --event pull_request_target", fork.number), &[]).run().fails().says("from a fork");
    }
    assert!(repository.calls().iter().all(|call| call.service.starts_with("git")));
    fork.approve("reviewer");
    assert_refused(repository, &fork, "0123456789ab", "from a fork");

    step("`unlock` ends another request's hold");
    let request = repository.open("red", "black");
    let id = request.plan(&[]);
    request.approve("reviewer");
    assert_refused(repository, &request, &id, "holds it");
    request.say("eks-deploy unlock").succeeds();
    request.assert_reply(&["no longer holds"]);
    request.apply(&id).succeeds();
    assert_eq!(repository.colour(), "black");
}
