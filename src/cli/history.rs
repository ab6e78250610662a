//! `eks-deploy history`

use std::process::ExitCode;

use itertools::Itertools;
use serde_json::json;

use super::Common;
use super::args::{Format, Report};
use crate::deploy::history::Event;
use crate::error::Result;
use crate::render;

pub async fn run(common: &Common, args: &Report) -> Result<ExitCode> {
    let events = common.deployment().await?.history().await?;
    render::stdout(&match args.format {
        Format::Json => render::json(&json!(events)),
        Format::Text if events.is_empty() => "No apply of this manifest is recorded.".to_owned(),
        Format::Text => {
            let head = ["TIME", "ACTOR", "FROM", "COMMIT", "PLAN", "OUTCOME", "CHANGES", "LINK"].map(str::to_owned);
            render::columns(&[head].into_iter().chain(events.iter().map(row)).collect_vec())
        }
    });
    Ok(ExitCode::SUCCESS)
}

fn row(event: &Event) -> [String; 8] {
    let word = |value: serde_json::Value| value.as_str().unwrap_or("-").to_owned();
    let commit =
        event.commit.as_ref().map(|it| format!("{it:.7}{}", if it.ends_with("-dirty") { "-dirty" } else { "" }));
    let counts = event.counts.iter().map(|(action, count)| format!("{count} {action}"));
    [
        event.time.to_string(),
        event.actor.clone(),
        word(json!(event.source)),
        word(json!(commit)),
        event.plan.clone(),
        word(json!(event.outcome)),
        counts.chain(event.only.iter().map(|address| format!("only {address}"))).join(", "),
        word(json!(event.job.as_ref().or(event.request.as_ref()))),
    ]
}
