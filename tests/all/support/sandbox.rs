//! A workspace with a running sandbox.

use std::io::{BufRead, BufReader};
use std::ops::{Deref, DerefMut};
use std::process::{Child, Command, ExitStatus, Stdio};

use serde::Deserialize;
use serde_json::Value;

use super::{Output, Plan, Workspace, binary, repository};

/// Has all the methods of [`Workspace`]. Dropping it stops the sandbox.
pub struct Sandbox {
    pub(super) supervisor: Supervisor,
    pub(super) workspace: Workspace,
}

/// The process that runs a sandbox until this is dropped.
pub(super) struct Supervisor(Child);

/// A request that `eks-deploy` made.
#[derive(Clone, Debug, Deserialize)]
pub struct Call {
    pub service: String,
    /// `CreateCluster`; for Kubernetes, the verb and resource: `patch deployments`.
    pub action: String,
    pub write: bool,
    pub status: u16,
    /// AWS: `caller`, `params` and `error`. Kubernetes: `caller`, `namespace`, `name` and `uri`.
    #[serde(flatten)]
    pub details: Value,
}

impl Sandbox {
    pub fn start() -> Self {
        Self::launch("run").expect("the sandbox starts; its error is above")
    }

    /// In namespaces of its own, where all its commands then run. `runner COMMAND` runs one across the wire.
    /// Such a test is marked `#[ignore]`, and `tests/run` runs it where namespaces can be made.
    pub fn start_isolated() -> Self {
        Self::launch_in_namespaces("isolated")
    }

    /// Likewise in namespaces, with real nodes.
    pub fn start_real() -> Self {
        Self::launch_in_namespaces("real")
    }

    fn launch_in_namespaces(script: &str) -> Self {
        let mut sandbox = Self::launch(script).expect("the sandbox starts in namespaces; its error is above");
        sandbox.workspace.namespaces_of = Some(sandbox.supervisor.0.id());
        sandbox
    }

    fn launch(script: &str) -> Result<Self, ExitStatus> {
        // The sandbox lives until its input closes, which also happens if this process is killed.
        let mut supervisor = Command::new(repository().join("tests/sandbox").join(script))
            .args(["--", "sh", "-c", r"env -0; printf '\0'; exec cat"])
            .env("SANDBOX_BINARY", binary())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the sandbox's script starts");
        let mut workspace = Workspace::offline();
        workspace.env = BufReader::new(supervisor.stdout.take().unwrap())
            .split(0)
            .map(|entry| String::from_utf8_lossy(&entry.unwrap()).into_owned())
            .map_while(|entry| entry.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())))
            .collect();
        let mut sandbox = Self { supervisor: Supervisor(supervisor), workspace };
        if sandbox.workspace.env.contains_key("SANDBOX_DIR") {
            Ok(sandbox)
        } else {
            Err(sandbox.supervisor.0.wait().unwrap())
        }
    }

    /// `aws ARGUMENTS`, which must succeed.
    #[track_caller]
    pub fn aws(&self, arguments: &str) -> Value {
        self.run(&format!("aws {arguments}")).succeeds().json()
    }

    /// Points `kubectl` and `helm` at a cluster, as its admin.
    #[track_caller]
    pub fn use_cluster(&self, name: &str) {
        self.sh(&format!("aws eks update-kubeconfig --name {name}"));
    }

    /// `kubectl ARGUMENTS -o json`, which must succeed. For other output, use `sh`.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> Value {
        self.run(&format!("kubectl {arguments} -o json")).succeeds().json()
    }

    /// Gives the roles `plan` and `deploy` exactly the policies that `policy` prints, and leaves those in `plan.json` and
    /// `apply.json`.
    #[track_caller]
    pub fn confine_roles_to(&self, file: &str) {
        for (which, role) in [("plan", "plan"), ("apply", "deploy")] {
            self.sh(&format!("eks-deploy policy {which} -f {file} > {which}.json"));
            self.aws(&format!(
                "iam put-role-policy --role-name {role} --policy-name {role} --policy-document file://{which}.json"
            ));
        }
    }

    /// Here and below, more flags may follow the file's name.
    #[track_caller]
    pub fn plan(&self, file: &str) -> Plan {
        Plan { json: self.run(&format!("eks-deploy plan --format json -f {file}")).succeeds().json() }
    }

    #[track_caller]
    pub fn apply(&self, file: &str) -> Output {
        self.run(&format!("eks-deploy apply --yes -f {file}")).succeeds()
    }

    #[track_caller]
    pub fn assert_no_changes(&self, file: &str) {
        self.plan(file).assert_actions(&[]);
    }

    /// The requests since the start or the last `reset_calls`.
    pub fn calls(&self) -> Vec<Call> {
        self.sh("sandbox calls").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Those of `calls` that change something, or tried to.
    pub fn writes(&self) -> Vec<Call> {
        self.calls().into_iter().filter(|call| call.write).collect()
    }

    pub fn reset_calls(&self) {
        self.sh("sandbox calls --reset");
    }
}

impl Deref for Sandbox {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

impl DerefMut for Sandbox {
    fn deref_mut(&mut self) -> &mut Workspace {
        &mut self.workspace
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.0.wait();
    }
}
