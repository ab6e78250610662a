//! The `command` input's `plan` and `apply`, which work on the workspace's files and pass no gate.

use crate::ci::forge::Runner;
use crate::ci::inputs::Inputs;
use crate::ci::outputs;
use crate::deploy::{Applied, Deployment, Goal};
use crate::engine::Interrupt;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::{manifest, render};

/// The commands that have outputs. The command line runs all others.
pub enum Direct {
    Plan,
    /// Without an id, whatever the plan is.
    Apply(Option<String>),
}

impl Direct {
    pub fn of(words: &[String], plan_id: Option<&str>) -> Result<Option<Self>> {
        Ok(match (words.iter().map(String::as_str).collect::<Vec<_>>().as_slice(), plan_id) {
            (["plan"], _) => Some(Self::Plan),
            (["apply"], Some(id)) | (&["apply", "--plan", id], None) => Some(Self::Apply(Some(id.to_owned()))),
            (["apply", "--yes"], None) => Some(Self::Apply(None)),
            (["apply"], None) => {
                return Err(Error::new("`command: apply` does not say which plan")
                    .help("set the `plan-id` input, or write `apply --yes` for whatever the plan turns out to be"));
            }
            (["apply", ..], Some(_)) => {
                return Err(Error::new("`plan-id` goes with a plain `command: apply`")
                    .help("leave out the input or the command's flags"));
            }
            _ => None,
        })
    }

    pub async fn run(self, inputs: &Inputs, runner: &dyn Runner, interrupt: &Interrupt) -> Result<()> {
        let loaded = manifest::load(&inputs.request(&runner.workspace()))?;
        let deployment = interrupt.or(Deployment::open(loaded, &inputs.overrides)).await?;
        let Self::Apply(id) = self else {
            let proposal = interrupt.or(deployment.plan()).await?;
            render::stdout(&render::text(proposal.plan()));
            outputs::record_plan(runner, &proposal)?;
            return outputs::require_complete(proposal.plan());
        };

        let accept = async |plan: &Plan| {
            render::stdout(&render::text(plan));
            match &id {
                Some(id) if *id != plan.id() => Err(Error::new(format!(
                    "plan {id} is out of date, so nothing was applied: the plan is now {}",
                    plan.id()
                ))
                .help("review the new plan, and apply that one")),
                _ => Ok(()),
            }
        };
        let holder = runner.url().unwrap_or_else(|| "a CI job".into());
        let Applied { proposal, report } =
            deployment.apply(Goal::Manifest, &holder, accept, render::progress().as_ref(), interrupt).await?;
        outputs::best_effort(runner, "there is no plan file", outputs::record_plan(runner, &proposal));
        if proposal.plan().has_changes() {
            outputs::show_report(runner, &proposal, &report);
        }
        report.conclude(proposal.plan())
    }
}
