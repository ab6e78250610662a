//! Judges plans from outside, by what the API server holds before and after each apply. See `docs/witness.md`.

mod api;
mod by_hand;
mod judge;
mod model;
mod object;
mod path;
mod promise;
mod sequences;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use self::api::{Api, Objects};
use self::judge::{Evidence, brief};
use self::object::text;
use self::path::{Path, differences};
use self::promise::{Action, Promises};
use crate::support::{Output, Plan};
use crate::workloads::{Apps, FILE};

/// What others add to an object is theirs, and stays. A fresh install does not have it.
const SOMEONE_ELSES: &str = "example.com/theirs";
const IS_REMADE: &str = "had been deleted, and is a new object";
const IS_NOT_UNDONE: &str = "is a hook: if it has run, that is not undone";

struct Witness {
    api: Api,
    apps: Apps,
    /// What was there before the first apply.
    found: BTreeSet<String>,
    /// The objects that a plan said it leaves in place.
    left: BTreeSet<String>,
    /// The hooks that a rollback said it does not undo, until a plan names them again.
    not_undone: BTreeSet<String>,
    holders: BTreeMap<String, String>,
    readable_groups: BTreeSet<String>,
    unfinished: bool,
    /// They are kept to the end, so that one hides no other.
    findings: Vec<String>,
}

/// One plan, and its apply.
struct Round {
    plan: Plan,
    output: Output,
    after: Objects,
}

impl Witness {
    fn of(apps: Apps) -> Self {
        let api = Api::connect(&apps);
        let found = api.objects().into_keys().collect();
        let (left, not_undone, holders, readable_groups) = Default::default();
        Self { api, apps, found, left, not_undone, holders, readable_groups, unfinished: false, findings: Vec::new() }
    }

    /// Plans and applies to the end. An apply may stop once, to have the next plan show what the first could not see.
    #[track_caller]
    fn converge(&mut self) -> Round {
        let mut round = self.attempt("");
        if round.output.code != 0 && round.output.text().contains("plan again") {
            eprintln!("the apply stopped for a second plan:\n{}", round.output.stderr);
            round = self.attempt("");
        }
        assert!(round.output.code == 0, "the apply failed\n{}", round.output);
        let again = self.apps.planned();
        self.record(
            again.changes().iter().map(|change| format!("the next plan still has {}", brief(change))).collect(),
        );
        round
    }

    #[track_caller]
    fn fail(&mut self) {
        self.attempt("").output.fails();
    }

    /// The apply is killed if it gets to that many writes.
    #[track_caller]
    fn kill_after(&mut self, writes: usize) {
        let round = self.attempt(&format!("sandbox fault --after-writes {writes} --kill $$ &&"));
        self.apps.sh("sandbox fault --clear");
        if round.output.code != 0 {
            round.output.exits(137);
            self.apps.unlock();
        }
    }

    /// The first two judgements: all that changed was in the plan, and all that was in the plan changed.
    #[track_caller]
    fn attempt(&mut self, preamble: &str) -> Round {
        self.attempt_with(preamble, "")
    }

    /// The rollout fails, and afterwards all is as it was, but for hooks.
    #[track_caller]
    fn roll_back(&mut self) {
        let before = self.api.objects();
        let Round { output, after, .. } = self.attempt("");
        let output = output.fails().says("was rolled back");
        let remade = self.named(&output, IS_REMADE);
        self.not_undone.extend(self.named(&output, IS_NOT_UNDONE));
        let (before, after) = (self.installed(&before), self.installed(&after));
        let mut findings = Vec::new();
        for key in before.keys().chain(after.keys()).filter(|key| !key.starts_with("Job")).collect::<BTreeSet<_>>() {
            let (Some(was), Some(is)) = (before.get(key), after.get(key)) else {
                findings.push(format!(
                    "after the rollback, {key} is {}",
                    if before.contains_key(key) { "gone" } else { "left over" }
                ));
                continue;
            };
            if (object::uid(was) != object::uid(is)) != remade.contains(*key) {
                findings.push(format!("the rollback does not tell truly whether {key} is a new object"));
            }
            let mut was = (*was).clone();
            let excused: Vec<_> =
                [&was, is].into_iter().flat_map(object::controllers_fields).chain(object::allocated(is)).collect();
            excused.iter().for_each(|path| path.copy(is, &mut was));
            findings.extend(
                differences(&was, is).iter().map(|path| format!("after the rollback, {key} differs in {path}")),
            );
        }
        self.record(findings);
    }

    /// What the plan leaves out is judged as any object that it does not name.
    #[track_caller]
    fn apply_only(&mut self, address: &str) {
        let round = self.attempt_with("", &format!("--only {address}"));
        if round.output.code != 0 {
            round.output.fails().says("plan again");
        }
    }

    #[track_caller]
    fn attempt_with(&mut self, preamble: &str, flags: &str) -> Round {
        let before = self.api.objects();
        self.let_the_plan_read_custom_resources(&before);
        let plan = self.apps.planned_with(flags);
        self.apps.reset_calls();
        let output = self.apps.run(&format!("{preamble} exec eks-deploy apply -f {FILE} {flags} --plan {}", plan.id()));
        let (after, promises, finished) = (self.api.objects(), Promises::of(&plan), output.code == 0);
        let evidence = Evidence {
            promises: &promises,
            before: &before,
            after: &after,
            written: self.written(),
            finished,
            remade: self.named(&output, IS_REMADE),
            resumes: self.unfinished,
            holders: &self.holders,
            api: &self.api,
        };
        let findings = evidence.findings();
        if !findings.is_empty() {
            eprintln!("{output}");
        }
        self.record(findings);

        self.unfinished = !finished;
        for (key, promise) in promises.objects.into_iter().filter(|_| finished) {
            self.not_undone.remove(&key);
            if promise.action == Action::Disown {
                self.left.insert(key);
            } else {
                self.left.remove(&key);
                self.holders.insert(key, promise.entry);
            }
        }
        Round { plan, output, after }
    }

