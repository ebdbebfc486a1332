//! The two containers beside the repo server, and the `generate` that Argo CD starts in one of them.
//!
//! The runner's container runs tenants' templates and has no credentials. The broker has the credentials and runs no
//! template. They share nothing but a folder with two sockets.

pub mod broker;
pub mod generate;
mod memory;
mod process;
mod protocol;
pub mod runner;

pub use process::log_as_json;
pub use protocol::Sockets;
