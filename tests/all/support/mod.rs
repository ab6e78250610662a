//! Starts sandboxes and runs commands in them.
