//! `eks-deploy doctor`

use std::process::ExitCode;

use itertools::Itertools;
use serde_json::json;

use super::Common;
use super::args::{Format, Report};
use crate::error::Result;
use crate::setup::doctor::{self, Check, Verdict};
use crate::{manifest, render};

pub async fn run(common: &Common, args: &Report) -> Result<ExitCode> {
    let checks = doctor::examine(manifest::load(&common.request())?, &common.overrides()).await;
    let healthy = checks.iter().all(|check| check.status != Verdict::Failed);
    render::stdout(&match args.format {
        Format::Text => checks.iter().map(line).join("\n"),
        Format::Json => render::json(&json!({"formatVersion": 1, "ok": healthy, "checks": checks})),
    });
    Ok(if healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn line(Check { name, status, detail, fix }: &Check) -> String {
    let status = match status {
        Verdict::Ok => "ok",
        Verdict::Failed => "FAILED",
        Verdict::Skipped => "skipped",
    };
    let fix = fix.as_ref().map(|fix| format!("\n{:25}fix: {}", "", render::one_line(fix))).unwrap_or_default();
    format!("{status:8}{name:17}{}{fix}", render::one_line(detail))
}
