//! What comes before the first plan: the files that `init` writes, and the IAM policies of the two roles.

pub mod init;
pub mod policy;
