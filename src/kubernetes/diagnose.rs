//! Finds out why an object is not ready: its pods, their state, the last events.
//!
//! Whatever cannot be read is left out, since this only adds to an error. Containers' own last words are left out
//! too: they may hold secrets.

use std::time::Duration;

use itertools::Itertools;
use serde_json::Value;

use super::readiness::{condition, reason};
use super::{Api, Request, is_terminating, items, text};
use crate::model::workloads::ObjectId;

const PULL_FAILURES: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];
const PODS_SHOWN: usize = 3;
const EVENTS_SHOWN: usize = 4;

pub struct PodTrouble {
    pub name: String,
    pub state: String,
    /// An image that the object now names cannot be pulled.
    pub unpullable: bool,
}

/// The object's pods that are not ready, the most telling first.
pub async fn pods(api: &Api, id: &ObjectId, object: &Value) -> Vec<PodTrouble> {
    if id.is("Pod") {
        return trouble(object, &object["spec"]).into_iter().collect();
    }
    let labels = object["spec"]["template"]["metadata"]["labels"].as_object();
    let labels = object["spec"]["selector"]["matchLabels"].as_object().or(labels);
    let (Some(labels), Some(namespace)) = (labels, &id.namespace) else { return Vec::new() };
    let selector = labels.iter().map(|(key, value)| format!("{key}={}", text(value))).join(",");
    let pods = glance(api, &format!("/api/v1/namespaces/{namespace}/pods"), "labelSelector", &selector).await;
    let troubles = items(&pods["items"]).iter().filter_map(|pod| trouble(pod, &object["spec"]["template"]["spec"]));
    troubles.sorted_by_key(|trouble| !trouble.unpullable).take(PODS_SHOWN).collect()
}

/// A line for each pod in trouble, and for each of the last events of the object and its first such pod.
pub async fn explain(api: &Api, id: &ObjectId, object: &Value) -> String {
    let pods = pods(api, id, object).await;
    let mut lines: Vec<_> = pods.iter().map(|pod| format!("pod {}: {}", pod.name, pod.state)).collect();
    let path = format!("/api/v1/namespaces/{}/events", id.namespace.as_deref().unwrap_or("default"));
    let first_pod = pods.first().map(|pod| ("Pod", &pod.name));
    for (kind, name) in [(id.kind.as_str(), &id.name)].into_iter().chain(first_pod).dedup() {
        let selector = format!("involvedObject.kind={kind},involvedObject.name={name}");
        let events = glance(api, &path, "fieldSelector", &selector).await;
        let time = |event: &&Value| event["lastTimestamp"].as_str().or(event["eventTime"].as_str()).map(str::to_owned);
        let last = items(&events["items"]).iter().sorted_by_key(time).tail(EVENTS_SHOWN);
        lines.extend(last.map(|event| format!("event of {kind} {name}: {}", reason(event))));
    }
    lines.iter().flat_map(|line| ["\n  ", line]).collect()
}

async fn glance(api: &Api, path: &str, by: &str, selector: &str) -> Value {
    let request = Request::get(path).query(by, selector).query("limit", "500").patience(Duration::from_secs(3));
    api.send(request).await.unwrap_or_default()
}

fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["initContainers"]).iter().chain(items(&spec["containers"]))
}

fn trouble(pod: &Value, template: &Value) -> Option<PodTrouble> {
    let status = &pod["status"];
    if is_terminating(pod) || status["phase"] == "Succeeded" || condition(pod, "Ready", "True").is_some() {
        return None;
    }
    let of_container = |container: &Value| {
        let (name, waiting) = (text(&container["name"]), &container["state"]["waiting"]);
        let ended = [&container["state"]["terminated"], &container["lastState"]["terminated"]];
        let ended = ended.into_iter().find(|ended| ended["exitCode"].as_i64().is_some_and(|code| code != 0));
        let exit = ended.map(|ended| format!("{}, exit code {}", text(&ended["reason"]), ended["exitCode"]));
        let state = waiting.is_object().then(|| reason(waiting)).into_iter().chain(exit).join("; ");
        // A pod of the last revision may be broken too, and about to go.
        let image = containers(&pod["spec"]).find(|found| found["name"] == name).map(|found| &found["image"]);
        let current = containers(template).any(|wanted| Some(&wanted["image"]) == image);
        let unpullable = current && PULL_FAILURES.contains(&text(&waiting["reason"]));
        (!state.is_empty()).then(|| (format!("container {name}: {state}"), unpullable))
    };
    let statuses = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let (state, unpullable) = statuses.filter_map(of_container).min_by_key(|(_, pull)| !pull).unwrap_or_else(|| {
        let unscheduled = condition(pod, "PodScheduled", "False");
        (unscheduled.unwrap_or_else(|| format!("{}, and not ready", text(&status["phase"]))), false)
    });
    Some(PodTrouble { name: text(&pod["metadata"]["name"]).to_owned(), state, unpullable })
}
