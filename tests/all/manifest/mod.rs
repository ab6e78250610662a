//! Loading and validating manifests.
