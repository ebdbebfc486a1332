//! Downloading charts.
