//! Holds what happened in an apply against its plan, both ways.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::api::{Api, Objects};
use super::object::{self, text, uid};
use super::path::{Path, differences};
use super::promise::{Action, Promise, Promises};

/// One apply, as the admin saw it.
pub struct Evidence<'a> {
    pub promises: &'a Promises,
    pub before: &'a Objects,
    pub after: &'a Objects,
    /// The objects that the API server's audit log has writes to, which includes those that came and went.
    pub written: BTreeSet<String>,
    /// It exited with 0. Otherwise any part of the plan may be left undone.
    pub finished: bool,
    /// The objects that a rollback says it has made anew.
    pub remade: BTreeSet<String>,
    /// The last apply did not finish, so this one may go over objects that are right already.
    pub resumes: bool,
    /// The entry under which each object was last planned.
    pub holders: &'a BTreeMap<String, String>,
    pub api: &'a Api,
}

impl Evidence<'_> {
    /// A line for each way in which the plan was not the truth.
    pub fn findings(&self) -> Vec<String> {
        let seen = self.before.keys().chain(self.after.keys()).chain(&self.written);
        let mut findings = self.of_releases();
        for key in seen.chain(self.promises.objects.keys()).collect::<BTreeSet<_>>() {
            let (was, is) = (self.before.get(key), self.after.get(key));
            let found = match self.promises.objects.get(key) {
                Some(promise) if promise.runs => self.of_hook(key, promise, was, is),
                Some(promise) => self.of_planned(key, promise, was, is),
                None => self.of_unplanned(key, was, is),
            };
            findings.extend(found.into_iter().map(|finding| format!("{key}: {finding}")));
        }
        findings
    }

    /// Helm's records change for the releases in the plan, and for no other.
    fn of_releases(&self) -> Vec<String> {
        let records = self.before.iter().chain(self.after);
        let changed = records.filter(|(key, _)| self.before.get(*key) != self.after.get(*key));
        let changed: BTreeSet<_> = changed.filter_map(|(_, record)| object::recorded_release(record)).collect();
        let planned = &self.promises.releases;
        let unplanned = changed.iter().filter(|name| !planned.contains_key(**name));
        let idle = planned.keys().filter(|name| self.finished && !self.resumes && !changed.contains(name.as_str()));
        let unplanned = unplanned.map(|name| format!("release {name}: it changed, and the plan does not name it"));
        unplanned.chain(idle.map(|name| format!("release {name}: the plan names it, and it did not change"))).collect()
    }

    fn of_unplanned(&self, key: &str, was: Option<&Value>, is: Option<&Value>) -> Vec<String> {
        let sides = || was.into_iter().chain(is);
        let lost_a_volume = is.is_none() && key.starts_with("PersistentVolume");
        let is_record = sides().any(|it| object::is_inventory(it) || object::recorded_release(it).is_some());
        let is_controllers = sides().next().is_some() && sides().all(object::is_controllers) && !lost_a_volume;
        let has_expired = is.is_none() && was.is_some_and(object::expires) && !self.written.contains(key);
        if (was == is && was.is_some()) || is_record || is_controllers || has_expired {
            return Vec::new();
        }
        let what = match (was, is) {
            (Some(was), Some(is)) if uid(was) == uid(is) => {
                let release =
                    self.promises.releases.get(text(&was["metadata"]["annotations"]["meta.helm.sh/release-name"]));
                let changes_hands = release.is_some_and(|it| matches!(it.action, Action::Adopt | Action::Disown));
                return self.unexpected(was.clone(), Some(was), is, changes_hands);
            }
            (Some(_), Some(_)) => "was deleted and made anew",
            (Some(_), None) => "was deleted",
            (None, Some(_)) => "was created",
            (None, None) => "came and went",
        };
        vec![format!("it {what}, and the plan does not name it")]
    }

    /// Helm makes a hook's object anew each time that it runs, and may delete it afterwards.
    fn of_hook(&self, key: &str, promise: &Promise, was: Option<&Value>, is: Option<&Value>) -> Vec<String> {
        match is {
            _ if self.finished && !self.written.contains(key) => {
                vec!["the plan runs this hook, and it did not run".into()]
            }
            Some(is) => {
                let unexpected = self.unexpected(promise.expected(was, is), was, is, false);
                let unkept = was.filter(|_| !promise.is_whole).map(|was| self.unkept(key, promise, was, is));
                unexpected.into_iter().chain(unkept.into_iter().flatten()).collect()
            }
            None => {
                let shown = promise.expected(was, &json!({}));
                let deletes_itself =
                    text(&shown["metadata"]["annotations"]["helm.sh/hook-delete-policy"]).contains("succeeded");
                if self.finished && !deletes_itself {
                    vec!["it is gone, and its policy keeps it".into()]
                } else {
                    Vec::new()
                }
            }
        }
    }

    fn of_planned(&self, key: &str, promise: &Promise, was: Option<&Value>, is: Option<&Value>) -> Vec<String> {
        let action = promise.action;
        let is_same = was.zip(is).is_some_and(|(was, is)| uid(was) == uid(is));
        if action == Action::Delete && self.remade.contains(key) && is.is_some() && !is_same {
            return Vec::new();
        }
        let came_and_expired = || self.written.contains(key) && object::expires(&promise.expected(None, &json!({})));
        let as_planned = match action {
            Action::Create => was.is_none() && (is.is_some() || came_and_expired()),
            Action::Delete => (was.is_some() || self.resumes) && is.is_none(),
            Action::Replace => was.is_some() && is.is_some() && !is_same,
            Action::Update | Action::Adopt => is_same,
            Action::Disown => is_same || (was.is_none() && is.is_none()),
        };
        let not_yet = is_same || (is.is_none() && (was.is_none() || action == Action::Replace));
        if !as_planned && (self.finished || !not_yet) {
            let state = |object: Option<&Value>| object.map_or("absent".to_owned(), |it| format!("uid {}", uid(it)));
            return vec![format!("the plan says {action:?}, but it went from {} to {}", state(was), state(is))];
        }
        let Some(is) = is else { return Vec::new() };
        let changes_hands = action != Action::Update || self.resumes || self.has_moved(key, promise);
        let mut findings = self.unexpected(promise.expected(was, is), was, is, changes_hands);
        if let Some(was) = was.filter(|_| !promise.is_whole) {
            findings.extend(self.unkept(key, promise, was, is));
        }
        findings
    }

    /// What the plan showed of an object, and did not happen.
    fn unkept(&self, key: &str, promise: &Promise, was: &Value, is: &Value) -> Vec<String> {
        let mut findings = Vec::new();
        for field in &promise.fields {
            let (path, old) = (&field.path, field.path.get(was));
            if !field.starts_from(was) {
                findings.push(format!("the plan says that {path} was {}, but it was {}", field.before, brief(old)));
            } else if self.finished && old == path.get(is) && !field.is_known_at_apply() {
                findings.push(format!("the plan changes {path} to {}, but it stayed {}", field.after, brief(old)));
            }
        }
        // An update without fields promises no new value: a wait that was cut short, or another holder.
        let has_reason = self.resumes || self.has_moved(key, promise) || !promise.fields.is_empty();
        if self.finished && was == is && promise.action != Action::Disown && !has_reason {
            findings.push(format!("the plan says {:?}, but nothing was written to it", promise.action));
        }
        findings
    }

    fn has_moved(&self, key: &str, promise: &Promise) -> bool {
        self.holders.get(key).is_some_and(|entry| *entry != promise.entry)
    }

    /// Where an object is not as a reader of the plan expects.
    fn unexpected(&self, mut expected: Value, was: Option<&Value>, is: &Value, changes_hands: bool) -> Vec<String> {
        let mut excused = object::controllers_fields(is);
        excused.extend(was.into_iter().flat_map(object::controllers_fields));
        excused.extend(object::marks().into_iter().filter(|_| changes_hands));
        let apart = |expected: &mut Value| {
            excused.iter().for_each(|path| path.copy(is, expected));
            differences(expected, is)
        };
        let mut paths = apart(&mut expected);
        let is_untouched = !self.finished && was.is_some_and(|was| apart(&mut was.clone()).is_empty());
        if paths.is_empty() || is_untouched {
            return Vec::new();
        }
        // A plan leaves out the server's defaults, so the server itself says what it makes of the expected object.
        drop_default_rollout(&mut expected);
        let refusal = match self.api.as_stored(&expected) {
            Ok(stored) => {
                expected = stored;
                paths = apart(&mut expected);
                None
            }
            Err(refusal) => Some(format!("the server would not take what the plan shows: {refusal}")),
        };
        paths.retain(|path| self.finished || was.is_none_or(|was| path.get(was) != path.get(is)));
        let finding = |path: &Path| {
            format!("by the plan {path} would be {}, but it is {}", brief(path.get(&expected)), brief(path.get(is)))
        };
        paths.iter().map(finding).chain(refusal).collect()
    }
}

/// The server refuses its own defaults for a rolling update once the strategy is another.
fn drop_default_rollout(object: &mut Value) {
    let defaults = json!({"maxSurge": "25%", "maxUnavailable": "25%"});
    if object["spec"]["strategy"] == json!({"type": "Recreate", "rollingUpdate": defaults}) {
        object["spec"]["strategy"] = json!({"type": "Recreate"});
    }
}

pub fn brief(value: &Value) -> String {
    value.to_string().chars().take(400).collect()
}
