//! Reads what `helm template` prints, which is also the form of a release's stored manifest.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::kubernetes::{items, text};
use crate::manifest::parse_documents;
use crate::model::workloads::{Part, Path};

/// It has no `Debug`, as it may hold Secrets.
#[derive(Default)]
pub struct Rendering {
    /// From `crds/`, which is no part of the release.
    pub crds: Vec<Value>,
    /// With the events that they run at.
    pub hooks: Vec<(String, Value)>,
    pub objects: Vec<Value>,
}

impl Rendering {
    pub fn parse(chart: &str, output: &str) -> Result<Self> {
        let (mut rendering, mut source) = (Self::default(), chart);
        for piece in pieces(output) {
            // Of a file in `crds/`, only the first document says where it is from.
            source = piece.lines().take(2).find_map(|line| line.strip_prefix("# Source: ")).unwrap_or(source);
            for object in objects(source, piece)? {
                match text(&object["metadata"]["annotations"]["helm.sh/hook"]).to_owned() {
                    _ if is_in_crds(source) => rendering.crds.push(object),
                    events if events.is_empty() => rendering.objects.push(object),
                    events => rendering.hooks.push((events, object)),
                }
            }
        }
        Ok(rendering)
    }
}

/// The text of each document, with the line that starts it.
pub fn pieces(output: &str) -> Vec<&str> {
    let starts = output.match_indices("\n---").map(|(at, _)| at + 1).chain([output.len()]);
    let mut from = 0;
    starts.filter_map(|to| output.get(std::mem::replace(&mut from, to)..to)).collect()
}

/// Those in one piece, with Lists flattened.
pub fn objects(source: &str, piece: &str) -> Result<Vec<Value>> {
    let documents = parse_documents(source, piece).map_err(|error| {
        // Its place is in a text that nobody has, and CI would take it for a file.
        let problems = error.problems().iter().map(|problem| &problem.message);
        Error::new(format!("{source} does not render as valid YAML: {}", itertools::join(problems, "; ")))
            .help("`helm template` shows what it renders")
    })?;
    let flattened = |value: Value| match text(&value["kind"]).ends_with("List") && value.get("items").is_some() {
        true => items(&value["items"]).to_vec(),
        false => vec![value],
    };
    Ok(documents.into_iter().flat_map(|document| flattened(document.value)).collect())
}

/// `chart/crds/a.yaml` and `chart/charts/sub/crds/a.yaml`, but not `chart/templates/crds/a.yaml`.
fn is_in_crds(source: &str) -> bool {
    source.split('/').skip(1).step_by(2).find(|directory| *directory != "charts") == Some("crds")
}

/// The fields in which two renderings of the same inputs differ: keys, passwords, times, and checksums over them.
pub fn generated(first: &Value, second: &Value) -> Vec<Path> {
    let (mut found, mut open) = (Vec::new(), vec![(Path::default(), first, second)]);
    while let Some((path, first, second)) = open.pop() {
        match (first, second) {
            _ if first == second => {}
            (Value::Object(one), Value::Object(other)) if one.keys().eq(other.keys()) => {
                open.extend(one.iter().zip(other.values()).map(|((key, one), other)| (path.key(key), one, other)));
            }
            (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
                let names = Part::names(first).filter(|names| Part::names(second).as_ref() == Some(names));
                let steps = names.unwrap_or_else(|| (0..one.len()).map(Part::Index).collect());
                open.extend(steps.into_iter().zip(one.iter().zip(other)).map(|(step, (a, b))| (path.with(step), a, b)));
            }
            _ => found.push(path),
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tells_crds_hooks_and_objects_apart() {
        let output = "---\n# Source: a/charts/b/crds/x.yaml\nkind: One\n---\nkind: Two\n\
                      ---\n# Source: a/templates/crds/y.yaml\nkind: Three\ndata: |\n  ---\n\
                      ---\n# Source: a/templates/z.yaml\nkind: Job\nmetadata: {annotations: {helm.sh/hook: pre-install}}\n";
        let rendering = Rendering::parse("a", output).unwrap();
        assert_eq!(rendering.crds, [json!({"kind": "One"}), json!({"kind": "Two"})]);
        assert_eq!(rendering.objects, [json!({"kind": "Three", "data": "---\n"})]);
        assert_eq!(rendering.hooks[0].0, "pre-install");
        assert_eq!(pieces(output).concat(), output);
    }

    #[test]
    fn finds_what_a_chart_generates() {
        let rendered = |key: &str| json!({"same": 1, "webhooks": [{"name": "a", "ca": key}], "args": ["x", key]});
        let found = generated(&rendered("1"), &rendered("2"));
        assert_eq!(found.iter().map(Path::to_string).collect::<Vec<_>>(), ["webhooks[a].ca", "args[1]"]);
    }
}
