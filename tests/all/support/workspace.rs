//! A temporary directory with the test manifests, and the environment that commands get there.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::WalkDir;

use super::{Command, Output, Running, binary, repository};

pub struct Workspace {
    root: TempDir,
    pub(super) env: BTreeMap<String, String>,
    /// The process in whose namespaces commands run.
    pub(super) namespaces_of: Option<u32>,
}

impl Workspace {
    /// For commands that need no cloud: `eks-deploy` is on `PATH`, with no credentials and no CI variables.
    pub fn offline() -> Self {
        let root = TempDir::new().unwrap();
        let programs = root.path().join("bin");
        fs::create_dir(&programs).unwrap();
        std::os::unix::fs::symlink(binary(), programs.join("eks-deploy")).unwrap();
        let env = [
            ("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap())),
            ("HOME", root.path().display().to_string()),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
            // A closed port, so that a stray request stays on this machine.
            ("AWS_ENDPOINT_URL", "http://127.0.0.1:1".to_owned()),
        ];
        let workspace =
            Self { root, env: env.map(|(name, value)| (name.to_owned(), value)).into(), namespaces_of: None };
        workspace.copy(repository().join("tests/manifests"), "");
        workspace
    }

    /// Puts pinned sets from `tests/sandbox/tools` on `PATH`, and installs them if they are missing.
    pub fn with_tools(mut self, sets: &[&str]) -> Self {
        self.add_tools(sets);
        self
    }

    pub fn add_tools(&mut self, sets: &[&str]) {
        let output =
            std::process::Command::new(repository().join("tests/sandbox/install")).args(sets).output().unwrap();
        assert!(output.status.success(), "cannot install {sets:?}: {}", String::from_utf8_lossy(&output.stderr));
        // After our own directory, whose `aws` wrapper must win.
        let (ours, rest) = self.env["PATH"].split_once(':').unwrap();
        let path = format!("{ours}:{}:{rest}", String::from_utf8_lossy(&output.stdout).trim());
        self.set_env("PATH", &path);
    }

    pub fn env(&self, name: &str) -> &str {
        &self.env[name]
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.insert(name.to_owned(), value.to_owned());
    }

    /// Where commands run.
    pub fn dir(&self) -> PathBuf {
        self.root.path().join("work")
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir().join(file)
    }

    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).expect(file)
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), contents).unwrap();
    }

    #[track_caller]
    pub fn append(&self, file: &str, text: &str) {
        self.write(file, self.read(file) + text);
    }

    /// Replaces the first `old`, which must be there.
    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) {
        let text = self.read(file);
        assert!(text.contains(old), "{file} has no {old:?}:\n{text}");
        self.write(file, text.replacen(old, new, 1));
    }

    /// Copies the files under the directory `from`, which is absolute or in the workspace, to under `to`.
    pub fn copy(&self, from: impl AsRef<Path>, to: &str) {
        let from = if from.as_ref().is_absolute() { from.as_ref().to_owned() } else { self.dir().join(from) };
        let entries: Vec<_> = WalkDir::new(&from).into_iter().map(Result::unwrap).collect();
        for entry in entries.iter().filter(|entry| entry.file_type().is_file()) {
            let target = Path::new(to).join(entry.path().strip_prefix(&from).unwrap());
            self.write(target.to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
    }

    /// A `bash` line, to be given more arguments, variables or input.
    pub fn command(&self, line: &str) -> Command {
        let mut bash = std::process::Command::new(if self.namespaces_of.is_some() { "nsenter" } else { "bash" });
        if let Some(pid) = self.namespaces_of {
            bash.args(["--target", &pid.to_string(), "--user", "--preserve-credentials", "--net", "--mount"]);
            bash.args(["env", "--chdir"]).arg(self.dir()).arg("bash");
        }
        bash.env_clear().envs(&self.env).current_dir(self.dir());
        Command::new(bash, line)
    }

    /// Runs a `bash` line, whatever its exit code.
    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        self.command(line).run()
    }

    /// Runs a `bash` line that must succeed, and returns its trimmed standard output.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        self.run(line).succeeds().stdout.trim().to_owned()
    }

    pub fn spawn(&self, line: &str) -> Running {
        self.command(line).spawn()
    }
}
