//! A Helm release: its inputs, which decide whether it changes, and a rendering of them, which only shows how.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Catalog, Group, ObjectId, ObjectSpec, Path, Preview, digest};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReleaseId {
    pub namespace: String,
    pub name: String,
}

impl ReleaseId {
    pub const KEY_PREFIX: &str = "helm:";

    pub fn key(&self) -> String {
        format!("{}{self}", Self::KEY_PREFIX)
    }

    /// Where Helm says which release an object is in.
    pub fn name_annotation() -> Path {
        Path::of("metadata.annotations").key("meta.helm.sh/release-name")
    }

    /// The release that Helm's annotations say an object is in.
    pub fn of(object: &Value) -> Option<Self> {
        let note = |key: &str| Some(object["metadata"]["annotations"][key].as_str()?.to_owned());
        Some(Self { namespace: note("meta.helm.sh/release-namespace")?, name: note("meta.helm.sh/release-name")? })
    }
}

impl fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChartId {
    pub name: String,
    pub version: String,
    /// Of its files, with those of its dependencies.
    pub digest: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Inputs {
    pub id: ReleaseId,
    pub group: Group,
    pub chart: ChartId,
    /// Later ones win.
    pub values: Vec<Value>,
    /// A digest of what `ignore` and patches take from its objects, which is recorded with them.
    pub ignored: String,
}

impl Inputs {
    pub fn values_digest(&self) -> String {
        digest(&self.values)
    }

    /// Of all that it is rendered from.
    pub fn digest(&self) -> String {
        digest(&(&self.chart, &self.values))
    }
}

/// A chart as the one archive that Helm is given.
#[derive(Default)]
pub struct Package {
    /// For a directory that is as it was applied, it is made only if it is needed.
    pub archive: OnceLock<Vec<u8>>,
    /// If it is made from a directory alone.
    pub directory: Option<Directory>,
}

pub struct Directory {
    pub path: PathBuf,
    /// Of all the files in it.
    pub digest: String,
}

/// The cluster as it will be when a release's turn comes, which is what its chart is told.
#[derive(Clone, Default)]
pub struct Outlook {
    /// As the API server will report it.
    pub version: String,
    /// The same, which may be `34+`.
    pub minor: String,
    pub catalog: Catalog,
    /// Those of the entries before it.
    pub objects: Vec<ObjectSpec>,
}

/// A field that `ignore` or a patch takes from the objects of this kind, or from one of them.
#[derive(Clone)]
pub struct IgnoreRule {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub path: Path,
}

impl IgnoreRule {
    pub fn apply_all(rules: &[Self], spec: ObjectSpec) -> ObjectSpec {
        let id = &spec.id;
        let covers = |rule: &&Self| {
            rule.kind == id.kind
                && rule.name.as_ref().is_none_or(|name| *name == id.name)
                && (rule.namespace.is_none() || rule.namespace == id.namespace)
        };
        let paths: Vec<_> = rules.iter().filter(covers).map(|rule| rule.path.clone()).collect();
        spec.ignoring(paths)
    }
}

#[derive(Clone)]
pub struct ReleaseSpec {
    pub inputs: Inputs,
    pub package: Arc<Package>,
    pub outlook: Outlook,
    pub rules: Vec<IgnoreRule>,
    /// From the preview, or else from the inventory.
    pub members: Vec<ObjectId>,
    /// `None` if its chart and values are as they were applied.
    pub preview: Option<Preview>,
}

impl ReleaseSpec {
    pub fn new(inputs: Inputs, package: Arc<Package>) -> Self {
        Self { inputs, package, outlook: Outlook::default(), rules: Vec::new(), members: Vec::new(), preview: None }
    }

    /// Its objects, if it has been rendered.
    pub fn rendered(&self) -> impl Iterator<Item = &ObjectSpec> {
        self.preview.iter().flat_map(Preview::members).map(|member| &member.spec)
    }
}

/// Leaves out the values, which may be a Secret's.
impl fmt::Debug for ReleaseSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.inputs.id.key())
    }
}
