//! This module holds what the two containers beside the repo server share, including the protocol between them.
//!
//! The runner's container runs tenants' templates and has no credentials. The broker has the credentials and runs no
//! template. They share nothing but a folder with two sockets.

pub mod frame;
mod heap;
pub mod process;
pub mod protocol;

pub use heap::use_one_heap;
pub use process::log_as_json;
pub use protocol::Sockets;
