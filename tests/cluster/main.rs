//! Tests against a real API server and a real Argo CD: `cargo test --test cluster`. `rig` starts both.

pub mod rig;

mod charts;
mod doctor;
mod following;
mod lookups;
mod rbac;
mod rights;
