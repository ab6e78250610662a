//! The manifest: its types, loading and validation.
