//! Keeping Applications current.
