//! Tests of the binary, against the sandbox.

mod manifest;
mod packaging;
mod support;
