//! Runs a plan: all that is ready at once, and nothing new after a failure.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::pin::Pin;
use std::time::Instant;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Mutex;

use super::graph::Readiness;
use super::planner::Task;
use super::{AnyKind, Interrupt, Planned, Progress, Run};
use crate::error::{Error, Noting, Problem, Result};
use crate::plan::symbolic::Known;
use crate::plan::{Key, Operation, Outcome, Report};

pub async fn execute(
    kinds: &[Box<dyn AnyKind>],
    planned: &mut Planned,
    progress: &dyn Progress,
    interrupt: &Interrupt,
) -> Report {
    let start = Instant::now();
    let Planned { plan, known, tasks, .. } = planned;
    let scheduler = Scheduler {
        kinds,
        operations: &plan.operations,
        exclusions: plan.operations.iter().filter_map(|op| Some((op.excludes.as_deref()?, Mutex::new(())))).collect(),
        known: RefCell::new(known),
        outcomes: vec![Cell::new(Outcome::NotStarted); plan.operations.len()],
        failed: Cell::new(false),
        progress,
        interrupt,
    };
    progress.begin(plan.operations.iter().filter(|operation| !operation.only_shows()).count());

    let mut readiness = Readiness::new(tasks.iter().map(|task| task.needs.as_slice()));
    let mut running = FuturesUnordered::new();
    let mut problems = Vec::new();
    let mut unfinished = tasks.len();
    let mut grace_over = std::pin::pin!(interrupt.grace_over());
    loop {
        while let Some(at) = readiness.next() {
            let (scheduler, task) = (&scheduler, &tasks[at]);
            running.push(async move { (at, scheduler.run(at, task).await) });
        }
        let Some(Some((at, result))) = while_allowed(running.next(), grace_over.as_mut(), interrupt).await else {
            break;
        };
        if result.or_note(&mut problems) == Some(Ended::Finished) {
            unfinished -= 1;
            readiness.done(at);
        }
    }
    drop(running);
    if unfinished > 0 && problems.is_empty() {
        interrupt.check().or_note(&mut problems);
    }
    if scheduler.failed.get() && interrupt.check().is_ok() {
        match while_allowed(scheduler.roll_back(tasks.len()), grace_over, interrupt).await {
            Some(told) => problems.extend(told),
            None => drop(interrupt.check().or_note(&mut problems)),
        }
    }
    Report { outcomes: scheduler.outcomes.iter().map(Cell::get).collect(), problems, elapsed: start.elapsed() }
}

/// `None` if the grace after an interrupt ends first. Work that is not polled, as during a pause, sends no request.
async fn while_allowed<T>(
    work: impl Future<Output = T>,
    mut grace_over: Pin<&mut impl Future<Output = ()>>,
    interrupt: &Interrupt,
) -> Option<T> {
    let mut work = std::pin::pin!(work);
    loop {
        tokio::select! {
            biased;
            () = &mut grace_over => return None,
            () = interrupt.until_paused_is(true) => tokio::select! {
                biased;
                () = &mut grace_over => return None,
                () = interrupt.until_paused_is(false) => {}
            },
            outcome = &mut work => return Some(outcome),
        }
    }
}

#[derive(PartialEq)]
enum Ended {
    Finished,
    /// It stopped short, because of another's failure or an interrupt.
    Halted,
}

struct Scheduler<'a> {
    kinds: &'a [Box<dyn AnyKind>],
    operations: &'a [Operation],
    exclusions: HashMap<&'a str, Mutex<()>>,
    known: RefCell<&'a mut Known>,
    outcomes: Vec<Cell<Outcome>>,
    failed: Cell<bool>,
    progress: &'a dyn Progress,
    interrupt: &'a Interrupt,
}

impl Scheduler<'_> {
    async fn run(&self, at: usize, task: &Task) -> Result<Ended> {
        let run = Run { task: at, progress: self.progress, interrupt: self.interrupt };
        if let Some(node) = &task.in_flight {
            if self.halted() {
                return Ok(Ended::Halted);
            }
            self.reporting(&run, "wait for", &node.address, self.settle(&node.key, &run)).await?;
        }
        for index in task.operations.clone() {
            let (operation, outcome) = (&self.operations[index], &self.outcomes[index]);
            if operation.only_shows() {
                outcome.set(Outcome::Done);
                continue;
            }
            let _turn = match operation.excludes.as_deref().and_then(|name| self.exclusions.get(name)) {
                Some(exclusion) => Some(exclusion.lock().await),
                None => None,
            };
            if self.halted() {
                return Ok(Ended::Halted);
            }
            // It stays so if this future is dropped halfway, and so does all that shows a part of it.
            outcome.set(Outcome::Failed);
            for shown in (index + 1..task.operations.end).take_while(|next| self.operations[*next].only_shows()) {
                self.outcomes[shown].set(Outcome::Failed);
            }
            let verb = operation.action.to_string();
            let result = self.reporting(&run, &verb, &operation.address, self.perform(operation, &run)).await;
            result.map_err(|error| error.at(operation.place.clone()))?;
            outcome.set(Outcome::Done);
        }
        Ok(Ended::Finished)
    }

    async fn roll_back(&self, task: usize) -> Vec<Problem> {
        let (run, mut problems) = (Run { task, progress: self.progress, interrupt: self.interrupt }, Vec::new());
        for kind in self.kinds {
            let undone = kind.undo(&run).await;
            for (operation, outcome) in self.operations.iter().zip(&self.outcomes) {
                if undone.addresses.contains(&operation.address) {
                    outcome.set(Outcome::RolledBack);
                }
            }
            problems.extend(undone.problems);
        }
        problems
    }

    async fn perform(&self, operation: &Operation, run: &Run<'_>) -> Result<()> {
        let mut call = operation.call.clone();
        self.known.borrow().complete(&mut call)?;
        self.kind(&operation.key)?.call(&operation.key.name, call, run).await?;
        self.settle(&operation.key, run).await
    }

    async fn settle(&self, key: &Key, run: &Run<'_>) -> Result<()> {
        for (output, value) in self.kind(key)?.rest(&key.name, run).await? {
            self.known.borrow_mut().learn(key, output, value);
        }
        Ok(())
    }

    async fn reporting(
        &self,
        run: &Run<'_>,
        verb: &str,
        address: &str,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        self.progress.started(run.task, verb, address);
        let result = work.await;
        self.progress.finished(run.task, result.is_ok());
        self.failed.set(self.failed.get() || result.is_err());
        result.map_err(|error| error.about(address))
    }

    fn halted(&self) -> bool {
        self.failed.get() || self.interrupt.check().is_err()
    }

    fn kind(&self, key: &Key) -> Result<&dyn AnyKind> {
        let kind = self.kinds.iter().find(|kind| kind.name() == key.kind);
        kind.map(Box::as_ref).ok_or_else(|| Error::new(format!("no kind handles {key}")))
    }
}
