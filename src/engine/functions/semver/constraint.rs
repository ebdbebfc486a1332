//! Implements version constraints in Masterminds' dialect, such as `>=1.19-0 <2`, `^1.2 || 3.x` and `1.2 - 1.4`.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::SemverError;
use super::version::{Version, VersionParts, is_prerelease};

const MAX_BYTES: usize = 512;
const MAX_ALTERNATIVES: usize = 32;
const SPACE: [char; 5] = [' ', '\t', '\n', '\x0c', '\r'];

/// A constraint is a list of alternatives, each of which is a list of comparisons that must all hold.
#[derive(Clone, Debug)]
pub struct Constraint(Vec<Vec<VersionComparison>>);

impl Constraint {
    pub fn parse(text: &str) -> Result<Self, SemverError> {
        if text.len() > MAX_BYTES {
            return Err(SemverError::TooLong { what: "constraint", limit: MAX_BYTES });
        }
        let alternatives: Option<Vec<_>> = expand_ranges(text).split("||").map(parse_alternative).collect();
        match alternatives {
            None => Err(SemverError::Constraint(text.to_owned())),
            Some(all) if all.len() > MAX_ALTERNATIVES => Err(SemverError::TooManyAlternatives(MAX_ALTERNATIVES)),
            Some(all) => Ok(Self(all)),
        }
    }

    /// A pre-release matches only an alternative that itself names a pre-release.
    pub fn matches(&self, version: &Version) -> bool {
        self.0.iter().any(|comparisons| {
            (version.prerelease.is_empty() || comparisons.iter().any(|each| !each.bound.prerelease.is_empty()))
                && comparisons.iter().all(|each| each.holds_for(version))
        })
    }
}

/// Rewrites `A - B` as two comparisons. This works on the text, as in Helm, so that the same constraints are valid.
fn expand_ranges(text: &str) -> Cow<'_, str> {
    static RANGE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let identifiers = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*";
        let end = format!(r"(v?[0-9|xX*]+(?:\.[0-9|xX*]+){{0,2}}(?:-{identifiers})?(?:\+{identifiers})?)");
        Regex::new(&format!(r"[ \t\n\f\r]*{end}[ \t\n\f\r]+-[ \t\n\f\r]+{end}[ \t\n\f\r]*")).ok()
    });
    let has_lone_hyphen = text.as_bytes().windows(2).any(|pair| pair[0].is_ascii_whitespace() && pair[1] == b'-');
    if has_lone_hyphen && let Some(range) = RANGE.as_ref() {
        return range.replace_all(text, ">= $1, <= $2 ");
    }
    Cow::Borrowed(text)
}

fn parse_alternative(text: &str) -> Option<Vec<VersionComparison>> {
    let mut comparisons = Vec::new();
    let mut rest = text.trim_matches(SPACE);
    loop {
        let (comparison, after) = VersionComparison::scan(rest)?;
        comparisons.push(comparison);
        if after.is_empty() {
            return Some(comparisons);
        }
        let spaced = after.trim_start_matches(SPACE);
        rest = spaced.strip_prefix(',').unwrap_or(spaced).trim_start_matches(SPACE);
        if rest.len() == after.len() {
            return None;
        }
    }
}

#[derive(Clone, Debug)]
struct VersionComparison {
    operator: Operator,
    /// The bound is the lowest version that the text stands for, such as 1.2.0 for `1.2.x`.
    bound: Version,
    precision: Precision,
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    Below,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

/// Names the last number that is given before a wildcard or the end.
#[derive(Clone, Copy, Debug)]
enum Precision {
    Nothing,
    Major,
    Minor,
    Patch,
}

const OPERATORS: [(&str, Operator); 12] = [
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("!=", Operator::NotEqual),
    ("~>", Operator::Tilde),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
    ("=", Operator::Equal),
    ("", Operator::Equal),
];

impl VersionComparison {
    fn scan(text: &str) -> Option<(Self, &str)> {
        let (operator, rest) =
            OPERATORS.iter().find_map(|&(sign, operator)| Some((operator, text.strip_prefix(sign)?)))?;
        let in_number = |byte: u8| byte.is_ascii_digit() || b"xX*|".contains(&byte);
        let (parts, rest) = VersionParts::scan(rest.trim_start_matches(SPACE), in_number)?;
        let mut numbers = [0; 3];
        let mut precision = Precision::Nothing;
        let given = parts.numbers.into_iter().flatten().take_while(|number| !matches!(*number, "x" | "X" | "*"));
        let precisions = [Precision::Major, Precision::Minor, Precision::Patch];
        for ((number, digits), reached) in numbers.iter_mut().zip(given).zip(precisions) {
            *number = digits.parse().ok()?;
            precision = reached;
        }
        let [major, minor, patch] = numbers;
        let bound = Version { major, minor, patch, prerelease: parts.prerelease.to_owned(), ..Version::default() };
        is_prerelease(parts.prerelease).then_some((Self { operator, bound, precision }, rest))
    }

    fn holds_for(&self, version: &Version) -> bool {
        use {Operator::*, Precision::*};
        let bound = &self.bound;
        let by_major = version.major.cmp(&bound.major);
        let by_minor = by_major.then(version.minor.cmp(&bound.minor));
        let by_patch = by_minor.then(version.patch.cmp(&bound.patch));
        let whole = version.cmp(bound);
        match (self.operator, self.precision) {
            (AtLeast, _) => whole.is_ge(),
            (Below, _) => whole.is_lt(),

            (Above, Major) => by_major.is_gt(),
            (Above, Minor) => by_minor.is_gt(),
            (Above, Nothing | Patch) => whole.is_gt(),

            (AtMost, Major) => by_major.is_le(),
            (AtMost, Nothing | Minor) => by_minor.is_le(),
            (AtMost, Patch) => whole.is_le(),

            (NotEqual, Major) => by_major.is_ne(),
            (NotEqual, Minor) => by_minor.is_ne() || version.prerelease != bound.prerelease,
            (NotEqual, Nothing | Patch) => whole.is_ne(),

            (Equal, Patch) => whole.is_eq(),
            (Equal | Tilde | Caret, _) if whole.is_lt() => false,
            (Equal | Tilde | Caret, Major) => by_major.is_eq(),
            (Equal | Tilde, Nothing | Patch) if bound.numbers() == [0; 3] => true,
            (Equal | Tilde, _) => by_minor.is_eq(),

            (Caret, _) if bound.major > 0 => by_major.is_eq(),
            (Caret, Nothing | Patch) if bound.minor == 0 => by_patch.is_eq(),
            (Caret, _) => by_minor.is_eq(),
        }
    }
}
