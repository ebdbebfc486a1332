//! The engine implements Helm's dialect: Go's values and templates, YAML as Helm has it, and the functions.
//!
//! It does no I/O. All that it knows of a cluster is the [`Reader`] that answers a [`Query`].

pub mod functions;
mod query;
mod reader;
pub mod template;
pub mod text;
pub mod value;
pub mod yaml;

pub use query::Query;
pub use reader::{Cause, Offline, ReadError, Reader};
