//! Reads and edits the lists inside aws-auth. No I/O.
//!
//! People and other tools keep rows there too, so an edit leaves their text as it is, comments included.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::model::identity::aws_auth::Row;

/// The key of each list, and that of the ARN in its rows.
const ROLES: (&str, &str) = ("mapRoles", "rolearn");
const USERS: (&str, &str) = ("mapUsers", "userarn");

/// The ConfigMap's `data`.
#[derive(Clone, Debug, Default)]
pub struct Document(pub Value);

impl Document {
    /// By ARN. Of two rows for one principal, the last counts.
    pub fn rows(&self) -> Result<BTreeMap<String, Row>> {
        let mut rows = BTreeMap::new();
        for (list, key) in [ROLES, USERS] {
            for item in parse(list, self.text(list))? {
                let groups = item["groups"].as_array().into_iter().flatten().filter_map(Value::as_str);
                let username = item["username"].as_str().filter(|name| !name.is_empty());
                let row = Row { username: username.map(str::to_owned), groups: groups.map(str::to_owned).collect() };
                rows.extend(arn_in(&item, key).map(|arn| (arn.to_owned(), row)));
            }
        }
        Ok(rows)
    }

    pub fn row(&self, principal: &str) -> Result<Option<Row>> {
        Ok(self.rows()?.into_iter().rfind(|(arn, _)| arn.eq_ignore_ascii_case(principal)).map(|(_, row)| row))
    }

    /// Whether it lets in whole accounts.
    pub fn maps_accounts(&self) -> Result<bool> {
        parse("mapAccounts", self.text("mapAccounts")).map(|accounts| !accounts.is_empty())
    }

    /// The key and the new text of the list in which the principal's row is set, or taken out.
    pub fn with(&self, principal: &str, row: Option<&Row>) -> Result<(&'static str, String)> {
        let (list, key) = if principal.contains(":role/") { ROLES } else { USERS };
        let text = self.text(list);
        let is_theirs = |item: &Value| !arn_in(item, key).is_some_and(|arn| arn.eq_ignore_ascii_case(principal));
        let ours = row.map(|row| json!({key: principal, "username": row.username, "groups": row.groups}));
        let items = parse(list, text)?;
        let expected: Vec<_> = items.iter().filter(|item| is_theirs(item)).cloned().chain(ours.clone()).collect();

        let (indent, starts) = item_starts(text);
        let mut edited = String::new();
        for (number, line) in text.lines().enumerate() {
            let item = starts.iter().rposition(|start| *start <= number).and_then(|index| items.get(index));
            if item.is_none_or(is_theirs) || line.trim_start().starts_with('#') {
                edited.extend([line, "\n"]);
            }
        }
        edited.extend(ours.map(|item| write(&item, indent)));
        // Flow style and anchors do not survive an edit by lines, so those are written anew.
        if !parse(list, &edited).is_ok_and(|items| items == expected) {
            edited = expected.iter().map(|item| write(item, "")).collect();
        }
        Ok((list, if expected.is_empty() { "[]\n".to_owned() } else { edited }))
    }

    fn text(&self, list: &str) -> &str {
        self.0[list].as_str().unwrap_or_default()
    }
}

/// EKS reads keys without regard to case.
fn arn_in<'a>(item: &'a Value, key: &str) -> Option<&'a str> {
    item.as_object()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?.1.as_str()
}

fn parse(list: &str, text: &str) -> Result<Vec<Value>> {
    let items: Option<Vec<Value>> = serde_saphyr::from_str(text).map_err(|_| {
        Error::new(format!("`{list}` in the ConfigMap kube-system/aws-auth is not a YAML list"))
            .help("mend it with `kubectl edit -n kube-system configmap aws-auth`")
    })?;
    Ok(items.unwrap_or_default())
}

/// The indentation of a block list, and the line on which each of its items starts.
fn item_starts(text: &str) -> (&str, Vec<usize>) {
    let indent_of = |line| str::split_once(line, '-').map(|(indent, _)| indent).filter(|it| it.trim().is_empty());
    let is_item = |line: &str| !line.starts_with("---");
    let indent = text.lines().filter(|line| is_item(line)).find_map(indent_of).unwrap_or_default();
    (indent, text.lines().positions(|line| is_item(line) && indent_of(line) == Some(indent)).collect())
}

/// Values are written as JSON, which is YAML that needs no thought about quoting.
fn write(item: &Value, indent: &str) -> String {
    let Some(fields) = item.as_object().filter(|fields| !fields.is_empty()) else {
        return format!("{indent}- {item}\n");
    };
    let is_plain = |key: &str| key.len() > 3 && key.chars().all(|c| c.is_ascii_alphabetic());
    let line = |(key, value): (&String, &Value)| {
        if is_plain(key) { format!("{key}: {value}") } else { format!("{}: {value}", json!(key)) }
    };
    format!("{indent}- {}\n", fields.iter().map(line).join(&format!("\n{indent}  ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: &str = "arn:aws:iam::111122223333:role/ours";
    const THEIRS: &str = "arn:aws:iam::111122223333:role/theirs";

    fn edit(text: &str, row: Option<&Row>) -> Document {
        let (list, text) = Document(json!({"mapRoles": text})).with(OURS, row).unwrap();
        Document(json!({list: text}))
    }

    #[test]
    fn the_rows_of_others_mean_the_same_after_every_edit() {
        let row =
            Row { username: Some("dev:{{SessionName}} \"#x\"".into()), groups: ["a: b".into(), "no".into()].into() };
        let block = format!(
            "# by hand\n- groups:\n  - ops # on call\n  rolearn: {THEIRS}\n  username: n:{{{{SessionName}}}}\n"
        );
        let indented = format!("  - rolearn: {THEIRS}\n    groups:\n      - ops\n    note: kept\n");
        for (case, text, keeps_text) in [
            ("block", block.as_str(), true),
            ("indented", &indented, true),
            ("no final newline", block.trim_end(), true),
            ("flow", &json!([{"rolearn": THEIRS, "groups": ["ops"], "a b": 1}]).to_string(), false),
            (
                "anchors",
                &format!("- {{rolearn: '{OURS}', groups: &g [x]}}\n- {{rolearn: '{THEIRS}', groups: *g}}\n"),
                false,
            ),
            (
                "ours twice",
                &format!("- rolearn: {OURS}\n- rolearn: {THEIRS}\n- roleARN: {}\n", OURS.to_uppercase()),
                false,
            ),
            ("empty", "", false),
            ("empty list", "[]\n", false),
        ] {
            let theirs = |text: &str| parse("", text).unwrap().into_iter().find(|item| item["rolearn"] == THEIRS);
            let added = edit(text, Some(&row));
            assert_eq!(added.row(OURS).unwrap().as_ref(), Some(&row), "{case}");
            let removed = edit(added.text("mapRoles"), None);
            assert_eq!(removed.row(OURS).unwrap(), None, "{case}");
            for edited in [added.text("mapRoles"), removed.text("mapRoles")] {
                assert_eq!(theirs(edited), theirs(text), "{case}");
                assert!(!keeps_text || edited.starts_with(text), "{case}: {edited}");
            }
        }
    }

    #[test]
    fn a_list_that_cannot_be_read_is_never_written() {
        let error = Document(json!({"mapRoles": "rolearn: x"})).with(OURS, None).unwrap_err();
        assert!(error.to_string().contains("`mapRoles` in the ConfigMap kube-system/aws-auth"), "{error}");
    }
}
