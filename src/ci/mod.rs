//! What a CI event leads to.
