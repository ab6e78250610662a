//! What the API server fills in or rewrites, so that it is not shown as a difference.

use serde_json::Value;

use crate::model::workloads::{Part, Path};

/// Keys, each with a default as JSON. It only has to cover what can turn up in a value that is owned as a whole.
const DEFAULTS: &[(&str, &str)] = &[
    ("apiGroup", r#""rbac.authorization.k8s.io""#),
    ("apiVersion", r#""v1""#),
    ("defaultMode", "420"),
    ("divisor", r#""0""#),
    ("dnsPolicy", r#""ClusterFirst""#),
    ("expirationSeconds", "3600"),
    ("kind", r#""PersistentVolumeClaim""#),
    ("maxSurge", r#""25%""#),
    ("maxUnavailable", r#""25%""#),
    ("phase", r#""Pending""#),
    ("podManagementPolicy", r#""OrderedReady""#),
    ("protocol", r#""TCP""#),
    ("reclaimPolicy", r#""Delete""#),
    ("scope", r#""*""#),
    ("type", r#""Opaque""#),
    ("type", r#""RollingUpdate""#),
    ("volumeBindingMode", r#""Immediate""#),
    ("volumeMode", r#""Filesystem""#),
];

/// The keys under which values are quantities.
const QUANTITIES: [&str; 8] = ["resources", "hard", "capacity", "limits", "sizeLimit", "overhead", "divisor", "target"];

/// Whether leaving the field out gives this same value.
pub fn is_default(key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Object(map) => {
            matches!(key, "status" | "rollingUpdate") && map.iter().all(|(key, value)| is_default(key, value))
        }
        Value::Array(_) => false,
        _ => DEFAULTS.iter().any(|(known, default)| *known == key && value.to_string().as_str() == *default),
    }
}

/// The server's Go types leave most such values out.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
    }
}

/// `1000m` and `1`, in a field that holds a quantity.
pub fn same_quantity(path: &Path, one: &Value, other: &Value) -> bool {
    let fits = path.0.iter().any(|part| matches!(part, Part::Key(key) if QUANTITIES.contains(&key.as_str())));
    fits && quantity(one).zip(quantity(other)).is_some_and(|(one, other)| (one - other).abs() <= one.abs() * 1e-12)
}

fn quantity(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let suffix = text.get(number.len()..)?;
    let scale = |base: f64, units: &[&str]| {
        units.iter().zip(0..).find(|(unit, _)| **unit == suffix).map(|(_, power)| base.powi(power))
    };
    let scale = scale(0.001, &["", "m", "u", "n"])
        .or_else(|| scale(1000.0, &["", "k", "M", "G", "T", "P", "E"]))
        .or_else(|| scale(1024.0, &["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]))?;
    Some(number.parse::<f64>().ok()? * scale)
}
