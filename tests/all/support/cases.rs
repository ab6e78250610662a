//! Runs several cases on one stage, such as a cluster, which would cost more to set up than each of them.
//!
//! ```ignore
//! #[test]
//! fn add_ons() {
//!     Cases::on(a_cluster).case(a_role_comes_first).soak(every_version_installs).run();
//! }
//! ```
//!
//! A case counts on nothing that an earlier one did, and leaves the stage fit for the later ones. After a failure the
//! rest go on with a new stage. `CASE=role cargo test --test all add_ons` runs only those with `role` in their name.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::step;

/// Whether to run every case, where `make test` takes a sample.
pub fn soaking() -> bool {
    std::env::var_os("SOAK").is_some_and(|value| value == "1")
}

#[must_use = "call `run`"]
pub struct Cases<'a, S> {
    set_up: Box<dyn Fn() -> S + 'a>,
    cases: Vec<Case<'a, S>>,
}

struct Case<'a, S> {
    name: String,
    only_soaking: bool,
    body: Box<dyn FnOnce(&S) + 'a>,
}

impl<'a, S> Cases<'a, S> {
    pub fn on(set_up: impl Fn() -> S + 'a) -> Self {
        Self { set_up: Box::new(set_up), cases: Vec::new() }
    }

    /// The case has the name of its function.
    pub fn case(self, function: impl FnOnce(&S) + 'a) -> Self {
        let name = name_of(&function);
        self.add(name, false, function)
    }

    /// A case that runs only with `SOAK=1`, or when it is asked for.
    pub fn soak(self, function: impl FnOnce(&S) + 'a) -> Self {
        let name = name_of(&function);
        self.add(name, true, function)
    }

    /// A case from a table.
    pub fn row(self, name: &str, body: impl FnOnce(&S) + 'a) -> Self {
        self.add(name, false, body)
    }

    pub fn soak_row(self, name: &str, body: impl FnOnce(&S) + 'a) -> Self {
        self.add(name, true, body)
    }

    #[track_caller]
    pub fn run(self) {
        let Self { set_up, mut cases } = self;
        let names: Vec<_> = cases.iter().map(|case| case.name.clone()).collect();
        match std::env::var("CASE") {
            Ok(words) => cases.retain(|case| case.name.contains(&words)),
            Err(_) => cases.retain(|case| soaking() || !case.only_soaking),
        }
        assert!(!cases.is_empty(), "none of its cases is chosen: {names:#?}");

        let (mut kept, mut failed) = (None, Vec::new());
        for Case { name, body, .. } in cases {
            let stage = kept.take().unwrap_or_else(&set_up);
            step(&format!("CASE={name}"));
            // A case that fails may have left anything behind, so its stage goes with it.
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                body(&stage);
                stage
            }));
            match outcome {
                Ok(stage) => kept = Some(stage),
                Err(_) => failed.push(name),
            }
        }
        assert!(failed.is_empty(), "these cases failed, as shown above; CASE=NAME runs one alone: {failed:#?}");
    }

    fn add(mut self, name: &str, only_soaking: bool, body: impl FnOnce(&S) + 'a) -> Self {
        self.cases.push(Case { name: name.to_owned(), only_soaking, body: Box::new(body) });
        self
    }
}

fn name_of<F>(_: &F) -> &'static str {
    std::any::type_name::<F>().rsplit("::").next().unwrap()
}

#[test]
fn a_failed_case_hides_no_other_and_leaves_it_a_new_stage() {
    let log = std::cell::RefCell::new(Vec::new());
    let stages = std::cell::Cell::new(0);
    let note = |stage: &i32| log.borrow_mut().push(*stage);
    let cases = Cases::on(|| stages.replace(stages.get() + 1)).row("a", note).row("b", note);
    let cases = cases.row("broken", |_| panic!("on purpose")).row("c", note);
    let message = catch_unwind(AssertUnwindSafe(|| cases.run())).unwrap_err();
    assert!(message.downcast_ref::<String>().unwrap().ends_with("[\n    \"broken\",\n]"));
    assert_eq!(*log.borrow(), [0, 0, 1]);
}
