//! These tests run the real program, with no cluster. `support` has what they share.

mod support;

mod additions;
mod applications;
mod chart_lookups;
mod charts;
mod cluster_values;
mod dialect;
mod errors;
mod examples;
mod explain;
mod functions;
mod fuzzers;
mod handlebars;
mod installing;
mod kinds;
mod layers;
mod limits;
mod migrate;
mod own_objects;
mod paths;
mod plain;
mod rbac;
mod remember;
mod reports;
mod rotation;
mod runner;
mod save_state;
mod saved_files;
mod values;
