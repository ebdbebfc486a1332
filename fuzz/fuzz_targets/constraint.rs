//! No constraint (the first line) or version (the rest) makes their parsers or their comparison panic.
#![no_main]

#[path = "../../src/engine/functions/semver/constraint.rs"]
mod constraint;
#[path = "../../src/engine/functions/semver/error.rs"]
mod error;
#[path = "../../src/engine/functions/semver/version.rs"]
mod version;

use constraint::Constraint;
use error::SemverError;
use version::Version;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let (constraint, version) = text.split_once('\n').unwrap_or((&text, "1.2.3"));
    if let (Ok(constraint), Ok(version)) = (Constraint::parse(constraint), Version::parse(version)) {
        let printed = Version::parse(&version.to_string()).unwrap_or_else(|_| version.clone());
        assert_eq!(constraint.matches(&version), constraint.matches(&printed));
    }
});
