//! These tests use a real API server and Argo CD, which `rig` starts. Run them with `cargo test --test cluster`.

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
