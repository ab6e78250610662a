//! GitLab, hosted or self-managed.

mod api;
mod approvals;
mod pipeline;

pub use self::pipeline::Pipeline;
