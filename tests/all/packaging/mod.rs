//! The container action and the GitLab component.
