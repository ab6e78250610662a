//! Renderings of whole plans.
