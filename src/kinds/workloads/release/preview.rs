//! A rendering without what the chart generates, so that two plans of the same inputs are the same.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::error::Result;
use crate::kubernetes::helm::{Helm, rendering};
use crate::model::workloads::{ObjectId, ObjectSpec, Path, ReleaseSpec, digest};

const GENERATED: &str = "(generated)";
/// Its clock differs from UTC in the hour and the minute, so that times show up even when they are cut short.
const OTHER_ZONE: &str = "Pacific/Chatham";

pub struct Preview {
    pub members: Vec<Member>,
    /// The kinds of the objects whose very names are generated.
    pub nameless: Vec<String>,
    pub hooks: Vec<String>,
}

pub struct Member {
    /// With a word in place of each generated value.
    pub spec: ObjectSpec,
    pub generated: Vec<Path>,
    pub digest: String,
}

/// Renders the chart a second time, in another second, and compares.
pub async fn of(release: &ReleaseSpec) -> Result<Preview> {
    if jiff::Timestamp::now().as_second() == release.rendered_at.as_second() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let again = Helm::new()?.render(&release.inputs, &release.archive, &release.capabilities, OTHER_ZONE).await?;
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    for object in &again.objects {
        let (id, _) = ObjectId::of(object)?;
        by_name.entry((id.group, id.kind, id.name)).or_default().push((id.namespace, object));
    }
    let twin = |id: &ObjectId| -> Option<&Value> {
        let namesakes = by_name.get(&(id.group.clone(), id.kind.clone(), id.name.clone()))?;
        let exact = namesakes.iter().find(|(namespace, _)| *namespace == id.namespace);
        exact.or(namesakes.iter().find(|(namespace, _)| namespace.is_none() || id.namespace.is_none())).map(|it| it.1)
    };

    let mut preview = Preview { members: Vec::new(), nameless: Vec::new(), hooks: Vec::new() };
    for spec in &release.members {
        let Some(twin) = twin(&spec.id) else {
            preview.nameless.push(spec.id.kind.clone());
            continue;
        };
        let twin = ObjectSpec::new(spec.id.clone(), spec.version.clone(), twin.clone(), &spec.group, None)?;
        let generated = rendering::generated(spec.body(), twin.body());
        let spec = spec.changed(|body| generated.iter().for_each(|path| path.set(body, json!(GENERATED))));
        preview.members.push(Member { digest: digest(spec.body()), spec, generated });
    }
    preview.members.sort_by(|one, other| one.spec.id.cmp(&other.spec.id));
    for hook in &release.hooks {
        let stable = again.hooks.iter().any(|(_, object)| object["metadata"]["name"] == hook.name.as_str());
        preview.hooks.push(format!("{}: {}/{}", hook.events, hook.kind, if stable { &hook.name } else { GENERATED }));
    }
    preview.nameless.sort();
    preview.hooks.sort();
    Ok(preview)
}
