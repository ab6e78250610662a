//! Keeps the values of Secrets out of all that is shown.

use serde_json::{Value, json};

use super::Fault;
use crate::model::workloads::{ObjectId, Part, Path};

pub const HIDDEN: &str = "(hidden)";
const CHANGED: &str = "(hidden, changed)";

/// A field's values before and after, as they may be shown.
pub fn values(id: &ObjectId, path: &Path, before: Value, after: Value) -> (Value, Value) {
    let harmless =
        matches!(path.0.first(), Some(Part::Key(key)) if matches!(key.as_str(), "metadata" | "type" | "immutable"));
    if !id.is("Secret") || harmless {
        return (before, after);
    }
    let word = if before.is_null() { HIDDEN } else { CHANGED };
    (masked(before, HIDDEN), masked(after, word))
}

fn masked(value: Value, word: &str) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Object(map) => map.into_iter().map(|(key, _)| (key, json!(word))).collect(),
        _ => json!(word),
    }
}

/// The server and its webhooks quote what they refuse, in any encoding. So of an answer about a Secret, only what is
/// known to be harmless is kept.
pub fn fault(id: &ObjectId, fault: Fault) -> Fault {
    let denied = fault.is_forbidden() && fault.message.contains("is forbidden: User ");
    if !id.is("Secret") || fault.code == 0 || fault.is_not_found() || denied {
        return fault;
    }
    let named = |after: &str| {
        let (_, rest) = fault.message.split_once(after)?;
        Some(rest.split(['"', '\'']).next()?.to_owned())
    };
    let what = if let Some(webhook) = named("failed calling webhook \"") {
        format!("failed calling webhook {webhook}")
    } else if let Some(refuser) = named("admission webhook \"").or_else(|| named("ValidatingAdmissionPolicy '")) {
        format!("{refuser} refused the Secret")
    } else if fault.fields.is_empty() {
        "it refused the Secret".to_owned()
    } else {
        format!("it objects to {}", fault.fields.join(", "))
    };
    Fault { message: format!("{what} (its words are withheld, as they may quote the values)"), ..fault }
}
