//! IAM roles. Of a role's policies we own only those that we attached, since others may add theirs.

mod iam;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::iam::{Iam, LiveRole};
use super::{Scope, disown_step, tag_step};
use crate::aws::Records;
use crate::engine::{Found, Kind, Observation, Outputs, Run, Step};
use crate::error::{Problem, Result};
use crate::model::role::{self, RoleSpec, canonical};
use crate::model::tags::{self, TagChange};
use crate::model::{Claim, Resource, Tags};
use crate::plan::symbolic::Known;
use crate::plan::{Action, Fields, Risk};

/// The fingerprints of the managed policies' ARNs and the inline policies' names that are ours.
const POLICIES_TAG: &str = "eks-deploy/policies";

pub struct Roles(pub Rc<Scope>);

pub struct Live {
    /// `None` if only the record is left.
    role: Option<LiveRole>,
    /// It lies outside our IAM path, so a record in SSM leads to it.
    recorded: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    Create {
        trust: Value,
        boundary: Option<String>,
        tags: Tags,
    },
    /// Records it first, or nothing would lead to it once it leaves the manifest.
    Adopt(TagChange),
    Tag(TagChange),
    Trust(Value),
    Boundary(Option<String>),
    Grant {
        attach: BTreeSet<String>,
        put: BTreeMap<String, Value>,
        ours: String,
    },
    Withdraw {
        detach: BTreeSet<String>,
        delete: BTreeSet<String>,
        ours: String,
    },
    Delete,
    Forget,
}

impl Roles {
    fn iam<'a>(&'a self, name: &'a str) -> Iam<'a> {
        Iam { client: self.0.aws.iam(), name }
    }

    fn records(&self) -> Records {
        Records::new(&self.0.aws, format!("{}/roles", self.0.owner().records_path()))
    }

    async fn read_all(&self, names: impl Iterator<Item = &String>) -> Result<Vec<(String, Option<LiveRole>)>> {
        try_join_all(names.map(async |name| Ok((name.clone(), self.iam(name).read().await?)))).await
    }
}

/// A role's name may hold characters that a parameter's may not.
fn record_name(role: &str) -> String {
    hex::encode(role)
}

impl Kind for Roles {
    type Spec = RoleSpec;
    type Live = Live;
    type Call = Call;

    async fn observe(&self, wanted: &[Resource<RoleSpec>]) -> Result<Observation<Live>> {
        let names: BTreeSet<String> = wanted.iter().map(|resource| resource.name.clone()).collect();
        let (path, records) = (self.0.owner().iam_path(), self.records());
        let (of_wanted, under_path, records) = futures::try_join!(
            self.read_all(names.iter()),
            iam::names_under(self.0.aws.iam(), &path),
            records.list::<String>(),
        )?;
        let recorded: BTreeSet<String> = records.into_iter().map(|record| record.value).collect();
        let others = self.read_all(under_path.union(&recorded).filter(|name| !names.contains(*name))).await?;

        let mut observation = Observation::of([]);
        for (name, role) in of_wanted.into_iter().chain(others) {
            let recorded = recorded.contains(&name);
            match role.filter(|role| names.contains(&name) || self.0.owner().claim(&role.tags) == Claim::Ours) {
                Some(role) => {
                    let want = wanted.iter().find(|want| want.name == name);
                    observation.warnings.extend(want.and_then(|want| foreign_policies(want, &role)));
                    let (arn, tags) = (role.arn.clone(), role.tags.clone());
                    let live = Live { role: Some(role), recorded };
                    observation.found.push(self.0.found(&name, &tags, live).output(role::ARN, arn));
                }
                None if recorded => {
                    let live = Live { role: None, recorded };
                    observation.found.push(Found::new(&name, format!("roles/{name}"), Claim::Ours, live));
                }
                None => {}
            }
        }
        Ok(observation)
    }

    fn converge(
        &self,
        want: &Resource<RoleSpec>,
        live: Option<&Found<Live>>,
        known: &Known,
    ) -> Result<Vec<Step<Call>>> {
        let spec = known.fill(&want.spec)?;
        let Some((found, role)) = live.and_then(|found| Some((found, found.live.role.as_ref()?))) else {
            let fields = Fields::new().added("name", &want.name).added("trust", &spec.trust);
            let fields = fields.added("permissionsBoundary", &spec.boundary).added("tags", tags::shown(&spec.tags));
            let call =
                Call::Create { trust: spec.trust.clone(), boundary: spec.boundary.clone(), tags: spec.tags.clone() };
            return Ok([Step::new(Action::Create, call, fields)]
                .into_iter()
                .chain(policy_steps(&spec, &LiveRole::default()))
                .collect());
        };
        let outside_path = !role.arn.contains(&self.0.owner().iam_path());
        let tag = if outside_path && found.claim == Claim::Nobody { Call::Adopt } else { Call::Tag };
        let mut steps = Vec::from_iter(tag_step(&found.claim, &role.tags, &spec.tags, tag));
        if canonical(&role.trust) != canonical(&spec.trust) {
            let fields = Fields::new().compare("trust", &role.trust, &spec.trust);
            steps.push(Step::new(Action::Update, Call::Trust(spec.trust.clone()), fields));
        }
        if role.boundary != spec.boundary {
            let fields = Fields::new().compare("permissionsBoundary", &role.boundary, &spec.boundary);
            steps.push(Step::new(Action::Update, Call::Boundary(spec.boundary.clone()), fields));
        }
        steps.extend(policy_steps(&spec, role));
        Ok(steps)
    }

