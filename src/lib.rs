//! Plans an EKS cluster and all that runs on it, and applies exactly that plan.

pub mod error;
pub mod manifest;
