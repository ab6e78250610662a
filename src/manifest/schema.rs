//! The JSON Schema, for editors: schemars' view of the types, adjusted to what the loader accepts.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::Manifest;

pub fn schema() -> Value {
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Manifest>().to_value();
    for definition in schema["definitions"].as_object_mut().into_iter().flat_map(Map::values_mut) {
        adjust(definition);
    }
    adjust(&mut schema);
    schema["title"] = "eks-deploy manifest".into();
    schema["definitions"]["Expression"] = json!({"type": "string", "pattern": "\\{\\{.*\\}\\}"});
    // Under `extends`, any field may come from the other file.
    schema["if"] = json!({"required": ["extends"]});
    schema["else"] = json!({"required": schema.as_object_mut().and_then(|schema| schema.remove("required"))});
    schema
}

fn adjust(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.remove("format");
    if let Some(Value::String(description)) = fields.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if fields.get("default").is_some_and(|default| [json!(null), json!(""), json!([]), json!({})].contains(default)) {
        fields.remove("default");
    }
    // An entry's sources become fields like the others, which is what editors can complete.
    if let Some(Value::Array(sources)) = fields.remove("oneOf") {
        for source in sources {
            for (key, mut field) in source["properties"].as_object().cloned().unwrap_or_default() {
                field["description"] = source["description"].clone();
                fields["properties"][key] = field;
            }
        }
    }
    if let Some(Value::Object(properties)) = fields.get_mut("properties") {
        properties.values_mut().for_each(adjust);
        fields.insert("additionalProperties".to_owned(), false.into());
    }
    for key in ["items", "additionalProperties", "anyOf", "allOf"] {
        match fields.get_mut(key) {
            Some(Value::Array(schemas)) => schemas.iter_mut().for_each(adjust),
            Some(schema) => adjust(schema),
            None => {}
        }
    }
    // Draft 7 ignores all that stands beside a `$ref`.
    if fields.len() > 1
        && let Some(target) = fields.remove("$ref")
    {
        fields.insert("allOf".to_owned(), json!([{"$ref": target}]));
    }
    widen(fields);
}

/// Admits what the loader does: null anywhere, text without quotes, and an expression for any scalar.
fn widen(fields: &mut Map<String, Value>) {
    let mut types = match fields.get("type") {
        Some(Value::Array(types)) => types.clone(),
        Some(one) => vec![one.clone()],
        None => return,
    };
    let first = types.first().and_then(Value::as_str).unwrap_or_default().to_owned();
    let added: &[&str] = match first.as_str() {
        "string" if fields.contains_key("enum") => {
            let words = fields.remove("enum");
            fields.insert(
                "anyOf".to_owned(),
                json!([{"enum": words}, {"$ref": "#/definitions/Expression"}, {"type": "null"}]),
            );
            &["null"]
        }
        "string" if !fields.contains_key("pattern") => &["number", "boolean", "null"],
        "integer" | "boolean" if !types.contains(&json!("string")) => {
            fields.insert("pattern".to_owned(), "\\{\\{.*\\}\\}".into());
            &["string", "null"]
        }
        _ => &["null"],
    };
    for name in added {
        if !types.contains(&json!(name)) {
            types.push(json!(name));
        }
    }
    fields.insert("type".to_owned(), types.into());
}
