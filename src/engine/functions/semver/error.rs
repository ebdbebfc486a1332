//! Explains why a text is not a valid version or constraint.

#[derive(Clone, Debug, thiserror::Error)]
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
