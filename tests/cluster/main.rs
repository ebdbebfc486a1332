//! Tests against a real API server and a real Argo CD: `cargo test --test cluster`. `rig` starts both.

pub mod rig;

mod charts;
mod deploying;
mod doctor;
mod examples;
mod failing_closed;
mod faults;
mod following;
mod generated_secrets;
mod installation;
mod kustomize;
mod lookups;
mod migrating;
mod native_fields;
mod new_namespaces;
mod own_objects;
mod rbac;
mod remember;
mod rights;
mod rotate;
mod runner;
mod saved_state;
mod sources;
mod status;
mod who_may_ask;
