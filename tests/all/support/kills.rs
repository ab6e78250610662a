//! Runs that get SIGKILL after a number of writes.

use serde_json::json;

use super::{Output, Sandbox, soaking, step};

/// How many writes lie between two kills: one when soaking, so that every prefix of the work is tried.
fn stride() -> usize {
    if soaking() { 1 } else { 3 }
}

/// After how many writes to kill a run.
pub fn kill_points() -> impl Iterator<Item = usize> {
    (1..).step_by(stride())
}

impl Sandbox {
    /// Runs eks-deploy until `writes` writes have taken effect. Exits with 137 if the run got that far.
    #[track_caller]
    pub fn killed_after(&self, writes: usize, arguments: &str) -> Output {
        let output =
            self.run(&format!("sandbox fault --after-writes {writes} --kill $$ && exec eks-deploy {arguments}"));
        self.sh("sandbox fault --clear");
        output
    }

    #[track_caller]
    pub fn apply_killed_after(&self, writes: usize, file: &str) -> Output {
        self.killed_after(writes, &format!("apply --yes -f {file}"))
    }

    /// Runs the command until it succeeds, and kills each run a little further into the work than the last.
    pub fn run_through_kills(&self, command: &str, file: &str) {
        // The lock and the history are written to SSM first. Each run shows how many writes that takes.
        let mut bookkeeping = 0;
        let mut share = stride();
        let mut earlier = None;
        for run in 1..200 {
            step(&format!("{command}, run {run}"));
            self.reset_calls();
            let output = self.killed_after(bookkeeping + share, &format!("{command} -f {file}"));
            if output.code != 137 {
                output.succeeds();
                return;
            }
            let writes = self.writes();
            bookkeeping = writes.iter().take_while(|call| call.service == "ssm").count();
            // A step of several writes starts again from its first, and a drain repeats the evictions that are refused.
            let first = writes.iter().find(|call| call.service != "ssm" && call.status < 300);
            let first = first.map(|call| json!([call.action, call.details["name"], call.details["params"]]));
            share = if first.is_none() || first == earlier { share + 1 } else { stride() };
            earlier = first;
            self.sh(&format!("eks-deploy unlock -f {file}"));
        }
        panic!("the runs make no headway");
    }
}
