//! Tests that run the real program, with no cluster. `support` has what they share.

mod support;

mod additions;
mod cluster_values;
mod dialect;
mod examples;
mod explain;
mod functions;
mod handlebars;
mod rbac;
mod reports;
mod save_state;