    /// The third judgement. `fresh` has the same manifest, and has applied nothing yet.
    #[track_caller]
    fn compare_with(&mut self, fresh: &mut Self) {
        let Round { plan, after, .. } = fresh.converge();
        let (now, promises) = (self.api.objects(), Promises::of(&plan));
        let (ours, theirs) = (self.installed(&now), fresh.installed(&after));
        let mut findings = Vec::new();
        for key in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
            let (ours, theirs) = match (ours.get(key), theirs.get(key)) {
                _ if self.not_undone.contains(*key) => continue,
                (Some(ours), Some(theirs)) => (*ours, *theirs),
                (Some(_), None) if self.left.contains(*key) => continue,
                (Some(one), None) | (None, Some(one)) if object::expires(one) => continue,
                (ours, _) => {
                    findings.push(format!("{key} is {}", if ours.is_some() { "left over" } else { "missing" }));
                    continue;
                }
            };
            let mut excused = vec![Path::parse("metadata.annotations").key(SOMEONE_ELSES)];
            excused.extend([ours, theirs].into_iter().flat_map(object::controllers_fields));
            excused.extend(object::allocated(theirs));
            excused.extend(promises.objects.get(*key).into_iter().flat_map(|promise| promise.known_at_apply()));
            let mut theirs = theirs.clone();
            excused.iter().for_each(|path| path.copy(ours, &mut theirs));
            for path in differences(ours, &theirs) {
                findings.push(format!("{key}: {path} is {}, not {}", brief(path.get(ours)), brief(path.get(&theirs))));
            }
        }
        self.findings.append(&mut fresh.findings);
        self.record(findings.iter().map(|finding| format!("beside a fresh install, {finding}")).collect());
    }

    fn record(&mut self, findings: Vec<String>) {
        findings.iter().for_each(|finding| eprintln!("FOUND {finding}"));
        self.findings.extend(findings);
    }

    #[track_caller]
    fn assert_saw_only_the_truth(&self) {
        assert!(self.findings.is_empty(), "{} findings, each marked FOUND above", self.findings.len());
    }

    /// Those that came since the start, and are neither a controller's nor a record of applies.
    fn installed<'a>(&self, objects: &'a Objects) -> BTreeMap<&'a String, &'a Value> {
        let is_record = |object: &Value| object::is_inventory(object) || object::recorded_release(object).is_some();
        let new = objects.iter().filter(|(key, _)| !self.found.contains(*key));
        new.filter(|(_, object)| !is_record(object) && !object::is_controllers(object)).collect()
    }

    /// The objects of which an error says this.
    fn named(&self, output: &Output, words: &str) -> BTreeSet<String> {
        let named = output.stderr.lines().filter_map(|line| line.split_once(words));
        named.map(|(key, _)| key.trim().replace(self.apps.env("NS"), "$NS")).collect()
    }

    fn written(&self) -> BTreeSet<String> {
        let (resources, tenant) = (self.api.resources(), self.apps.env("NS"));
        let mut written = BTreeSet::new();
        for call in self.apps.writes().into_iter().filter(|call| call.service == "kubernetes" && call.status < 300) {
            let plural = call.action.split([' ', '/']).nth(1).unwrap();
            let uri = text(&call.details["uri"]).replace(tenant, "$NS");
            let is_its = |resource: &&api::Resource| resource.plural == plural && uri.contains(&resource.group);
            // The kind is gone if its CRD was deleted, and then so is the object.
            let Some(resource) = resources.iter().find(is_its) else { continue };
            let namespace = if resource.kind == "Namespace" { &Value::Null } else { &call.details["namespace"] };
            let metadata = json!({"namespace": namespace, "name": call.details["name"]});
            written.insert(object::key(&json!({"kind": resource.kind, "metadata": metadata})).replace(tenant, "$NS"));
        }
        written.retain(|key| !key.contains("/sh.helm.release.v1.") && !key.contains("/eks-deploy.$NS."));
        written
    }

    /// As a manifest that owns its cluster does for its plan role.
    fn let_the_plan_read_custom_resources(&mut self, objects: &Objects) {
        let definitions = objects.values().filter(|object| object["kind"] == "CustomResourceDefinition");
        let groups: BTreeSet<_> = definitions.map(|definition| text(&definition["spec"]["group"]).to_owned()).collect();
        if groups.is_subset(&self.readable_groups) {
            return;
        }
        self.readable_groups.extend(groups);
        // Named as another test's, which keeps them out of the evidence.
        let (version, name) = ("rbac.authorization.k8s.io/v1", json!({"name": "test-999-witness"}));
        let rule = json!({"apiGroups": self.readable_groups, "resources": ["*"], "verbs": ["get", "list", "watch"]});
        let access = json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": version, "kind": "ClusterRole", "metadata": name, "rules": [rule]},
            {"apiVersion": version, "kind": "ClusterRoleBinding", "metadata": name,
             "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name["name"]},
             "subjects": [{"kind": "Group", "name": "eks-deploy:base:plan"}]},
        ]});
        self.apps.feed("kubectl apply --server-side -f -", &access.to_string());
    }
}
