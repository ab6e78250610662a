//! Runs a `bash` line, in the foreground or the background.

use std::ffi::OsStr;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::NamedTempFile;

use super::{Output, eventually};

/// No command may hang the suite.
const LIMIT: Duration = Duration::from_secs(900);

#[must_use = "call `run` or `spawn`"]
pub struct Command {
    bash: process::Command,
    line: String,
    arguments: Vec<String>,
    stdin: String,
}

impl Command {
    pub(super) fn new(bash: process::Command, line: &str) -> Self {
        Self { bash, line: line.trim().to_owned(), arguments: Vec::new(), stdin: String::new() }
    }

    /// Appends an argument that the shell leaves as it is.
    pub fn arg(mut self, argument: impl Into<String>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.bash.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.bash.env_remove(name);
        self
    }

    pub fn stdin(mut self, text: impl Into<String>) -> Self {
        self.stdin = text.into();
        self
    }

    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().wait()
    }

    pub fn spawn(mut self) -> Running {
        let [stdin, stdout, stderr] = [(); 3].map(|()| NamedTempFile::new().unwrap());
        std::fs::write(&stdin, &self.stdin).unwrap();
        let script = if self.arguments.is_empty() { self.line.clone() } else { format!("{} \"$@\"", self.line) };
        self.bash.args(["-o", "pipefail", "-c", &script, "bash"]).args(&self.arguments).process_group(0);
        self.bash.stdin(stdin.reopen().unwrap()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = self.bash.spawn().expect("bash starts");
        self.arguments.insert(0, self.line);
        Running { child, line: self.arguments.join(" "), stdout, stderr }
    }
}

/// A command in the background. Dropping it kills it, with its children.
pub struct Running {
    child: Child,
    line: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// The program's own id if the line is a single command, or ends in `exec`.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// What it has printed so far.
    pub fn output(&self) -> Output {
        let read = |file: &NamedTempFile| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        Output { line: self.line.clone(), code: -1, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }

    /// Waits until it prints `text` on either stream.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        let what = format!("`{}` prints {text:?}", self.line);
        eventually(&what, || !self.is_running() || self.output().text().contains(text));
        self.output().says(text);
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        let start = Instant::now();
        while self.is_running() {
            assert!(start.elapsed() < LIMIT, "still running after {LIMIT:?}\n{}", self.output());
            std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(50)));
        }
        let status = self.child.wait().unwrap();
        Output { code: status.code().unwrap_or_else(|| 128 + status.signal().unwrap()), ..self.output() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.is_running() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
