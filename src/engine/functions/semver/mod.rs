//! Implements Helm's semantic versions and constraints, for templates, charts and repositories alike.

mod constraint;
mod error;
mod object;
mod version;

pub use constraint::Constraint;
pub use error::SemverError;
use object::VersionObject;
pub use version::Version;

use super::{Function, functions};
use crate::engine::value::{Str, Value};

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
