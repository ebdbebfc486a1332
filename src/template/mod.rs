//! Go's text/template, with Helm's `include` and `tpl`.

mod host;

pub use host::{Callee, Host, Library, Limits, Signature, Site};
