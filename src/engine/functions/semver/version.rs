//! Parses versions as Masterminds' semver does: `v1`, `1.2` and `2024.01.05` are all valid.

use std::cmp::Ordering;
use std::fmt;

use super::SemverError;

const MAX_BYTES: usize = 256;

/// Versions that differ only in spelling or in build metadata are equal.
#[derive(Clone, Debug, Default)]
pub struct Version {
    pub major: u64,
    pub minor: u64,
    pub patch: u64,
    pub prerelease: String,
    pub metadata: String,
}

impl Version {
    pub fn parse(text: &str) -> Result<Self, SemverError> {
        if text.len() > MAX_BYTES {
            return Err(SemverError::TooLong { what: "version", limit: MAX_BYTES });
        }
        let invalid = || SemverError::Version(text.to_owned());
        let Some((parts, "")) = VersionParts::scan(text, |byte| byte.is_ascii_digit()) else { return Err(invalid()) };
        let [major, minor, patch] = parts.numbers.map(|digits| digits.map_or(Some(0), |digits| digits.parse().ok()));
        match (major, minor, patch) {
            (Some(major), Some(minor), Some(patch)) if is_prerelease(parts.prerelease) => {
                let prerelease = parts.prerelease.to_owned();
                let metadata = parts.metadata.to_owned();
                Ok(Self { major, minor, patch, prerelease, metadata })
            }
            _ => Err(invalid()),
        }
    }

    pub(super) fn numbers(&self) -> [u64; 3] {
        [self.major, self.minor, self.patch]
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.numbers().cmp(&other.numbers()).then_with(|| compare_prereleases(&self.prerelease, &other.prerelease))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.major, self.minor, self.patch)?;
        for (mark, suffix) in [('-', &self.prerelease), ('+', &self.metadata)] {
            if !suffix.is_empty() {
                write!(formatter, "{mark}{suffix}")?;
            }
        }
        Ok(())
    }
}

/// A release comes after its pre-releases, and a numeric identifier before any other.
fn compare_prereleases(left: &str, right: &str) -> Ordering {
    fn identifiers(text: &str) -> impl Iterator<Item = Result<u64, &str>> {
        text.split('.').map(|identifier| identifier.parse().map_err(|_| identifier))
    }
    left.is_empty().cmp(&right.is_empty()).then_with(|| identifiers(left).cmp(identifiers(right)))
}

/// Tells whether `text` may follow the `+` of a version.
pub(super) fn is_metadata(text: &str) -> bool {
    identifiers_length(text) == text.len()
}

/// Tells whether `text` may follow the `-` of a version.
pub(super) fn is_prerelease(text: &str) -> bool {
    let is_padded = |part: &str| part.len() > 1 && part.starts_with('0') && part.bytes().all(|b| b.is_ascii_digit());
    is_metadata(text) && !text.split('.').any(is_padded)
}

/// Holds the pieces of `v1.2.3-rc.1+build`, which versions and constraints spell alike.
pub(super) struct VersionParts<'a> {
    pub numbers: [Option<&'a str>; 3],
    pub prerelease: &'a str,
    pub metadata: &'a str,
}

impl<'a> VersionParts<'a> {
    /// Reads as much of `text` as it can, and returns the rest.
    pub fn scan(text: &'a str, in_number: impl Fn(u8) -> bool) -> Option<(Self, &'a str)> {
        let number_length = |text: &str| text.bytes().take_while(|&byte| in_number(byte)).count();
        let mut rest = text.strip_prefix('v').unwrap_or(text);
        let major = take(&mut rest, "", number_length)?;
        let numbers = [Some(major), take(&mut rest, ".", number_length), take(&mut rest, ".", number_length)];
        let prerelease = take(&mut rest, "-", identifiers_length).unwrap_or_default();
        let metadata = take(&mut rest, "+", identifiers_length).unwrap_or_default();
        Some((Self { numbers, prerelease, metadata }, rest))
    }
}

/// Consumes `mark` and the run after it that `length` measures, unless that run is empty.
fn take<'a>(rest: &mut &'a str, mark: &str, length: impl Fn(&str) -> usize) -> Option<&'a str> {
    let text = rest.strip_prefix(mark)?;
    let (run, after) = text.split_at_checked(length(text)).filter(|(run, _)| !run.is_empty())?;
    *rest = after;
    Some(run)
}

/// Measures the dot-separated identifiers that `text` starts with.
fn identifiers_length(text: &str) -> usize {
    let mut end = 0;
    for (index, byte) in text.bytes().enumerate() {
        if byte.is_ascii_alphanumeric() || byte == b'-' {
            end = index + 1;
        } else if byte != b'.' || index == 0 || index != end {
            break;
        }
    }
    end
}
