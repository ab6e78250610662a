//! Tags and policy documents, between our forms and IAM's.

use aws_sdk_iam::types::Tag;
use serde_json::Value;

use crate::error::{Doing, Result};
use crate::model::Tags;

pub fn tags_from(tags: &[Tag]) -> Tags {
    tags.iter().map(|tag| (tag.key.clone(), tag.value.clone())).collect()
}

pub fn tags_for(tags: &Tags) -> Option<Vec<Tag>> {
    Some(tags.iter().filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok()).collect())
}

/// IAM returns documents percent-encoded.
pub fn document_from(encoded: &str) -> Result<Value> {
    serde_json::from_str(&percent_encoding::percent_decode_str(encoded).decode_utf8_lossy()).cannot("read a policy")
}
