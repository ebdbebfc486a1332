//! The broker and the runner.
