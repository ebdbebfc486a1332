//! Tests that run the real program, with no cluster. `support` has what they share.

mod support;

mod dialect;
mod functions;
mod reports;
