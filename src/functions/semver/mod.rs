//! Semantic versions and constraints as Helm has them, for templates, charts and repositories alike.

mod constraint;
mod object;
mod version;

pub use constraint::Constraint;
use object::VersionObject;
pub use version::Version;

use super::{Function, functions};
use crate::value::{Str, Value};

pub static FUNCTIONS: &[Function] = functions! {
    "semver" => semver,
    "semverCompare" => semver_compare,
};

fn semver(text: Str) -> Result<Value, SemverError> {
    let version = Version::parse(&text.to_string_lossy())?;
    Ok(Value::object(VersionObject::new(version, text)))
}

fn semver_compare(constraint: Str, version: Str) -> Result<bool, SemverError> {
    Ok(Constraint::parse(&constraint.to_string_lossy())?.matches(&Version::parse(&version.to_string_lossy())?))
}

#[derive(Debug, thiserror::Error)]
pub enum SemverError {
    #[error("invalid semantic version {0:?}: write it like 1.2.3 or v1.2.3-rc.1")]
    Version(String),
    #[error("improper constraint: {0:?}: write it like \">=1.2.3\", \"^1.2\" or \"1.2.x\"")]
    Constraint(String),
    #[error("{what} string is too long (max {limit} bytes)")]
    TooLong { what: &'static str, limit: usize },
    #[error("too many constraint groups (max {0})")]
    TooManyAlternatives(usize),
}
