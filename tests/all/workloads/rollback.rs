//! `onFailure: rollback`

use super::{Apps, FILE, claim, config_map, deployment, secret};
use crate::support::{kill_points, soaking, step};

const FILES: &str = "files: [app/templates]";
const CHART: &str = "helm: {chart: app}";

fn write(apps: &Apps, source: &str, image: &str, more: &[String]) {
    let web = deployment(&format!("containers: [{{name: a, image: '{image}'}}]"));
    apps.chart(&[&[web, config_map("settings", image)], more].concat().join("\n---\n"));
    let timeout = if image == "crashes" { "4s" } else { "2m" };
    apps.entry(&format!("{source}, onFailure: rollback, timeout: {timeout}"));
}

fn a_bad_image_ends_with_the_old_pods_serving(source: &str) -> Apps {
    let apps = Apps::start();
    write(&apps, source, "web:1", &[config_map("old", "1")]);
    apps.applied();
    let pod = apps.get("pods", ".items[*].metadata.uid");

    write(&apps, source, "crashes", &[config_map("new", "1")]);
    apps.tool("plan").succeeds().says("if the rollout fails, `kubernetes/app` is put back");
    let old = apps.get("cm old", ".metadata.uid");
    let output = apps.apply_fails().says("crash").says("kubernetes/app was rolled back").says("Put back as it was");
    // Helm deletes what a chart drops before it waits for the rest.
    if source == CHART {
        output.says("ConfigMap/$NS/old had been deleted, and is a new object").never_says("settings had been deleted");
    } else {
        output.never_says("had been deleted");
    }
    assert_eq!(apps.get("cm old", ".metadata.uid") != old, source == CHART);
    assert_eq!(apps.get("deploy web", ".spec.template.spec.containers[0].image}{.status.readyReplicas"), "web:11");
    assert!(apps.get("pods", ".items[*].metadata.uid").contains(&pod));
    assert_eq!(
        (apps.get("cm settings", ".data.key"), apps.has("cm old"), apps.has("cm new")),
        ("web:1".into(), true, false)
    );

    step("the change is still planned, and its revert is not");
    apps.planned().assert_has("kubernetes/app/Deployment/$NS/web", "update");
    write(&apps, source, "web:1", &[config_map("old", "1")]);
    apps.assert_no_changes(FILE);

    step("a new volume stays");
    write(&apps, source, "crashes", &[claim("data")]);
    apps.apply_fails().says("was rolled back").says("but for PersistentVolumeClaim/$NS/data");
    assert!(apps.has("pvc data"));
    write(&apps, source, "web:2", &[]);
    apps.converge();
    assert!(apps.has("pvc data"));
    apps
}

#[test]
fn files_are_put_back() {
    a_bad_image_ends_with_the_old_pods_serving(FILES);
}

#[test]
fn a_chart_is_put_back_and_helm_agrees() {
    let apps = a_bad_image_ends_with_the_old_pods_serving(CHART);
    let history = apps.run("helm history app -o json").succeeds().json();
    let statuses: Vec<_> = history.as_array().unwrap().iter().map(|it| it["status"].as_str().unwrap()).collect();
    assert_eq!(statuses, ["superseded", "failed", "superseded", "failed", "superseded", "deployed"]);
    assert_eq!(history[2]["description"], "Rollback to 1");
    apps.run("helm get manifest app --revision 3").succeeds().says("web:1");
}

#[test]
fn a_hook_that_has_run_is_not_said_to_be_undone_or_unstarted() {
    let apps = Apps::start();
    let hook = "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}}";
    write(&apps, CHART, "web:1", &[]);
    apps.applied();
    write(&apps, CHART, "crashes", &[hook.to_owned()]);
    apps.apply_fails()
        .says("ConfigMap/$NS/hook is a hook: if it has run, that is not undone")
        .says("Failed, or done in part + create kubernetes/app/ConfigMap/$NS/hook")
        .never_says("Not started");
    assert!(apps.has("cm hook"));
}

#[test]
fn a_kill_during_the_rollback_is_safe() {
    let sources: &[&str] = if soaking() { &[FILES, CHART] } else { &[CHART] };
    for source in sources {
        let apps = Apps::start();
        write(&apps, source, "web:1", &[config_map("old", "1")]);
        apps.applied();
        for writes in kill_points().take_while(|writes| *writes <= 7) {
            step(&format!("{source}, killed {writes} writes before its end"));
            write(&apps, source, "crashes", &[config_map("new", "1")]);
            apps.reset_calls();
            apps.apply_fails();
            let all = apps.writes().len();
            apps.apply_killed_after(all - 3 - writes, FILE).exits(137);
            apps.unlock();
            write(&apps, source, "web:1", &[config_map("old", "1")]);
            apps.converge();
            assert_eq!(apps.get("deploy web", ".spec.template.spec.containers[0].image"), "web:1");
            assert_eq!((apps.has("cm old"), apps.has("cm new")), (true, false));
        }
    }
}

#[test]
fn a_stateful_set_gets_past_its_broken_pod() {
    let apps = Apps::start();
    let with = |image: &str, timeout: &str| {
        let set =
            deployment(&format!("containers: [{{name: a, image: {image}}}]")).replace("Deployment", "StatefulSet");
        apps.entry(&format!("objects: [{set}], onFailure: rollback, timeout: {timeout}"))
    };
    with("good", "2m").applied();
    with("crashes", "8s").apply_fails().says("was rolled back");
    assert_eq!(apps.get("pod web-0", ".spec.containers[0].image}{.status.containerStatuses[0].ready"), "goodtrue");
}

#[test]
fn a_secret_that_was_in_the_way_is_still_adopted_by_the_next_plan() {
    let apps = Apps::start();
    apps.feed("kubectl apply -f -", &secret("theirs", "1"));
    apps.entry(&format!("onFailure: rollback, objects: [{}]", secret("theirs", "2"))).apply_fails().says("plan again");
    apps.converge().assert_actions(&[("kubernetes/app/Secret/$NS/theirs", "adopt")]);
}
