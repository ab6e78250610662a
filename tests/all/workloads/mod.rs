//! Tests of workloads.