    fn remove(&self, found: &Found<Live>) -> Result<Vec<Step<Call>>> {
        let delete = found.live.role.iter().map(|role| {
            let fields = Fields::new().removed("name", &found.name).removed("trust", &role.trust);
            Step::new(Action::Delete, Call::Delete, fields.removed("policies", &role.policies))
                .risk(Risk::Destructive, "whatever still uses this role loses its access")
        });
        Ok(delete.chain(found.live.recorded.then(|| Step::new(Action::Disown, Call::Forget, []))).collect())
    }

    fn disown(&self, found: &Found<Live>) -> Result<Vec<Step<Call>>> {
        let untag = found.live.role.iter().flat_map(|role| disown_step(&role.tags, Call::Tag));
        Ok(untag.chain(found.live.recorded.then(|| Step::new(Action::Disown, Call::Forget, []))).collect())
    }

    async fn execute(&self, name: &str, call: Call, _: &Run<'_>) -> Result<()> {
        let iam = self.iam(name);
        let record = |ours| TagChange { set: [(POLICIES_TAG.to_owned(), ours)].into(), ..TagChange::default() };
        match call {
            Call::Create { trust, boundary, tags } => iam.create(self.0.owner(), &trust, boundary, &tags).await,
            Call::Adopt(change) => {
                self.records().put(&record_name(name), &name).await?;
                iam.tag(&change).await
            }
            Call::Tag(change) => iam.tag(&change).await,
            Call::Trust(trust) => iam.set_trust(&trust).await,
            Call::Boundary(boundary) => iam.set_boundary(boundary).await,
            Call::Grant { attach, put, ours } => {
                iam.tag(&record(ours)).await?;
                iam.grant(&attach, &put).await
            }
            Call::Withdraw { detach, delete, ours } => {
                iam.withdraw(&detach, &delete).await?;
                iam.tag(&record(ours)).await
            }
            Call::Delete => iam.delete().await,
            Call::Forget => self.records().delete(&record_name(name)).await,
        }
    }

    async fn settle(&self, name: &str, _: &Run<'_>) -> Result<Outputs> {
        Ok(self.iam(name).arn().await?.map(|arn| (role::ARN, arn)).into_iter().collect())
    }
}

/// New policies come first and old ones go last, so that moving a permission between two leaves no gap.
fn policy_steps(spec: &RoleSpec, role: &LiveRole) -> Vec<Step<Call>> {
    let recorded = role.tags.get(POLICIES_TAG);
    let wanted = || spec.policies.iter().chain(spec.inline.keys());
    let attach: BTreeSet<_> = spec.policies.difference(&role.policies).cloned().collect();
    let mut put = spec.inline.clone();
    put.retain(|name, policy| role.inline.get(name).map(canonical) != Some(canonical(policy)));
    let detach: BTreeSet<_> =
        role.policies.difference(&spec.policies).filter(|arn| tags::lists(recorded, arn)).cloned().collect();
    let dropped = role.inline.keys().filter(|name| !spec.inline.contains_key(*name) && tags::lists(recorded, name));
    let delete: BTreeSet<_> = dropped.cloned().collect();

    let mut steps = Vec::new();
    let granted: BTreeSet<_> = role.policies.union(&attach).cloned().collect();
    if !attach.is_empty() || !put.is_empty() || !wanted().all(|item| tags::lists(recorded, item)) {
        let before = Some(&role.policies).filter(|policies| !policies.is_empty());
        let fields = Fields::new().compare("policies", before, Some(&granted).filter(|policies| !policies.is_empty()));
        let fields = put
            .iter()
            .fold(fields, |all, (name, new)| all.compare(format!("inline.{name}"), role.inline.get(name), new));
        let ours = tags::fingerprints(wanted().chain(&detach).chain(&delete));
        steps.push(Step::new(Action::Update, Call::Grant { attach, put, ours }, fields));
    }
    let ours = tags::fingerprints(wanted());
    let stale_record = steps.is_empty() && recorded.is_some_and(|recorded| *recorded != ours);
    if !detach.is_empty() || !delete.is_empty() || stale_record {
        let fields = Fields::new().compare("policies", &granted, granted.difference(&detach).collect::<Vec<_>>());
        let fields =
            delete.iter().fold(fields, |all, name| all.removed(format!("inline.{name}"), role.inline.get(name)));
        steps.push(Step::new(Action::Update, Call::Withdraw { detach, delete, ours }, fields).late());
    }
    steps
}

fn foreign_policies(want: &Resource<RoleSpec>, role: &LiveRole) -> Option<Problem> {
    let managed = role.policies.difference(&want.spec.policies);
    let inline = role.inline.keys().filter(|name| !want.spec.inline.contains_key(*name));
    let foreign = managed.chain(inline).filter(|item| !tags::lists(role.tags.get(POLICIES_TAG), item));
    let listed = itertools::join(foreign.map(|item| role::name_in(item)), ", ");
    let message = format!("{} also has policies from elsewhere, which are left alone: {listed}", want.address);
    (!listed.is_empty()).then(|| Problem::new(message).at(want.place.clone()))
}
