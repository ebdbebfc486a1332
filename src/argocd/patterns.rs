//! Matches the patterns in an AppProject, and normalises URLs as Argo CD does before it compares them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::source::Glob;

/// Go escapes these characters when it encodes a URL's path again.
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'$')
    .remove(b'&')
    .remove(b'+')
    .remove(b',')
    .remove(b'/')
    .remove(b':')
    .remove(b';')
    .remove(b'=')
    .remove(b'@');

/// A rule is a glob, which a leading `!` turns into its opposite.
pub struct ProjectRule<'a> {
    pub denies: bool,
    pub pattern: &'a str,
}

/// Each rule gives one verdict. The variants are ordered from the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RuleVerdict {
    Silent,
    Admits,
    Denies,
}

/// Says whether `*` and `?` match a slash.
#[derive(Clone, Copy)]
pub enum Wildcards {
    MatchSlash,
    StopAtSlash,
}

impl<'a> ProjectRule<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { denies: text.starts_with('!'), pattern: text.strip_prefix('!').unwrap_or(text) }
    }

    /// A rule that denies admits all that it does not match. A lone `*` admits everything.
    pub fn judge(&self, text: &str, stars: Wildcards) -> RuleVerdict {
        let fits = (self.pattern == "*" && !self.denies) || glob_matches(self.pattern, text, stars) != self.denies;
        if fits { RuleVerdict::Admits } else { self.mismatch() }
    }

    pub fn mismatch(&self) -> RuleVerdict {
        if self.denies { RuleVerdict::Denies } else { RuleVerdict::Silent }
    }
}

/// Argo CD and Helm use the same glob library. An invalid pattern matches nothing.
pub fn glob_matches(pattern: &str, text: &str, stars: Wildcards) -> bool {
    let prepare = |text: &str| match stars {
        Wildcards::MatchSlash => text.replace('/', "\0"),
        Wildcards::StopAtSlash => text.to_owned(),
    };
    Glob::for_files(&prepare(pattern)).is_some_and(|glob| glob.matches(&prepare(text)))
}

/// A pattern between slashes is a regular expression.
pub fn glob_or_regex_matches(pattern: &str, text: &str) -> bool {
    match pattern.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
        Some(expression) => {
            // Names are ASCII, and Unicode's classes take a hundred times as long to compile.
            let regex = regex::bytes::RegexBuilder::new(expression).unicode(false).build();
            regex.is_ok_and(|regex| regex.is_match(text.as_bytes()))
        }
        None => glob_matches(pattern, text, Wildcards::MatchSlash),
    }
}

/// Normalises a URL: it is in lower case, has no `.git`, and is the same for both spellings of an SSH address.
pub fn plain_url(url: &str) -> String {
    let url = with_scheme(url);
    url.strip_prefix("ssh://").unwrap_or(&url).to_owned()
}

/// Returns [`plain_url`] as Go's net/url writes it back, or `None` if Go cannot parse it.
pub fn normal_url(url: &str) -> Option<String> {
    let url = with_scheme(url);
    let (address, suffix) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
    let (origin, path) = address.split_at(path_start(address)?);
    let is_escape =
        |after: &str| after.get(..2).is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    if url.contains(|character: char| character.is_ascii_control()) || !address.split('%').skip(1).all(is_escape) {
        return None;
    }
    let origin = origin.strip_prefix("ssh://").unwrap_or(origin);
    // If one character needs escaping, Go encodes the whole path again, wildcards included.
    if path.contains(|character: char| !character.is_ascii() || " \"<>\\^`{|}".contains(character)) {
        let path: Vec<u8> = percent_decode_str(path).collect();
        return Some(format!("{origin}{}{suffix}", percent_encode(&path, ESCAPED_IN_PATHS)));
    }
    Some(format!("{origin}{path}{suffix}"))
}

fn with_scheme(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let is_short_ssh = url
        .split_once('@')
        .is_some_and(|(user, rest)| !user.contains(['/', ':']) && !rest.is_empty() && !rest.contains('@'));
    let url = if is_short_ssh { format!("ssh://{}", url.replacen(':', "/", 1)) } else { url };
    url.strip_suffix(".git").unwrap_or(&url).to_owned()
}

/// Returns where the path begins, if what stands before it is valid.
fn path_start(address: &str) -> Option<usize> {
    let consists_of = |text: &str, others: &str| {
        text.chars().all(|character| character.is_ascii_alphanumeric() || others.contains(character))
    };
    let Some((scheme, rest)) = address.split_once(':').filter(|(scheme, _)| !scheme.contains('/')) else {
        return Some(0);
    };
    if !scheme.starts_with(|first: char| first.is_ascii_alphabetic()) || !consists_of(scheme, "+-.") {
        return None;
    }
    let Some(rest) = rest.strip_prefix("//") else { return Some(address.len()) };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let after_brackets = authority.rsplit(['@', ']']).next()?;
    let port = after_brackets.rsplit_once(':').map_or("", |(_, port)| port);
    let is_valid = consists_of(authority, "-._~!$&'()*+,;=:[]%@") && port.bytes().all(|byte| byte.is_ascii_digit());
    is_valid.then_some(address.len() - path.len())
}
