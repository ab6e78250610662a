//! Fields that parse but are not built, so that they are refused and never ignored. `*` is any name or index.

#[rustfmt::skip]
pub const FIELDS: &[&str] = &[
    // aws

    // cluster

    // nodeGroups

    // Fargate, add-ons and storage

    // identity

    // Windows

    // kubernetes

    // ownership
];
