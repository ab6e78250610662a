//! Builds a kustomization with the real `kustomize`, once it is seen to stay within the repository.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::tool::{Complaint, Tool};
use super::{items, redact, text};
use crate::error::{Error, Result};
use crate::manifest::{Repository, parse_documents};
use crate::model::workloads::Path;

const LIMIT: Duration = Duration::from_secs(300);
const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The fields that name other kustomizations or files.
const BASES: [&str; 6] = ["resources.*", "bases.*", "components.*", "generators.*", "transformers.*", "validators.*"];
/// The fields that name only files.
const FILES: [&str; 13] = [
    "crds.*",
    "configurations.*",
    "openapi.path",
    "patches.*.path",
    "patchesJson6902.*.path",
    "patchesStrategicMerge.*",
    "replacements.*.path",
    "configMapGenerator.*.files.*",
    "configMapGenerator.*.envs.*",
    "configMapGenerator.*.env",
    "secretGenerator.*.files.*",
    "secretGenerator.*.envs.*",
    "secretGenerator.*.env",
];
/// Where kustomize starts to quote a resource or a literal, which may be a Secret's.
const QUOTES: [&str; 6] = ["{", "map[", "\n", "literal source", "invalid utf8", "cannot unmarshal"];

pub async fn build(repository: &Repository, directory: &str) -> Result<Vec<Value>> {
    check(repository, directory)?;
    let kustomize = Tool::new("kustomize")?;
    let mut command = kustomize.command();
    command.arg("build").arg(repository.tree(directory)?);
    // Built-in plugins can name files by URL as well. A proxy that cannot exist fails those.
    command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, "http://127.0.0.1:0")));
    command.env_remove("NO_PROXY").env_remove("no_proxy");
    let output = kustomize.run(&mut command, LIMIT).await.map_err(|Complaint(said)| {
        let said = said.replace(&format!("{}/", repository.top().display()), "");
        let end = QUOTES.iter().filter_map(|quote| said.find(quote)).min();
        let said = end.and_then(|end| said.get(..end)).map_or(said.clone(), |start| format!("{start}…"));
        Error::new(format!("kustomize: {}", redact::message(&said, [])))
            .help(format!("`kustomize build {directory}` shows the whole error"))
    })?;
    Ok(parse_documents(directory, &output)?.into_iter().map(|document| document.value).collect())
}

/// What is built must be what was reviewed, so nothing may come from the network or from outside the repository.
pub fn check(repository: &Repository, directory: &str) -> Result<()> {
    let (mut seen, mut open) = (BTreeSet::new(), vec![directory.to_owned()]);
    while let Some(directory) = open.pop() {
        let real = repository.tree(&directory)?;
        // Through a link, `..` leads elsewhere than it seems to.
        let directory = real.strip_prefix(repository.top()).map_or(directory, |real| real.to_string_lossy().into());
        if !seen.insert(directory.clone()) {
            continue;
        }
        let files = Error::collect(FILE_NAMES.map(|name| repository.join(&directory, name)))?;
        let file = files.into_iter().find(|file| repository.exists(file)).ok_or_else(|| {
            Error::new(format!("{directory} has no kustomization.yaml")).help("for plain objects, use `files`")
        })?;
        for document in parse_documents(&file, &repository.text(&file)?)? {
            let at = |error: Error| error.at(document.place.clone());
            if !items(&document.value["helmCharts"]).is_empty() {
                return Err(at(Error::new("`helmCharts` needs a plugin").help("use a `helm` entry")));
            }
            for (field, written) in references(&document.value) {
                if written.contains("://") || written.starts_with("git@") || written.starts_with("github.com") {
                    let error = Error::new(format!("`{field}` is remote, and could change between plan and apply"));
                    return Err(at(error.help("copy it into the repository")));
                }
                let path = repository.join(&directory, written).map_err(at)?;
                if repository.is_directory(&path) {
                    open.push(path);
                }
            }
        }
    }
    Ok(())
}

/// Kustomize reads its keys without regard to case.
fn references(kustomization: &Value) -> Vec<(Path, &str)> {
    let mut found = Vec::new();
    for pattern in BASES.iter().chain(&FILES) {
        let mut open = vec![(Path::default(), kustomization)];
        for step in pattern.split('.') {
            let children = open.iter().flat_map(|(path, value)| match step {
                "*" => items(value).iter().map(|item| (path.clone(), item)).collect::<Vec<_>>(),
                _ => {
                    let fields = value.as_object().into_iter().flatten();
                    fields
                        .filter(|(key, _)| key.eq_ignore_ascii_case(step))
                        .map(|(key, it)| (path.key(key), it))
                        .collect()
                }
            });
            open = children.collect();
        }
        // Several lines are a patch or a plugin's settings, written in place.
        found.extend(
            open.into_iter()
                .map(|(path, value)| (path, text(value)))
                .filter(|(_, it)| !it.contains('\n') && !it.is_empty()),
        );
    }
    found
}
