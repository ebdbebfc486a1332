//! Go's values, as templates see them.
