//! Reads the IAM policy documents that `policyFiles` name.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::error::{Error, Result};
use crate::manifest::Loaded;
use crate::model::identity::permission_holders;

/// By path.
pub fn read(loaded: &Loaded) -> Result<BTreeMap<String, Value>> {
    let mut files = Vec::new();
    for (section, name, permissions) in permission_holders(&loaded.manifest) {
        for (index, path) in permissions.policy_files.iter().enumerate() {
            let place = loaded.manifest.place(&[section, &name, "policyFiles", &index.to_string()]);
            files
                .push(document(loaded, path).map(|document| (path.clone(), document)).map_err(|error| error.at(place)));
        }
    }
    Error::collect(files).map(BTreeMap::from_iter)
}

fn document(loaded: &Loaded, path: &str) -> Result<Value> {
    let refuse = |why: &str| {
        Error::new(format!("`{path}` is not an IAM policy document: {why}"))
            .help(r#"write one, such as {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", …}]}"#)
    };
    let Ok([document]) = <[_; 1]>::try_from(loaded.documents(path)?) else {
        return Err(refuse("it must hold exactly one"));
    };
    fault_in(&document.value).map_or(Ok(document.value), |why| Err(refuse(why).at(document.place)))
}

fn fault_in(document: &Value) -> Option<&'static str> {
    let statements = match document.get("Statement") {
        Some(Value::Array(statements)) if !statements.is_empty() => statements.as_slice(),
        Some(statement @ Value::Object(_)) => std::slice::from_ref(statement),
        _ => return Some("it has no `Statement`"),
    };
    statements.iter().find_map(|statement| {
        let has_one = |keys: [&str; 2]| keys.iter().filter(|key| statement.get(key).is_some()).count() == 1;
        let rules = [
            (matches!(statement["Effect"].as_str(), Some("Allow" | "Deny")), "each `Effect` must be `Allow` or `Deny`"),
            (statement.get("Principal").is_none(), "a role's own policy names no `Principal`"),
            (has_one(["Action", "NotAction"]), "each statement needs either `Action` or `NotAction`"),
            (has_one(["Resource", "NotResource"]), "each statement needs either `Resource` or `NotResource`"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map(|(_, why)| why)
    })
}
