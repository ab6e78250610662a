//! What belongs to the process as a whole: signals and the log.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::engine::Interrupt;
use crate::error::{Doing, Result};
use crate::net::variable;
use crate::render;

/// GitHub kills a cancelled job after ten seconds, and the lock and the report need their share of those.
const GRACE: Duration = Duration::from_secs(4);

/// In a container we are PID 1, which ignores a signal that it has no handler for.
pub fn interrupt_on_signals() -> Result<Interrupt> {
    let interrupt = Interrupt::default();
    for (kind, name) in [(SignalKind::interrupt(), "SIGINT"), (SignalKind::terminate(), "SIGTERM")] {
        let (mut signals, interrupt) = (signal(kind).cannot("listen for signals")?, interrupt.clone());
        tokio::spawn(async move {
            signals.recv().await;
            interrupt.raise(format!("interrupted by {name}"), GRACE);
        });
    }
    Ok(interrupt)
}

/// `RUST_LOG=debug` turns on our own log. That of libraries stays off: it holds requests, and so secrets.
pub fn log_to_stderr() {
    let asked = variable("RUST_LOG").is_some_and(|filter| filter.contains("debug") || filter.contains("trace"));
    let level = if asked || variable("RUNNER_DEBUG").is_some() { Level::DEBUG } else { Level::WARN };
    let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(|| LogLine);
    tracing_subscriber::registry().with(Targets::new().with_target("eks_deploy", level)).with(lines).init();
}

/// A log line may quote the user's text, so it goes the way of all other output.
struct LogLine;

impl std::io::Write for LogLine {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        render::stderr(&String::from_utf8_lossy(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
